//! Fuzzes the readers of `.btl` recordings and of external sensors' logs, as far as the events that
//! they produce. No store is involved.

use backtrail_event::{LogReader, decode};
use backtrail_sensors::{DateOptions, Reader, Replay, Sensor, decompress};

use crate::fixtures::SEAL_KEY;

/// The length of the signature with which a `.btl` log begins.
const SIGNATURE_LEN: usize = 8;

/// Decodes, verifies and reads the input as a `.btl` log.
pub fn fuzz_recording(bytes: &[u8]) -> usize {
    let mut events = Vec::new();
    // A mutated frame fails its checksum, so the record decoder also gets the bytes directly.
    let _ = decode(bytes.get(SIGNATURE_LEN..).unwrap_or_default(), &mut events);
    let Ok(mut reader) = LogReader::new(bytes) else { return events.len() };
    if let Ok(verifier) = LogReader::new(bytes) {
        let _ = SEAL_KEY.with(|key| verifier.verify(key));
    }
    let mut count = 0;
    while let Ok(true) = reader.next_frame(&mut events) {
        count += events.len();
    }
    count
}

/// Reads the input as a sensor's log, sorts and merges its events as a journal does, and replays
/// them.
pub fn fuzz_sensor_log(bytes: &[u8]) -> usize {
    let Ok(input) = decompress(bytes) else { return 0 };
    let options = DateOptions::parse(Some("Europe/Paris"), Some("dmy")).expect("both are valid");
    let mut reader = Reader::new(input, options);
    let mut sensor_events = Vec::new();
    while let Ok(Some(parsed)) = reader.next_event() {
        sensor_events.push(parsed.event);
    }
    sensor_events.sort_by_cached_key(|event| event.stamp());
    sensor_events.dedup_by(|later, first| {
        let is_duplicate = later.stamp() == first.stamp();
        if is_duplicate {
            first.merge(std::mem::take(later));
        }
        is_duplicate
    });

    let mut replay = Replay::new(Sensor::Audit);
    let mut count = 0;
    for event in sensor_events {
        count += replay.push(event).drain(..).count();
    }
    while let Some(events) = replay.drain() {
        count += events.drain(..).count();
    }
    count
}
