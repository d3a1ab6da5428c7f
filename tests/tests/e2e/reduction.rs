//! Random histories, recorded with and without reduction.

use std::collections::BTreeSet;

use backtrail_graph::Direction;
use backtrail_graph::query::Granularity;
use backtrail_tests::History;
use fastrand::Rng;

const THREADS: [&str; 6] = ["P", "P.2", "Q", "R", "S", "U"];
const FILES: [&str; 4] = ["f0", "f1", "f2", "f3"];
const MAPPED: [&str; 2] = ["m0", "m1"];

/// Each thread keeps to a few steps of its own, so that most steps look like repeats, and new
/// sources come in seldom enough that it matters which flows are kept.
fn history(rng: &mut Rng, steps: usize) -> String {
    let file = |rng: &mut Rng| rng.choice([&FILES[..], &MAPPED].concat()).unwrap();
    let habit = |rng: &mut Rng| match rng.u8(..10) {
        0..4 => format!("read {}", file(rng)),
        4..9 => format!("write {}", file(rng)),
        _ => {
            let from = rng.usize(..FILES.len());
            format!(
                "copy {} {}",
                FILES[from],
                FILES[(from + rng.usize(1..FILES.len())) % FILES.len()]
            )
        }
    };
    let habits = THREADS.map(|_| [habit(rng), habit(rng), habit(rng)]);
    let (maps, mut source) = (rng.bool(), 0);
    let step = |_| {
        let thread = rng.usize(..THREADS.len());
        let mapped = rng.choice(MAPPED).unwrap();
        let deed = match rng.u8(..100) {
            0..8 => {
                source = (source + 1) % 64;
                format!("read s{source}")
            }
            8..11 => format!("truncate {}", rng.choice(FILES).unwrap()),
            11..13 => format!("chmod {}", file(rng)),
            13..15 => format!("fail {}", file(rng)),
            15..17 if maps => format!("map {mapped}"),
            17..18 if maps => format!("share {mapped}"),
            18..26 if maps => format!("unmap {mapped}"),
            _ => rng.choice(&habits[thread]).unwrap().clone(),
        };
        format!("{} {deed};", THREADS[thread])
    };
    (0..steps).map(step).collect()
}

fn flags(seed: u64) -> &'static [&'static str] {
    match seed % 6 {
        3 => &["--cache-entries", "16"],
        4 => &["--without", "casts,find-vma"],
        5 => &["--window-ms", "50"],
        _ => &[],
    }
}

fn seeds(count: u64) -> std::ops::Range<u64> {
    std::env::var("SEEDS").map_or(0..count, |count| 0..count.parse().unwrap())
}

#[test]
fn reduced_and_unreduced_histories_give_the_same_nodes() {
    let mut suppressed = 0;
    for seed in seeds(24) {
        let script = history(&mut Rng::with_seed(seed), 250);
        let History { reduced, unreduced, .. } = &History::play(&script, flags(seed));
        let check = |direction, subject: &str, step| {
            let [kept, all] = [reduced, unreduced]
                .map(|r| r.trace(direction, subject, step, Granularity::Process));
            assert_eq!(
                kept, all,
                "seed {seed}: {direction:?} {subject} at step {step:?} of {script}"
            );
        };
        for step in (0..reduced.steps()).step_by(7) {
            for subject in [&["P", "Q", "R", "S", "U"][..], &FILES, &MAPPED].concat() {
                check(Direction::Back, subject, Some(step));
            }
        }
        (0..32).for_each(|source| check(Direction::Forward, &format!("s{source}"), None));
        assert_eq!(unreduced.stats["suppressed"]["repeat"], 0);
        suppressed += reduced.stats["suppressed"]["repeat"].as_u64().unwrap();
    }
    assert!(suppressed > 1000, "only {suppressed} events were dropped");
}

#[test]
fn concurrent_histories_lose_no_flow_that_really_happened() {
    let mut flows = 0;
    for seed in seeds(12) {
        let played = History::play(
            &format!("free;{}", history(&mut Rng::with_seed(seed), 3000)),
            flags(seed),
        );
        for file in [&FILES[..], &MAPPED]
            .concat()
            .into_iter()
            .filter(|f| played.scene.root.join(f).exists())
        {
            let real = played.really_in(file);
            let missed: BTreeSet<_> =
                real.difference(&played.reduced.back(file)).cloned().collect();
            assert!(missed.is_empty(), "seed {seed}: {missed:?} flowed into {file}");
            flows += real.len();
        }
    }
    assert!(flows > 100, "only {flows} flows happened");
}
