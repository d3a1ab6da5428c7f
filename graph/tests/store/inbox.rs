//! Uploads and originals, and their move to another store.

use backtrail_graph::retention;

use super::*;

fn original(offset: u64, hour: u64, bytes: &[u8]) -> InboxOp<'static> {
    let (arrived, bytes) = (Time(hour * HOUR), bytes.to_vec());
    InboxOp::PutOriginal(OriginalPart {
        source: "log".into(),
        offset,
        span: Span::instant(arrived),
        arrived,
        bytes,
    })
}

fn offsets(graph: &Graph) -> Vec<u64> {
    graph.original_parts("log").unwrap().map(|part| part.unwrap().0).collect()
}

#[test]
fn originals_expire_by_their_arrival_unless_they_are_held() {
    let (graph, _place) = new_store();
    drop(open_source(&graph, "log", Collector));
    let held = OriginalPart {
        source: "log".into(),
        offset: 25,
        span: Span::instant(Time(50 * HOUR)),
        arrived: Time(2 * HOUR),
        bytes: vec![1],
    };
    graph
        .commit_inbox(vec![
            original(10, 1, b"a"),
            original(20, 2, b"b"),
            InboxOp::PutOriginal(held),
            original(30, 5, b"c"),
        ])
        .unwrap();
    let hold = Hold::new("h".into(), Some(Time(40 * HOUR)), None, String::new());
    retention::add_hold(&graph, &hold).unwrap();
    for _ in 0..2 {
        graph.expire_originals(Time(4 * HOUR)).unwrap();
        graph.sweep(Time::MAX).unwrap();
        assert_eq!(offsets(&graph), [25, 30]);
    }
    retention::release_hold(&graph, &hold.id).unwrap();
    graph.expire_originals(Time(4 * HOUR)).unwrap();
    assert_eq!(offsets(&graph), [30]);
}

#[test]
fn a_store_moves_with_its_uploads_and_large_values() {
    let ((from, _place), (to, _other)) = (new_store(), new_store());
    let mut large = vec![0; 40 << 20];
    fastrand::fill(&mut large);
    let (mut log, mut batch) = (open_source(&from, "log", Collector), Batch::default());
    (0..2000).for_each(|number| add_object(&mut batch, &format!("/{number}"), number));
    add_object(&mut batch, &format!("/{}", "long".repeat(30_000)), 0);
    log.add(batch).and_then(|()| log.finish()).unwrap();
    let piece = |at: usize| {
        InboxOp::PutPiece("s", (at << 20) as u64, large[at << 20..][..1 << 20].to_vec())
    };
    let about = [
        InboxOp::SetLabel("s", Some(b"what".to_vec())),
        InboxOp::SetCheckpoint("s", Some(large.clone())),
        original(0, 1, &large),
    ];
    from.commit_inbox((2..7).map(piece).chain(about).collect()).unwrap();

    let host = |_: &[u8]| Ok("h".to_owned());
    let moves = [(); 2].map(|()| retention::migrate(&from, &to, |_| Ok(2 << 20), host).unwrap());
    assert_eq!(moves.map(|moved| (moved.copied.slices, moved.verified.slices)), [(1, 1), (0, 1)]);
    assert_eq!(to.stream_labels().unwrap(), [("s".to_owned(), b"what".to_vec())]);
    assert!(
        to.read_checkpoint("s").unwrap().unwrap() == large
            && to.original_parts("log").unwrap().next().unwrap().unwrap().1 == large
    );
    assert!((2..7).all(|at| to.read_piece("s", (at << 20) as u64).unwrap().unwrap()
        == large[at << 20..][..1 << 20]));
    assert_eq!(to.read_piece("s", 7 << 20).unwrap(), None);

    to.put_source(&Source { frames: 9, ..to.sources().remove(0) }).unwrap();
    assert!(matches!(retention::migrate(&from, &to, |_| Ok(0), host), Err(Error::CopyMismatch(_))));
}
