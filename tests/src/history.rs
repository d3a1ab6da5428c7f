//! Plays a history with `actor` under two recorders at once, one reducing and one not.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use backtrail_graph::query::{self, Granularity, SearchQuery, Target, TraceQuery};
use backtrail_graph::{Direction, Graph, Kind, NodeId, Time};
use serde_json::Value;

use crate::{Scene, binary};

pub struct History {
    pub scene: Scene,
    pub reduced: Replay,
    pub unreduced: Replay,
}

/// One recording of a history, imported.
pub struct Replay {
    graph: Graph,
    folder: String,
    /// When each step was over.
    times: Vec<Time>,
    processes: BTreeMap<u32, String>,
    pub stats: Value,
}

impl History {
    /// `flags` go to the reducing recorder. `actor` describes the script.
    pub fn play(script: &str, flags: &[&str]) -> Self {
        Self::play_under(&[&binary("backtrail"), "record"], script, flags)
    }

    /// Works like [`Self::play`], with `recorder` as the command that makes the reduced recording.
    pub fn play_under(recorder: &[&str], script: &str, flags: &[&str]) -> Self {
        let (scene, backtrail, actor) = (Scene::default(), binary("backtrail"), binary("actor"));
        fs::write(scene.path("script"), script).unwrap();
        assert!(scene.command(&actor).arg("prepare").status().unwrap().success());
        let inner = [
            "--",
            &backtrail,
            "record",
            "-o",
            "unreduced.btl",
            "--no-reduce",
            "--",
            &actor,
            "play",
        ];
        let report = scene.run_program(&[recorder, &["-o", "reduced.btl"], flags, &inner].concat());
        let (times, processes): (Vec<u64>, BTreeMap<u32, String>) =
            serde_json::from_str(&report).unwrap();
        let replay = |name: &str| {
            let log = format!("{name}.btl");
            scene.run(&["import", "--data", name, &log]);
            Replay {
                graph: Graph::open_read_only(&scene.root.join(name)).unwrap(),
                folder: scene.path(""),
                times: times.iter().copied().map(Time).collect(),
                processes: processes.clone(),
                stats: scene.json(&["stats", &log]),
            }
        };
        Self { reduced: replay("reduced"), unreduced: replay("unreduced"), scene }
    }

    /// The sources whose data really is in a file.
    pub fn really_in(&self, file: &str) -> BTreeSet<String> {
        let bytes = fs::read(self.scene.path(file)).unwrap();
        let words = bytes.as_chunks::<8>().0.iter().map(|word| u64::from_ne_bytes(*word));
        let tokens = words.fold(0, |tokens, word| tokens | word);
        (0..64).filter(|bit| tokens >> bit & 1 == 1).map(|bit| format!("s{bit}")).collect()
    }
}

impl Replay {
    pub fn steps(&self) -> usize {
        self.times.len()
    }

    /// The history's own processes and files in a trace, by name. A file's later lives have `@`
    /// and the step that began them. `None` if the recording does not have the subject.
    pub fn trace(
        &self,
        direction: Direction,
        subject: &str,
        step: Option<usize>,
        granularity: Granularity,
    ) -> Option<BTreeSet<String>> {
        let pid = self.processes.iter().find(|(_, name)| *name == subject).map(|(&pid, _)| pid);
        let target =
            pid.map_or(Target::File(format!("{}{subject}", self.folder).into()), Target::Process);
        let question = TraceQuery {
            time: step.map(|step| self.times[step]),
            granularity,
            ..TraceQuery::new(direction, target)
        };
        let answer = match query::trace(&self.graph, &question) {
            Err(backtrail_graph::Error::NoMatch(_)) => return None,
            answer => answer.unwrap(),
        };
        assert!(answer.gaps.is_empty() && answer.truncated.is_none(), "{:?}", answer.gaps);
        let is_part = |name: &String| name != "script" && !name.contains(".btl");
        Some(answer.nodes.iter().filter_map(|node| self.name(node)).filter(is_part).collect())
    }

    fn name(&self, node: &query::Node) -> Option<String> {
        if let Some(pid) = node.attributes.pid {
            return self.processes.get(&pid).filter(|_| node.kind == Kind::Process).cloned();
        }
        let name = node.attributes.paths.first()?.strip_prefix(&self.folder)?;
        Some(match NodeId::parse(&node.id).unwrap().version_start {
            Time::MIN => name.to_owned(),
            born => format!("{name}@{}", self.times.partition_point(|&time| time < born)),
        })
    }

    /// Whether the recording has a file that a trace has named.
    pub fn has(&self, name: &str) -> bool {
        let path = format!("{}{}", self.folder, name.split('@').next().unwrap());
        let question = SearchQuery::new(vec![Target::File(path.into())]);
        let found = query::search(&self.graph, &question).unwrap();
        found.nodes.iter().any(|node| self.name(node).as_deref() == Some(name))
    }

    /// Those for which any event was dropped.
    pub fn reasons(&self) -> BTreeSet<String> {
        let suppressed = self.stats["suppressed"].as_object().unwrap().iter();
        suppressed.filter(|(_, count)| **count != 0).map(|(reason, _)| reason.clone()).collect()
    }

    pub fn back(&self, subject: &str) -> BTreeSet<String> {
        self.trace(Direction::Back, subject, None, Granularity::Process).unwrap_or_default()
    }
}
