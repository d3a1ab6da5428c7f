//! How well a node fits an alert. Each clue that agrees takes a share of the doubt away, and each that
//! disagrees scales the confidence down.

use std::cmp::Ordering;

use backtrail_graph::query::{Attributes, Node};
use backtrail_graph::text::escape;
use backtrail_graph::{Kind, Span, Time};

use super::hosts::Site;
use super::{NEAR_NS, SECOND_NS};
use crate::{Alert, Endpoint};

/// The kernel cuts a program's name to this.
const COMM_BYTES: usize = 15;
/// A command that has been cut short must agree this far.
const MIN_SHARED_BYTES: usize = 40;

pub(super) struct Candidate {
    pub node: Node,
    pub confidence: f64,
    pub reason: String,
    life: Span,
    /// From the alert's time to the node's start.
    lag_ns: u64,
}

#[derive(Default)]
struct Evidence {
    agreed: Vec<(f64, &'static str)>,
    against: Vec<(f64, String)>,
    /// It holds on any host.
    is_unique: bool,
}

impl Evidence {
    /// `None` where either side does not say.
    fn compare(&mut self, agrees: Option<bool>, clue: &'static str, weight: f64, otherwise: f64) {
        match agrees {
            Some(true) => self.agreed.push((weight, clue)),
            Some(false) if otherwise < 1.0 => {
                self.against.push((otherwise, format!("its {clue} differs")))
            }
            _ => {}
        }
    }

    fn process(&mut self, alert: &Alert, node: &Node) {
        let Attributes { pid, container_pid, container, argv, sha256, .. } = &node.attributes;
        let has_pid = alert.pid.map(|wanted| [*pid, *container_pid].contains(&Some(wanted)));
        self.compare(has_pid, "pid", 0.75, 0.6);
        let command =
            alert.command.as_deref().filter(|_| argv.as_ref().is_some_and(|all| !all.is_empty()));
        let has_command = command.map(|command| has_command(node, command));
        // A daemon rewrites its arguments, and some tools give the name alone.
        let has_exe = alert.exe.as_deref().or(command.and_then(|it| it.split(' ').next()));
        let has_exe =
            has_exe.filter(|_| node.attributes.exe.is_some()).map(|exe| is_called(node, exe));
        let is_bare = command.is_some_and(|command| !command.trim().contains(' '));
        let otherwise =
            if has_exe == Some(true) && (is_bare || has_pid == Some(true)) { 0.9 } else { 0.5 };
        self.compare(has_command, "command line", 0.75, otherwise);
        self.compare(has_exe.filter(|_| has_command != Some(true)), "program", 0.5, 0.45);
        self.container(alert, container.as_deref());
        self.compare(alert.sha256.as_ref().map(|_| alert.sha256 == *sha256), "hash", 0.6, 1.0);
    }

    fn file(&mut self, alert: &Alert, Attributes { paths, sha256, container, .. }: &Attributes) {
        self.compare(
            alert.path.as_ref().map(|path| paths.contains(&escape(path.as_bytes()))),
            "path",
            0.85,
            0.8,
        );
        self.compare(
            alert.sha256.as_ref().zip(sha256.as_ref()).map(|(a, b)| a == b),
            "hash",
            0.85,
            0.8,
        );
        self.container(alert, container.as_deref());
    }

    /// Either id may be the short form.
    fn container(&mut self, alert: &Alert, own: Option<&str>) {
        let ids = alert.container.as_deref().zip(own);
        let is_inside = ids.map(|(a, b)| a.starts_with(b) || b.starts_with(a));
        self.compare(is_inside, "container", 0.4, 0.3);
        self.is_unique = is_inside == Some(true);
    }

    /// Either end of the alert's may be the node's local one.
    fn connection(alert: &Alert, Attributes { local, remote, .. }: &Attributes) -> Self {
        let [local, remote] = [local, remote].map(|end| Endpoint::parse(end.as_ref()?));
        let ways = [[local, remote], [remote, local]].map(|ends| {
            let mut evidence = Self::default();
            let clues = [("source", "source address"), ("destination", "destination address")];
            for ((wanted, own), (whole, part)) in
                [alert.source, alert.destination].into_iter().zip(ends).zip(clues)
            {
                let Some((wanted, own)) =
                    wanted.zip(own.filter(|own| !own.address.is_unspecified()))
                else {
                    continue;
                };
                match (
                    wanted.address == own.address,
                    wanted.port.zip(own.port).map(|(a, b)| a == b),
                ) {
                    (true, Some(true)) => evidence.agreed.push((0.8, whole)),
                    (true, None) => evidence.agreed.push((0.5, part)),
                    // As behind NAT.
                    (false, Some(true)) => evidence.compare(Some(false), part, 0.0, 0.75),
                    _ => evidence.compare(Some(false), whole, 0.0, 0.3),
                }
            }
            evidence.is_unique = evidence.agreed.len() == 2;
            evidence
        });
        let [one, other] = ways;
        if one.confidence() >= other.confidence() { one } else { other }
    }

