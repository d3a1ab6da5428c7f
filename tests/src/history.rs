//! Records a scripted history of reads and writes with two recorders at once, of which only one
//! reduces, so that tests can compare their traces. `bin/history-runner` describes the scripts.
//!
//! To *reduce* is to drop redundant events in the kernel. The *token* of the source file `sN` is
//! bit N of a 64-bit word, which the script's processes pass on in all that they write.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use backtrail_graph::query::{self, Granularity, SearchQuery, Target, TraceQuery};
use backtrail_graph::{Direction, Graph, Kind, NodeId, Time};
use serde_json::Value;

use crate::fixture::Fixture;
use crate::programs::binary_path;

/// A history that has been performed, with both recordings of it.
pub struct History {
    pub fixture: Fixture,
    pub reduced: Recording,
    pub unreduced: Recording,
}

/// One recording of a history, imported into a store of its own.
pub struct Recording {
    graph: Graph,
    /// The directory of the history's files, with a trailing slash.
    dir: String,
    /// The time at which each step was over. A concurrent history has none.
    step_end_times: Vec<Time>,
    /// The script's names of the processes, by pid.
    processes: BTreeMap<u32, String>,
    /// The output of `backtrail stats` for the log.
    pub stats: Value,
}

impl History {
    /// Performs and records a script. `flags` go to the reducing recorder, whose command is the
    /// other recorder.
    pub fn play(script: &str, flags: &[&str]) -> Self {
        Self::play_under(&[&binary_path("backtrail"), "record"], script, flags)
    }

    /// Works like [`Self::play`], with `recorder` as the command that makes the reduced recording.
    pub fn play_under(recorder: &[&str], script: &str, flags: &[&str]) -> Self {
        let fixture = Fixture::default();
        let backtrail = binary_path("backtrail");
        let runner = binary_path("history-runner");
        fs::write(fixture.path("script"), script).unwrap();
        assert!(fixture.command(&runner).arg("prepare").status().unwrap().success());
        let inner_recorder = [
            "--",
            &backtrail,
            "record",
            "-o",
            "unreduced.btl",
            "--no-reduce",
            "--",
            &runner,
            "run",
        ];
        let report = fixture
            .run_program(&[recorder, &["-o", "reduced.btl"], flags, &inner_recorder].concat());
        let (step_end_times, processes): (Vec<u64>, BTreeMap<u32, String>) =
            serde_json::from_str(&report).unwrap();
        let import = |name: &str| {
            let log = format!("{name}.btl");
            fixture.run(&["import", "--data", name, &log]);
            Recording {
                graph: Graph::open_read_only(&fixture.root.join(name)).unwrap(),
                dir: fixture.path(""),
                step_end_times: step_end_times.iter().copied().map(Time).collect(),
                processes: processes.clone(),
                stats: fixture.json(&["stats", &log]),
            }
        };
        Self { reduced: import("reduced"), unreduced: import("unreduced"), fixture }
    }

    /// Returns the source files whose tokens really are in `file`, going by its content.
    pub fn actual_sources(&self, file: &str) -> BTreeSet<String> {
        let bytes = fs::read(self.fixture.path(file)).unwrap();
        let (words, _) = bytes.as_chunks::<8>();
        let words = words.iter().map(|word| u64::from_ne_bytes(*word));
        let tokens = words.fold(0, |tokens, word| tokens | word);
        (0..64).filter(|bit| tokens >> bit & 1 == 1).map(|bit| format!("s{bit}")).collect()
    }
}

impl Recording {
    pub fn step_count(&self) -> usize {
        self.step_end_times.len()
    }

    /// Traces a process or file of the script, and returns the names of the script's processes and
    /// files that the trace reaches. With `step`, the query's time is the end of that step. Returns
    /// `None` if the recording does not have the subject.
    pub fn trace(
        &self,
        direction: Direction,
        subject: &str,
        step: Option<usize>,
        granularity: Granularity,
    ) -> Option<BTreeSet<String>> {
        let pid = self.processes.iter().find(|(_, name)| *name == subject).map(|(&pid, _)| pid);
        let target =
            pid.map_or(Target::File(format!("{}{subject}", self.dir).into()), Target::Process);
        let query = TraceQuery {
            time: step.map(|step| self.step_end_times[step]),
            granularity,
            ..TraceQuery::new(direction, target)
        };
        let answer = match query::trace(&self.graph, &query) {
            Err(backtrail_graph::Error::NoMatch(_)) => return None,
            answer => answer.unwrap(),
        };
        assert!(answer.gaps.is_empty() && answer.truncated.is_none(), "{:?}", answer.gaps);
        let is_of_history = |name: &String| name != "script" && !name.contains(".btl");
        Some(
            answer
                .nodes
                .iter()
                .filter_map(|node| self.node_name(node))
                .filter(is_of_history)
                .collect(),
        )
    }

    /// Returns the script's name for a node. A file's later versions are named `FILE@STEP`, after
    /// the step that began them.
    fn node_name(&self, node: &query::Node) -> Option<String> {
        if let Some(pid) = node.attributes.pid {
            return self.processes.get(&pid).filter(|_| node.kind == Kind::Process).cloned();
        }
        let name = node.attributes.paths.first()?.strip_prefix(&self.dir)?;
        Some(match NodeId::parse(&node.id).unwrap().version_start {
            Time::MIN => name.to_owned(),
            start => {
                format!("{name}@{}", self.step_end_times.partition_point(|&time| time < start))
            }
        })
    }

    /// Returns whether the recording has this version of a file, named as `trace` names it.
    pub fn has_file(&self, name: &str) -> bool {
        let path = format!("{}{}", self.dir, name.split('@').next().unwrap());
        let query = SearchQuery::new(vec![Target::File(path.into())]);
        let found = query::search(&self.graph, &query).unwrap();
        found.nodes.iter().any(|node| self.node_name(node).as_deref() == Some(name))
    }

    /// Returns the reasons for which the kernel suppressed at least one event.
    pub fn suppression_reasons(&self) -> BTreeSet<String> {
        let suppressed = self.stats["suppressed"].as_object().unwrap().iter();
        suppressed.filter(|(_, count)| **count != 0).map(|(reason, _)| reason.clone()).collect()
    }

    /// Traces back from the subject's last state, by process. An unknown subject gives no names.
    pub fn back(&self, subject: &str) -> BTreeSet<String> {
        self.trace(Direction::Back, subject, None, Granularity::Process).unwrap_or_default()
    }
}
