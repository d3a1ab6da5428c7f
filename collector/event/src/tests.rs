//! Tests the reader against every truncation and every changed byte of a log, and against records
//! of later releases.
//!
//! Records are written by hand, as `docs/log-format.md` lays them out. A small integer is encoded
//! as `n << 3`, and a time step is doubled first. A key's last hex digit is its kind. The byte 200
//! is a value that no enum has.

use super::*;
use crate::cursor::Cursor;

const PROCESS: u64 = 0x1117;
const FILE: u64 = 0x2221;

/// Encodes a producer at time 1, and then `count` reads one nanosecond apart.
fn read_records(count: usize) -> Vec<u8> {
    let record = |tag: wire::Tag, key: u64| [&[tag as u8, 2 << 3][..], &key.to_le_bytes()].concat();
    [record(wire::Tag::Producer, PROCESS), record(wire::Tag::Read, FILE).repeat(count)].concat()
}

/// Writes a log of three frames of 50 reads, with checkpoints at the times 100, 200 and 300.
fn sample_log(session: &str) -> Vec<u8> {
    let header = Header { session: session.into(), ..Header::default() };
    let mut writer = LogWriter::new(Vec::new(), &header).unwrap();
    for sequence in 0..3 {
        writer.add_frame(0, sequence, &read_records(50)).unwrap();
        let totals = Totals { syscalls: u64::MAX >> 3, ..Totals::default() };
        writer.add_checkpoint(BootNs(100 * (sequence + 1)), 7, &totals).unwrap();
    }
    writer.finish(BootNs(400), 0).unwrap()
}

fn frame_offsets(log: &[u8]) -> Vec<usize> {
    memchr::memmem::find_iter(log, &frame::MARKER).collect()
}

fn summarize(log: &[u8]) -> Result<Summary, Error> {
    LogReader::new(log)?.finish()
}

#[test]
fn a_whole_log_has_no_gaps() {
    let log = sample_log("a");
    let summary = summarize(&log).unwrap();
    assert_eq!((summary.records, summary.bytes), (150, log.len() as u64));
    assert_eq!(summary.totals.syscalls, u64::MAX >> 3);
    assert!(summary.has_end_record && summary.gaps.is_empty() && summary.damage.is_empty());
}

#[test]
fn every_cut_keeps_the_whole_frames_and_names_the_offset() {
    let log = sample_log("a");
    let offsets = frame_offsets(&log);
    for len in 0..log.len() {
        let Some(intact_frames) = offsets.iter().rposition(|&offset| offset <= len) else {
            assert!(summarize(&log[..len]).unwrap_err().to_string().contains("byte"));
            continue;
        };
        let summary = summarize(&log[..len]).unwrap();
        assert_eq!(summary.frames, intact_frames as u64);
        assert_eq!(summary.damage[0].offset, offsets[intact_frames] as u64);
        assert_eq!(summary.gaps[0].from, BootNs(100 * (intact_frames as u64 / 2)));
        assert_eq!(summary.gaps[0].until, None);
    }
}

#[test]
fn every_changed_byte_costs_one_frame_and_leaves_a_gap() {
    let log = sample_log("a");
    let offsets = frame_offsets(&log);
    for index in 0..log.len() {
        let mut changed = log.clone();
        changed[index] ^= 0x41;
        let Some(&start) = offsets.iter().rfind(|&&offset| offset <= index) else {
            assert!(summarize(&changed).is_err());
            continue;
        };
        let summary = summarize(&changed).unwrap();
        assert_eq!(summary.frames, offsets.len() as u64 - 1, "byte {index}");
        assert_eq!(summary.damage[0].offset, start as u64);
        assert_eq!(summary.gaps.len(), 1);
    }
}

#[test]
fn a_frame_that_was_cut_out_leaves_a_gap() {
    let log = sample_log("a");
    for pair in frame_offsets(&log).windows(2) {
        let summary = summarize(&[&log[..pair[0]], &log[pair[1]..]].concat()).unwrap();
        assert_eq!((summary.gaps.len(), summary.gaps[0].from), (1, BootNs(0)));
    }
}

#[test]
fn frames_of_another_log_are_not_taken() {
    let log = sample_log("a");
    let summary = summarize(&[log.clone(), sample_log("b")].concat()).unwrap();
    assert_eq!(summary.records, 150);
    assert_eq!(summary.damage[0].offset, log.len() as u64);
    assert!(summary.gaps.is_empty());
}

#[test]
fn a_frame_that_inflates_past_128_kib_is_damage() {
    // Each record takes 10 bytes, and one of them is the producer's.
    let max_reads = frame::MAX_PAYLOAD_LEN / 10 - 1;
    for (count, records) in [(max_reads, max_reads as u64), (max_reads + 1, 0)] {
        let mut writer = LogWriter::new(Vec::new(), &Header::default()).unwrap();
        writer.add_frame(0, 0, &read_records(count)).unwrap();
        let summary = summarize(&writer.finish(BootNs(1 << 20), 0).unwrap()).unwrap();
        assert_eq!((summary.records, summary.damage.is_empty()), (records, records > 0));
    }
}

