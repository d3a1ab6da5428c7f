//! What `make fuzz` feeds its inputs to. The seeds decide which format a run explores.

use backtrail_event::{Header, LogReader, decode};
use backtrail_sensors::{Options, Reader, Replay, Sensor, decompressed};

/// Returns how many events came of the input.
pub fn read(bytes: &[u8]) -> usize {
    if Header::may_start_with(bytes) { recording(bytes) } else { sensor(bytes) }
}

fn recording(bytes: &[u8]) -> usize {
    let mut events = Vec::new();
    // A changed frame fails its checksum, so the decoder is given the bytes directly too.
    let _ = decode(bytes.get(8..).unwrap_or_default(), &mut events);
    let Ok(mut reader) = LogReader::new(bytes) else { return events.len() };
    let mut count = 0;
    while let Ok(true) = reader.next_frame(&mut events) {
        count += events.len();
    }
    count
}

fn sensor(bytes: &[u8]) -> usize {
    let Ok(input) = decompressed(bytes) else { return 0 };
    let options = Options::parse(Some("Europe/Paris"), Some("dmy")).expect("both are valid");
    let (mut reader, mut reports) = (Reader::new(input, options), Vec::new());
    while let Ok(Some(found)) = reader.next_report() {
        reports.push(found.report);
    }
    reports.sort_by_cached_key(|report| report.stamp());
    reports.dedup_by(|later, first| {
        (later.stamp() == first.stamp()).then(|| first.absorb(std::mem::take(later))).is_some()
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

#[cfg(test)]
mod tests {
    use std::fs;

    #[test]
    fn every_seed_gives_events() {
        let seeds = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/seeds")).unwrap();
        let seeds = seeds.flat_map(|format| fs::read_dir(format.unwrap().path()).unwrap());
        let seeds = Vec::from_iter(seeds.map(|seed| seed.unwrap().path()));
        assert!(seeds.len() >= 6);
        for seed in seeds {
            assert!(super::read(&fs::read(&seed).unwrap()) > 0, "{seed:?}");
        }
    }
}
