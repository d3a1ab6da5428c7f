//! Uploads and originals, and their move to another store.

use backtrail_graph::keep;

use super::*;

fn original(offset: u64, hour: u64, bytes: &[u8]) -> Mail<'static> {
    let (arrived, bytes) = (Time(hour * HOUR), bytes.to_vec());
    Mail::Original(Original {
        source: "log".into(),
        offset,
        span: Span::instant(arrived),
        arrived,
        bytes,
    })
}

fn offsets(graph: &Graph) -> Vec<u64> {
    graph.original("log").unwrap().map(|part| part.unwrap().0).collect()
}

#[test]
fn originals_expire_by_their_arrival_unless_they_are_held() {
    let (graph, _place) = open();
    drop(source(&graph, "log", Collector));
    let held = Original {
        source: "log".into(),
        offset: 25,
        span: Span::instant(Time(50 * HOUR)),
        arrived: Time(2 * HOUR),
        bytes: vec![1],
    };
    graph
        .receive(vec![
            original(10, 1, b"a"),
            original(20, 2, b"b"),
            Mail::Original(held),
            original(30, 5, b"c"),
        ])
        .unwrap();
    let hold = Hold::new("h".into(), Some(Time(40 * HOUR)), None, String::new());
    keep::hold(&graph, &hold).unwrap();
    for _ in 0..2 {
        graph.expire_originals(Time(4 * HOUR)).unwrap();
        graph.sweep(Time::MAX).unwrap();
        assert_eq!(offsets(&graph), [25, 30]);
    }
    keep::release(&graph, &hold.id).unwrap();
    graph.expire_originals(Time(4 * HOUR)).unwrap();
    assert_eq!(offsets(&graph), [30]);
}

#[test]
fn a_store_moves_with_its_uploads_and_large_values() {
    let ((from, _place), (to, _other)) = (open(), open());
    let mut large = vec![0; 40 << 20];
    fastrand::fill(&mut large);
    let (mut log, mut batch) = (source(&from, "log", Collector), Batch::default());
    (0..2000).for_each(|number| begin(&mut batch, &format!("/{number}"), number));
    begin(&mut batch, &format!("/{}", "long".repeat(30_000)), 0);
    log.add(batch).and_then(|()| log.finish()).unwrap();
    let piece =
        |at: usize| Mail::Piece("s", (at << 20) as u64, large[at << 20..][..1 << 20].to_vec());
    let about = [
        Mail::Label("s", Some(b"what".to_vec())),
        Mail::Bookmark("s", Some(large.clone())),
        original(0, 1, &large),
    ];
    from.receive((2..7).map(piece).chain(about).collect()).unwrap();

    let host = |_: &[u8]| Ok("h".to_owned());
    let moves = [(); 2].map(|()| keep::move_up(&from, &to, |_| Ok(2 << 20), host).unwrap());
    assert_eq!(moves.map(|moved| (moved.copied.slices, moved.verified.slices)), [(1, 1), (0, 1)]);
    assert_eq!(to.labels().unwrap(), [("s".to_owned(), b"what".to_vec())]);
    assert!(
        to.bookmark("s").unwrap().unwrap() == large
            && to.original("log").unwrap().next().unwrap().unwrap().1 == large
    );
    assert!((2..7).all(
        |at| to.piece("s", (at << 20) as u64).unwrap().unwrap() == large[at << 20..][..1 << 20]
    ));
    assert_eq!(to.piece("s", 7 << 20).unwrap(), None);

    to.put_source(&Source { frames: 9, ..to.sources().remove(0) }).unwrap();
    assert!(matches!(keep::move_up(&from, &to, |_| Ok(0), host), Err(Error::BadCopy(_))));
}