    fn confidence(&self) -> f64 {
        let doubt: f64 = self.agreed.iter().map(|(weight, _)| 1.0 - weight).product();
        (1.0 - doubt) * self.against.iter().map(|(factor, _)| factor).product::<f64>()
    }
}

fn last_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn is_called(node: &Node, wanted: &str) -> bool {
    let Attributes { exe, script, argv, .. } = &node.attributes;
    let wanted = escape(last_name(wanted).trim_matches(['"', '\'', ':']).as_bytes());
    let mut names =
        exe.iter().chain(script).chain(argv.iter().flatten().take(1)).map(|it| last_name(it));
    // `python3` is a link to `python3.11`.
    names.any(|name| match name.strip_prefix(&wanted) {
        Some(rest) => {
            wanted.len() == COMM_BYTES || rest.chars().all(|it| it == '.' || it.is_ascii_digit())
        }
        None => false,
    })
}

fn has_command(node: &Node, command: &str) -> bool {
    let plain =
        |text: &str| text.trim_end_matches("...").replace(['\'', '"', '\\', ' ', '\t', '\n'], "");
    let (program, wanted) = command.trim().split_once(' ').unwrap_or((command.trim(), ""));
    let own = plain(&node.attributes.argv.iter().flatten().skip(1).cloned().collect::<String>());
    let agrees = |wanted: String| {
        let shared = own.len().min(wanted.len());
        own == wanted
            || (shared >= MIN_SHARED_BYTES
                && own.as_bytes()[..shared] == wanted.as_bytes()[..shared])
    };
    // A script's own command line lacks its interpreter.
    (is_called(node, program) && agrees(plain(wanted)))
        || (node.attributes.script.is_some() && agrees(plain(command)))
}

/// `reach_ns` is how close to the alert's time it is known to have been active.
pub(super) fn weigh(
    alert: &Alert,
    site: &Site,
    node: Node,
    reach_ns: Option<u64>,
    skew_ns: u64,
) -> Option<Candidate> {
    let Attributes { start, end, exit_code, signal, deleted, .. } = &node.attributes;
    let mut evidence = Evidence::default();
    match node.kind {
        Kind::Process => evidence.process(alert, &node),
        Kind::File => evidence.file(alert, &node.attributes),
        _ => evidence = Evidence::connection(alert, &node.attributes),
    }
    if evidence.agreed.is_empty() || (site.is_guess() && !evidence.is_unique) {
        return None;
    }
    let time = |text: &Option<String>| Time::parse(text.as_ref()?, Time::MIN).ok();
    let life = Span::new(time(start).unwrap_or(Time::MIN), time(end).unwrap_or(Time::MAX));
    if let Some(time) = alert.time {
        let outside_ns = life.start.0.saturating_sub(time.0).max(time.0.saturating_sub(life.end.0));
        let apart_ns = if node.kind == Kind::Process {
            outside_ns
        } else {
            outside_ns.max(reach_ns.unwrap_or(0))
        };
        let seconds = apart_ns.div_ceil(SECOND_NS);
        evidence.against.extend(match reach_ns {
            _ if outside_ns > skew_ns => {
                Some((0.2, format!("it is {seconds}s from the alert's time")))
            }
            None if node.kind == Kind::File => {
                Some((0.6, "nothing was done with it near the alert's time".to_owned()))
            }
            _ if apart_ns <= NEAR_NS[0] => None,
            _ => Some((
                0.97 - 0.12 * apart_ns as f64 / skew_ns as f64,
                format!("it is up to {seconds}s from the alert's time"),
            )),
        });
    }
    // Of a pid's images or a path's files, an alert is seldom about one that was just being replaced.
    let is_replaced = *deleted || (end.is_some() && exit_code.or(*signal).is_none());
    let confidence = evidence.confidence() * site.confidence * if is_replaced { 0.98 } else { 1.0 };
    let agreed = Vec::from_iter(evidence.agreed.iter().map(|(_, clue)| *clue)).join(", ");
    let doubts = evidence.against.into_iter().map(|(_, why)| why).chain(site.remark.clone());
    let reason =
        format!("same {agreed}{}", String::from_iter(doubts.map(|doubt| format!("; {doubt}"))));
    let lag_ns = life.start.0.abs_diff(alert.time.unwrap_or(Time::MAX).0);
    Some(Candidate { node, confidence, reason, life, lag_ns })
}

/// Those that fit as well as the best take from its confidence.
pub(super) fn share(found: &mut [Candidate]) {
    let rivals = found.iter().filter(|other| found[0].confidence - other.confidence < 0.01).count();
    for candidate in found.iter_mut().filter(|_| rivals > 1) {
        candidate.confidence *= 0.75;
        candidate.reason += &format!("; {rivals} nodes fit about as well");
    }
}

impl Candidate {
    pub fn best_first(&self, other: &Self) -> Ordering {
        other.confidence.total_cmp(&self.confidence).then(self.lag_ns.cmp(&other.lag_ns))
    }

    /// The time in its life that is nearest to an alert's.
    pub fn moment(&self, time: Time) -> Time {
        time.min(self.life.end).max(self.life.start)
    }
}
