//! Tests the expiry of originals, and the migration of a store together with its inbox.
//!
//! An *original* is a sealed log as an agent uploaded it. The *inbox* has the uploads that are not
//! yet in the graph, as *streams* of consecutive *pieces*.

use backtrail_graph::{maintenance, retention};

use super::*;

const MIB: usize = 1 << 20;

/// Returns a part of the original of the source "log", which was recorded and arrived in the given hour.
fn original_part(offset: u64, hour: u64, bytes: &[u8]) -> OriginalPart {
    let arrived = Time(hour * HOUR);
    let span = Span::instant(arrived);
    OriginalPart { source: "log".into(), offset, span, arrived, bytes: bytes.to_vec() }
}

fn stored_offsets(graph: &Graph) -> Vec<u64> {
    let parts = graph.original_parts("log").unwrap();
    parts.map(|part| part.unwrap()).map(|(offset, _)| offset).collect()
}

#[test]
fn originals_expire_by_their_arrival_unless_they_are_held() {
    let (graph, _location) = new_store();
    drop(open_source(&graph, "log", Collector));
    let held = OriginalPart { span: Span::instant(Time(50 * HOUR)), ..original_part(25, 2, &[1]) };
    let parts =
        [original_part(10, 1, b"a"), original_part(20, 2, b"b"), held, original_part(30, 5, b"c")];
    graph.commit_inbox(parts.map(InboxOp::PutOriginal).into()).unwrap();
    let hold = Hold::new("h".into(), Some(Time(40 * HOUR)), None, String::new());
    retention::add_hold(&graph, &hold).unwrap();
    for _ in 0..2 {
        graph.expire_originals(Time(4 * HOUR)).unwrap();
        graph.sweep(Time::MAX).unwrap();
        assert_eq!(stored_offsets(&graph), [25, 30]);
    }
    retention::release_hold(&graph, &hold.id).unwrap();
    graph.expire_originals(Time(4 * HOUR)).unwrap();
    assert_eq!(stored_offsets(&graph), [30]);
}

#[test]
fn a_store_moves_with_its_uploads_and_large_values() {
    let (origin, _origin_location) = new_store();
    let (target, _target_location) = new_store();
    let mut large = vec![0; 40 * MIB];
    fastrand::fill(&mut large);
    let mut source = open_source(&origin, "log", Collector);
    let mut batch = Batch::default();
    for number in 0..2000 {
        add_object(&mut batch, &format!("/{number}"), number);
    }
    add_object(&mut batch, &format!("/{}", "long".repeat(30_000)), 0);
    source.add(batch).unwrap();
    source.finish().unwrap();

    // The stream "s" has been read up to 2 MiB, and has five more pieces of 1 MiB each.
    let piece_offsets = || (2 * MIB..7 * MIB).step_by(MIB);
    let piece_at = |offset: usize| &large[offset..offset + MIB];
    let mut inbox_ops = Vec::new();
    for offset in piece_offsets() {
        let bytes = piece_at(offset).to_vec();
        inbox_ops.push(InboxOp::PutPiece { stream: "s", offset: offset as u64, bytes });
    }
    inbox_ops.extend([
        InboxOp::SetLabel("s", Some(b"label".to_vec())),
        InboxOp::SetCheckpoint("s", Some(large.clone())),
        InboxOp::PutOriginal(original_part(0, 1, &large)),
    ]);
    origin.commit_inbox(inbox_ops).unwrap();

    let host_of_label = |_: &[u8]| Ok("h".to_owned());
    let migrate = |offset| maintenance::migrate(&origin, &target, |_| Ok(offset), host_of_label);
    let reports = [migrate(2 << 20).unwrap(), migrate(2 << 20).unwrap()];
    assert_eq!(
        reports.map(|report| (report.copied.slices, report.verified.slices)),
        [(1, 1), (0, 1)]
    );
    assert_eq!(target.stream_labels().unwrap(), [("s".to_owned(), b"label".to_vec())]);
    // `assert_eq` would print megabytes if these failed.
    assert!(target.read_checkpoint("s").unwrap().unwrap() == large);
    let (_, original) = target.original_parts("log").unwrap().next().unwrap().unwrap();
    assert!(original == large);
    for offset in piece_offsets() {
        assert!(target.read_piece("s", offset as u64).unwrap().unwrap() == piece_at(offset));
    }
    assert_eq!(target.read_piece("s", 7 << 20).unwrap(), None);

    target.put_source(&Source { frames: 9, ..target.sources().remove(0) }).unwrap();
    assert!(matches!(migrate(0), Err(Error::CopyMismatch(_))));
}