#[test]
fn losses_that_touch_make_one_gap() {
    let mut writer = LogWriter::new(Vec::new(), &Header::default()).unwrap();
    writer.add_loss(BootNs(10), BootNs(20), LossCause::RingFull, 3);
    writer.add_loss(BootNs(15), BootNs(30), LossCause::RingFull, 4);
    writer.add_loss(BootNs(50), BootNs(60), LossCause::RingFull, 1);
    let summary = summarize(&writer.finish(BootNs(70), 0).unwrap()).unwrap();
    let gaps: Vec<_> = summary.gaps.iter().map(|gap| (gap.from.0, gap.lost)).collect();
    assert_eq!((summary.lost, gaps), (8, vec![(10, Some(7)), (50, Some(1))]));
}

#[test]
fn paths_are_turned_around() {
    let path = |bytes: &[u8]| Cursor::new(bytes).path().unwrap().bytes;
    // The last byte has the flags: 1 is `PATH_CUT`, and 4 is `PATH_DETACHED`.
    assert_eq!(path(b"x\0tmp\0\0\0"), b"/tmp/x");
    assert_eq!(path(b"\0\0"), b"/");
    assert_eq!(path(b"x\0deep\0\0\x01"), b"deep/x");
    assert_eq!(path(b"\0\x04"), b"");
}

#[test]
fn a_record_without_a_producer_or_an_end_is_refused() {
    let records = read_records(1);
    assert!(decode(&records, &mut Vec::new()));
    assert!(!decode(&records[10..], &mut Vec::new()));
    assert!(!decode(&records[..19], &mut Vec::new()));
}

/// Encodes a record that has the time of the one before it.
fn record(tag: wire::Tag, fields: &[&[u8]]) -> Vec<u8> {
    [&[tag as u8, 0][..], &fields.concat()].concat()
}

#[test]
fn a_record_from_a_later_release_costs_only_itself() {
    use wire::Tag;
    let file = &FILE.to_le_bytes()[..];
    let later_kind = &0x3310_u64.to_le_bytes()[..];
    let name = &b"tmp\0\0\0x\0"[..];
    let cases: [(Tag, &[&[u8]]); 9] = [
        (Tag::Extension, &[&[5 << 3, 3 << 3], b"new"]),
        (Tag::Extension, &[&[0xf2, 0xff, 0xff, 0]]),
        (Tag::Change, &[file, &[200, 0]]),
        (Tag::ByName, &[&[0, 200, 0], name, &[0]]),
        (Tag::Act, &[&[200, 0], name, b"text\0"]),
        (Tag::SocketAct, &[&[ActionKind::Bind as u8, 0, 200], &[0; 17]]),
        (Tag::Mark, &[&[200], &[1; 8]]),
        (Tag::Read, &[later_kind]),
        (Tag::Copy, &[file, later_kind]),
    ];
    for (tag, fields) in cases {
        let later_record = record(tag, fields);
        let mut events = Vec::new();
        let frame = [read_records(1), later_record.clone(), record(Tag::Write, &[file])].concat();
        assert!(decode(&frame, &mut events), "{tag:?}");
        let [EventKind::Read { .. }, EventKind::Unknown(unknown), EventKind::Write { .. }] =
            &events.iter().map(|event| &event.kind).collect::<Vec<_>>()[..]
        else {
            panic!("{tag:?}: {events:?}");
        };
        assert!(unknown.tag == tag as u8 && later_record.ends_with(&unknown.fields), "{unknown:?}");
        assert_eq!(events[2].producer, Key(PROCESS));
        let cut = [&read_records(1), &later_record[..later_record.len() - 1]].concat();
        assert!(!decode(&cut, &mut Vec::new()), "{tag:?}");
    }
}

#[test]
fn a_loss_with_an_unknown_cause_is_still_a_gap() {
    let mut writer = LogWriter::new(Vec::new(), &Header::default()).unwrap();
    writer.add_frame(0, 0, &record(wire::Tag::Loss, &[&[9 << 3, 200, 4 << 3]])).unwrap();
    let summary = summarize(&writer.finish(BootNs(70), 0).unwrap()).unwrap();
    assert!(summary.is_whole());
    assert_eq!((summary.gaps[0].until, summary.gaps[0].lost), (Some(BootNs(9)), Some(4)));
}

#[test]
fn damage_reasons_and_gap_causes_are_stored_as_text() {
    let stored = postcard::to_stdvec(&DamageReason::Corrupt).unwrap();
    assert_eq!(stored, postcard::to_stdvec("corrupt data").unwrap());
    assert_eq!(postcard::from_bytes(&stored), Ok(DamageReason::Unspecified));

    for (cause, text) in
        [(GapCause::SensorLostEvents, "sensor-lost-events"), (GapCause::Loss(LossCause::Shed), "6")]
    {
        assert_eq!(String::from(cause), text);
        assert_eq!(GapCause::from(text.to_owned()), cause);
    }
}
