//! Reads from an alert's story its root cause, and the key by which the alert is grouped.
//!
//! A story's *subject* is the node that the alert is about. Its *attribution* names the activity
//! that is to blame, and has a key that the stories of one incident share. A story has no
//! attribution if no activity can be blamed, as for an unchanged file, a log, or a recording of one
//! command. Each kind of key has its own prefix, so an attributed alert joins only attributed ones.

use backtrail_alerts::EnrichedAlert;
use backtrail_graph::narrative::{command_line, node_name};
use backtrail_graph::query::{Answer, Assessment, CauseKind, Confidence, Node};
use backtrail_graph::{Kind, NodeId, Op, Time};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const MAX_LABEL_CHARS: usize = 100;
/// A changed file with this many changes and folded neighbours is taken for a log or a database.
const SHARED_FILE_USES: usize = 8;

/// The root cause of an incident.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct IncidentCause {
    /// The id of the node that stands for the cause.
    pub id: String,
    /// What kind of cause it is, or null if the node is no activity, such as a file.
    pub kind: Option<CauseKind>,
    /// When the cause began. If that is not known, it is the time of the alert.
    #[schema(value_type = String, format = DateTime)]
    pub time: Time,
    /// Why it is blamed, for people.
    pub reason: String,
    /// How sure the cause is. It is `low` if the story has no attribution.
    pub confidence: Confidence,
    /// What the story makes of the alert, or null if the story has no attribution.
    pub assessment: Option<Assessment>,
    /// The host that the node is on.
    pub host: String,
    /// A short name for the node: a remote address, a command line or a path.
    pub label: String,
}

impl IncidentCause {
    pub(super) fn title(&self) -> String {
        let Self { label, host, .. } = self;
        let opening = match self.kind {
            Some(CauseKind::Request) => "Request from",
            Some(CauseKind::Login) => "Login from",
            Some(CauseKind::Download) => "Download from",
            Some(CauseKind::Command) => "Command",
            Some(CauseKind::Job) => "Job",
            Some(CauseKind::Process) => "Process",
            None => "Activity at",
        };
        format!("{opening} {label} on {host}")
    }
}

/// An alert's root cause and key. An alert without a key is grouped with no other.
#[derive(Default)]
pub(super) struct AlertCause {
    pub key: Option<String>,
    pub root_cause: Option<IncidentCause>,
}

impl AlertCause {
    pub fn of(alert: &EnrichedAlert) -> Self {
        let Some(story) = &alert.finding.story else { return Self::default() };
        let Some(subject) = alert.finding.matches.first() else { return Self::default() };
        if let Some(attribution) = &story.attribution {
            let root_cause = attribution.causes.first().map(|cause| {
                let node = find_node(story, &cause.id);
                IncidentCause {
                    id: cause.id.clone(),
                    kind: Some(cause.kind),
                    time: cause.time,
                    reason: cause.reason.clone(),
                    confidence: attribution.confidence,
                    assessment: Some(attribution.assessment),
                    host: node.map_or(&subject.host, |node| &node.host).clone(),
                    label: node.map_or_else(|| cause.id.clone(), label),
                }
            });
            return Self { key: Some(format!("cause:{}", attribution.key)), root_cause };
        }
        let mut subject_ids = [&subject.id].into_iter().chain(&story.roots);
        let Some(subject) = subject_ids.find_map(|id| find_node(story, id)) else {
            return Self::default();
        };
        Self::unattributed(story, subject, alert.alert.time.unwrap_or(alert.received))
    }

    fn unattributed(story: &Answer, subject: &Node, alert_time: Time) -> Self {
        let (key, node, reason) = if is_shared(story, subject) {
            let reason = "It is the subject of an alert, and many unrelated activities use it.";
            (None, subject, reason)
        } else if let Some(root) = first_root_cause(story) {
            let reason = "It is the first root cause of a story that has no attribution.";
            (Some(format!("root:{}", root.id)), root, reason)
        } else {
            // A process without a root cause is older than the recording, and so is likely a daemon.
            let key = (subject.kind != Kind::Process).then(|| format!("subject:{}", subject.id));
            (key, subject, "It is the subject of an alert, and nothing recorded led to it.")
        };
        let root_cause = IncidentCause {
            id: node.id.clone(),
            kind: cause_kind(story, node),
            time: start_time(node).unwrap_or(alert_time),
            reason: reason.to_owned(),
            confidence: Confidence::Low,
            assessment: None,
            host: node.host.clone(),
            label: label(node),
        };
        Self { key, root_cause: Some(root_cause) }
    }
}

fn find_node<'a>(story: &'a Answer, id: &str) -> Option<&'a Node> {
    story.nodes.iter().find(|node| node.id == id)
}

fn start_time(node: &Node) -> Option<Time> {
    Time::parse(node.attributes.start.as_ref()?, Time::MIN).ok()
}

/// Returns the root cause that began first. One that was recorded comes before any that only an
/// import has.
fn first_root_cause(story: &Answer) -> Option<&Node> {
    let causes = story.root_causes.iter().filter_map(|id| find_node(story, id));
    causes.min_by_key(|node| (node.is_only_imported(), start_time(node).unwrap_or(Time::MAX)))
}

/// Whether unrelated activities meet in the subject, so that its root causes may be bystanders. That
/// is so for a server, for a file that a server writes, and for a file that changes often.
fn is_shared(story: &Answer, subject: &Node) -> bool {
    match subject.kind {
        Kind::Process => is_server(story, subject),
        Kind::File | Kind::Directory | Kind::Kernel => {
            let id = NodeId::parse(&subject.id);
            let changes: Vec<_> =
                story.edges.iter().filter(|edge| Some(edge.effect) == id).collect();
            let is_changed_often =
                !changes.is_empty() && changes.len() + subject.folded >= SHARED_FILE_USES;
            let mut writers =
                changes.iter().filter_map(|edge| find_node(story, &edge.cause.to_string()));
            is_changed_often || writers.any(|writer| is_server(story, writer))
        }
        _ => false,
    }
}

fn is_server(story: &Answer, process: &Node) -> bool {
    let listens = process.attributes.timeline.iter().any(|entry| entry.event == "listen");
    listens || has_accept_edge(story, process)
}

/// Whether the node is a process that accepted a connection, or a connection that was accepted.
fn has_accept_edge(story: &Answer, node: &Node) -> bool {
    let Some(id) = NodeId::parse(&node.id) else { return false };
    story.edges.iter().any(|edge| edge.op == Op::Accept && [edge.cause, edge.effect].contains(&id))
}

fn cause_kind(story: &Answer, node: &Node) -> Option<CauseKind> {
    match node.kind {
        Kind::Process => Some(CauseKind::Process),
        Kind::Login => Some(CauseKind::Login),
        Kind::Socket if has_accept_edge(story, node) => Some(CauseKind::Request),
        Kind::Socket if node.entry.is_some() => Some(CauseKind::Download),
        _ => None,
    }
}

fn label(node: &Node) -> String {
    let mut label = match (node.kind, &node.attributes.remote) {
        (Kind::Process, _) => return command_line(node, MAX_LABEL_CHARS),
        (_, Some(remote)) => remote.clone(),
        _ => node_name(node),
    };
    if let Some((cut, _)) = label.char_indices().nth(MAX_LABEL_CHARS) {
        label.replace_range(cut.., "...");
    }
    label
}
