//! Logs, as far as their events.

use backtrail_event::{LogReader, decode};
use backtrail_sensors::{DateOptions, Reader, Replay, Sensor, decompress};

use crate::KEY;

pub fn recording(bytes: &[u8]) -> usize {
    let mut events = Vec::new();
    // A changed frame fails its checksum, so the decoder is given the bytes directly too.
    let _ = decode(bytes.get(8..).unwrap_or_default(), &mut events);
    let Ok(mut reader) = LogReader::new(bytes) else { return events.len() };
    let _ = LogReader::new(bytes).map(|reader| KEY.with(|key| reader.verify(key)));
    let mut count = 0;
    while let Ok(true) = reader.next_frame(&mut events) {
        count += events.len();
    }
    count
}

pub fn sensor(bytes: &[u8]) -> usize {
    let Ok(input) = decompress(bytes) else { return 0 };
    let options = DateOptions::parse(Some("Europe/Paris"), Some("dmy")).expect("both are valid");
    let (mut reader, mut reports) = (Reader::new(input, options), Vec::new());
    while let Ok(Some(found)) = reader.next_event() {
        reports.push(found.event);
    }
    reports.sort_by_cached_key(|report| report.stamp());
    reports.dedup_by(|later, first| {
        (later.stamp() == first.stamp()).then(|| first.merge(std::mem::take(later))).is_some()
    });
    let (mut replay, mut count) = (Replay::new(Sensor::Audit), 0);
    for report in reports {
        count += replay.push(report).drain(..).count();
    }
    while let Some(events) = replay.drain() {
        count += events.drain(..).count();
    }
    count
}
