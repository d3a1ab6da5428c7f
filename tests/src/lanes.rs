//! Records a group of `tests/cases`, and checks the traces against where its tokens really went.
//! `cases/lanes.py` describes a case. `BACKTRAIL_TEST_CASE` picks one by name.

use std::collections::BTreeSet;
use std::env;

use backtrail_graph::query::{self, Answer, Target, TraceQuery};
use backtrail_graph::{Direction, Graph};

use crate::{Scene, record_args, scenario};

const LANES: [&str; 2] = ["a", "b"];

/// Fails with a line for each lane that is wrong.
pub fn check_lanes(scene: &Scene, group: &str) {
    let only = env::var("BACKTRAIL_TEST_CASE").ok();
    let args = Vec::from_iter([group].into_iter().chain(only.as_deref()));
    let report = scene.record(&[], &scenario("lanes.run", &args));
    assert!(!report.is_empty(), "{group} has no such case");
    let lacks_rings = record_args(&[]).iter().any(|word| word.contains("io-uring"));
    let is_blind = group == "lost_completions" || (group == "io_uring" && lacks_rings);
    let traces = Traces::new(scene);
    let mut failures = Vec::new();
    for (case, outcome) in report.lines().map(|line| line.split_once(' ').unwrap()) {
        for lane in LANES {
            let out = format!("{case}/{lane}/out");
            let token = (!case.starts_with("not_")).then_some(lane);
            let content = scene.read(&out);
            let checked = if outcome != "ran" || content != token.unwrap_or("-") {
                Err(format!("the scenario is broken: it {outcome} and left {content:?}"))
            } else if is_blind {
                traces.check_ring_gap(&out)
            } else {
                traces.check_flow(&out, token)
            };
            failures.extend(checked.err().map(|why| format!("{case}/{lane}: {why}")));
        }
    }
    assert!(failures.is_empty(), "in {group}:\n{}", failures.join("\n"));
}

struct Traces<'a> {
    scene: &'a Scene,
    graph: Graph,
    /// From each lane's source, if the recording has it.
    forward: [Result<Answer, String>; 2],
}

impl<'a> Traces<'a> {
    fn new(scene: &'a Scene) -> Self {
        let graph = Graph::open_read_only(&scene.root.join("store")).unwrap();
        let forward = LANES.map(|lane| trace(&graph, Direction::Forward, scene.path(lane)));
        Self { scene, graph, forward }
    }

    fn back(&self, out: &str) -> Result<Answer, String> {
        trace(&self.graph, Direction::Back, self.scene.path(out))
    }

    fn check_flow(&self, out: &str, token: Option<&str>) -> Result<(), String> {
        let back = self.back(out)?;
        let paths = BTreeSet::from_iter(back.nodes.iter().flat_map(|node| &node.attributes.paths));
        for (lane, forward) in LANES.into_iter().zip(&self.forward) {
            let has_arrived = token == Some(lane);
            let verdict = if has_arrived { "misses" } else { "wrongly shows" };
            if paths.contains(&self.scene.path(lane)) != has_arrived {
                return Err(format!("back {verdict} {lane}"));
            }
            let forward = forward.as_ref()?;
            if forward.nodes.iter().any(|node| back.roots.contains(&node.id)) != has_arrived {
                return Err(format!("forward from {lane} {verdict} the output"));
            }
            if let Some(gap) = back.gaps.iter().chain(&forward.gaps).next() {
                return Err(format!("there is a gap: {}", gap.reason));
            }
        }
        Ok(())
    }

    fn check_ring_gap(&self, out: &str) -> Result<(), String> {
        let has_gap = self.back(out)?.gaps.iter().any(|gap| gap.reason.contains("io_uring"));
        has_gap.then_some(()).ok_or_else(|| "no gap names io_uring".to_owned())
    }
}

fn trace(graph: &Graph, direction: Direction, path: String) -> Result<Answer, String> {
    let question = TraceQuery::new(direction, Target::File(path.into()));
    let answer = query::trace(graph, &question).map_err(|error| error.to_string())?;
    assert!(answer.truncated.is_none());
    Ok(answer)
}
