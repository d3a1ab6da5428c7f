//! Random histories, recorded with and without reduction.

use std::collections::BTreeSet;

use backtrail_graph::Direction;
use backtrail_graph::query::Granularity;
use backtrail_tests::History;
use fastrand::Rng;

const THREADS: [&str; 6] = ["P", "P.2", "Q", "R", "S", "U"];
/// The last two are mapped, and so never truncated.
const FILES: [&str; 6] = ["f0", "f1", "f2", "f3", "m0", "m1"];
const GRANULARITIES: [Granularity; 2] = [Granularity::Process, Granularity::Unit];

/// Each thread keeps to a few steps of its own, so that most steps look like repeats, and new
/// sources come in seldom enough that it matters which flows are kept.
fn history(rng: &mut Rng, steps: usize) -> String {
    let habit = |rng: &mut Rng| match (rng.u8(..10), rng.usize(..FILES.len())) {
        (0..4, file) => format!("read {}", FILES[file]),
        (4..9, file) => format!("write {}", FILES[file]),
        (_, file) => format!("copy f{} f{}", file % 4, (file + rng.usize(1..4)) % 4),
    };
    let habits = THREADS.map(|_| [habit(rng), habit(rng), habit(rng)]);
    let (maps, units, scratch) = (rng.u8(..3) == 0, rng.bool(), rng.bool());
    let (mut source, mut temporary) = (0, [0; THREADS.len()]);
    let step = |_| {
        let thread = rng.usize(..THREADS.len());
        let (who, file, mapped) = (THREADS[thread], rng.choice(FILES).unwrap(), rng.u8(..2));
        let owner = if rng.u8(..8) == 0 { rng.usize(..THREADS.len()) } else { thread };
        let temp = format!("t{owner}-{}", temporary[owner]);
        let deed = match rng.u8(..130) {
            0..7 => {
                source = (source + 1) % 64;
                format!("read s{source}")
            }
            7..10 => format!("truncate f{}", rng.u8(..4)),
            10..12 => format!("chmod {file}"),
            12..14 => format!("fail {file}"),
            14..16 if maps => format!("map m{mapped}"),
            // A unit is not followed into a mapping that another thread makes.
            16..18 if maps && !(units && who.starts_with('P')) => format!("share m{mapped}"),
            18..26 if maps => format!("unmap m{mapped}"),
            26..46 if units => "enter".to_owned(),
            46..49 if units => "leave".to_owned(),
            49..53 if units => {
                format!("{} {}", rng.choice(["store", "load"]).unwrap(), rng.u8(..2))
            }
            53..59 if scratch => format!("create {temp}; {who} write {temp}"),
            59..70 if scratch => {
                let verbs = [
                    "read", "read", "read", "write", "write", "open", "close", "truncate", "chmod",
                    "fail",
                ];
                format!("{} {temp}", rng.choice(verbs).unwrap())
            }
            70..75 if scratch => {
                temporary[owner] += usize::from(rng.u8(..4) > 0);
                format!(
                    "unlink {temp}; {who} {} {temp}",
                    rng.choice(["close", "close", "read"]).unwrap()
                )
            }
            _ => rng.choice(&habits[thread]).unwrap().clone(),
        };
        format!("{who} {deed};")
    };
    let script: String = (0..steps).map(step).collect();
    // Units are not followed through anonymous memory.
    if !units && rng.bool() { script + "Q keep; R keep;" } else { script }
}

fn flags(seed: u64) -> &'static [&'static str] {
    match seed % 8 {
        3 => &["--cache-entries", "16", "--unit-reads", "1", "--held-files", "1"],
        4 => &["--without", "casts,find-vma"],
        5 => &["--window-ms", "50", "--hold-ms", "1"],
        6 => &["--cache-entries", "1"],
        _ => &[],
    }
}

fn seeds(count: u64) -> std::ops::Range<u64> {
    0..std::env::var("SEEDS").map_or(count, |count| count.parse().unwrap())
}

#[test]
fn reduced_and_unreduced_histories_give_the_same_nodes() {
    let mut reasons = BTreeSet::new();
    for seed in seeds(32) {
        let script = history(&mut Rng::with_seed(seed), 300);
        let History { reduced, unreduced, .. } =
            &History::play(&script, &[flags(seed), &["--no-busy"]].concat());
        let check = |direction, subject: &str, step| {
            for granularity in GRANULARITIES {
                let [kept, mut all] =
                    [reduced, unreduced].map(|r| r.trace(direction, subject, step, granularity));
                all.iter_mut()
                    .for_each(|all| all.retain(|name| !name.starts_with('t') || reduced.has(name)));
                assert_eq!(
                    kept, all,
                    "seed {seed}: {direction:?} {subject} by {granularity:?} at step {step:?} of {script}"
                );
            }
        };
        for step in (0..reduced.steps()).step_by(17) {
            for subject in ["P", "Q", "R", "S", "U"].into_iter().chain(FILES) {
                check(Direction::Back, subject, Some(step));
            }
        }
        (0..24).for_each(|source| check(Direction::Forward, &format!("s{source}"), None));
        assert_eq!(unreduced.reasons(), BTreeSet::new());
        reasons.extend(reduced.reasons());
    }
    assert_eq!(Vec::from_iter(reasons), ["cross-unit", "in-unit", "repeat", "temporary-file"]);
}

#[test]
fn concurrent_histories_lose_no_flow_that_really_happened() {
    let (mut flows, mut reasons) = (0, BTreeSet::new());
    for seed in seeds(24) {
        // Short ones too, because in a long one all comes to reach all.
        let steps = if seed % 3 == 0 { 6000 } else { 400 };
        let played = History::play(
            &format!("free;{}", history(&mut Rng::with_seed(seed), steps)),
            flags(seed),
        );
        for file in FILES.into_iter().filter(|file| played.scene.root.join(file).exists()) {
            let real = played.really_in(file);
            for granularity in GRANULARITIES {
                let traced = played
                    .reduced
                    .trace(Direction::Back, file, None, granularity)
                    .unwrap_or_default();
                assert!(
                    real.is_subset(&traced),
                    "seed {seed}: {real:?} flowed into {file}; {granularity:?} has {traced:?}"
                );
            }
            flows += real.len();
        }
        reasons.extend(played.reduced.reasons());
    }
    assert!(
        flows > 100 && reasons.len() == 5,
        "{flows} flows happened, and {reasons:?} were dropped"
    );
}
