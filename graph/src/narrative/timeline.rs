//! Writes a narrative's timeline: one sentence for each thing that was done, in time order.
//!
//! The sentences come from the story's edges and from the timeline entries of its processes. Consecutive
//! edges of one subject merge into one sentence if they share their verb or their object.
//!
//! A *story* is the few nodes that explain a trace. A process's *timeline entries* are what it did
//! other than move data, such as changing its user.

use foldhash::HashSet;

use super::action::Action;
use super::names::join_list;
use super::narrator::{Narrator, Step, is_network_node, parse_time, sentence, without_repeats};
use crate::query::{Node, NodeType, Sentence};
use crate::{Kind, Op, Time};

/// How many of the latest timeline entries get a sentence. Refused and other actions each have this many.
const MAX_ACTION_SENTENCES: usize = 20;

/// The grammatical parts of one sentence, such as "cp read /a and /b".
struct Clause<'a> {
    time: Time,
    subject: &'a Node,
    verbs: Vec<&'static str>,
    objects: Vec<&'a Node>,
    /// Whether the subject started the object, which is then a process.
    starts_process: bool,
    is_inferred: bool,
}

/// Returns the past participle for what an operation did to its effect, as in "/tmp/x: written by cp".
pub(super) fn change_participle(op: Op) -> &'static str {
    match op {
        Op::Create => "created",
        Op::Truncate => "emptied",
        Op::Rename => "renamed",
        Op::Link | Op::Symlink => "linked",
        Op::Unlink => "deleted",
        Op::Chmod => "given a mode",
        Op::Chown => "given an owner",
        Op::Attribute => "given attributes",
        Op::Install => "loaded",
        _ => "written",
    }
}

impl<'a> Clause<'a> {
    /// Puts one step into words. The subject is the step's cause, except that a process is also the subject
    /// of its inputs.
    fn new(Step { edge, cause, effect }: Step<'a>) -> Self {
        let is_input =
            effect.node_type == NodeType::Process && cause.node_type != NodeType::Process;
        let verb = match edge.op {
            Op::Read | Op::Copy if is_input => "read",
            Op::Map if is_input => "loaded",
            Op::Exec if is_input => "was run from",
            Op::Exec => "became",
            Op::Copy if cause.kind != Kind::Process => "was copied to",
            Op::Read => "was read by",
            Op::Write | Op::Copy | Op::Map if effect.kind != Kind::Socket => "wrote",
            Op::Send if edge.inferred => "may have sent to",
            Op::Receive if edge.inferred => "may have received from",
            // The connection was open before the recording, which does not show who opened it.
            Op::Connect | Op::Accept if edge.unverified => "had a connection with",
            Op::Send | Op::Write | Op::Copy | Op::Map => "sent to",
            Op::Receive => "received from",
            Op::Fork => "started",
            Op::Pipe => "piped into",
            Op::Connect => "connected to",
            Op::Accept => "accepted",
            Op::Chmod => "changed the mode of",
            Op::Chown => "changed the owner of",
            Op::Attribute => "set attributes of",
            Op::Create | Op::Truncate | Op::Rename | Op::Link | Op::Symlink | Op::Unlink => {
                change_participle(edge.op)
            }
            Op::Install | Op::Load => "loaded",
            Op::Run => "ran as",
            Op::Unit => "worked as",
            Op::Store => "stored",
            Op::Depend => "was needed by",
            Op::Signal => "signalled",
            Op::Ptrace => "shared memory or control with",
            Op::CopyUp => "was copied up to",
            Op::Deliver => "was delivered to",
            Op::Same => "is taken to be",
            Op::Login => "came from",
        };
        let (subject, object) = if is_input { (effect, cause) } else { (cause, effect) };
        Self {
            time: edge.start,
            subject,
            verbs: vec![verb],
            objects: vec![object],
            starts_process: matches!(edge.op, Op::Fork | Op::Exec) && !is_input,
            is_inferred: edge.inferred,
        }
    }

    /// Whether the clause only leads between a socket and a UDP port. The sends and receives on either
    /// side say all that happened.
    fn is_port_delivery(&self) -> bool {
        let object = self.objects[0];
        is_network_node(self.subject)
            && is_network_node(object)
            && (self.subject.kind == Kind::Port || object.kind == Kind::Port)
    }

    /// Whether `next` may merge into this clause, provided that they share their verbs or their objects.
    fn can_continue_with(&self, next: &Self) -> bool {
        self.subject.id == next.subject.id
            && !self.starts_process
            && !is_network_node(self.subject)
            && self.is_inferred == next.is_inferred
    }
}

impl<'a> Narrator<'a> {
    pub(super) fn timeline(&self, nodes: &[Node]) -> Vec<Sentence> {
        let clauses = self.merged_clauses().into_iter();
        let mut sentences: Vec<_> = clauses.map(|clause| self.describe_clause(clause)).collect();
        sentences.extend(self.describe_actions(nodes));
        sentences.sort_by_key(|sentence| sentence.time);
        without_repeats(sentences)
    }

    /// Turns the steps into clauses. A step that says the same as an earlier one is skipped.
    fn merged_clauses(&self) -> Vec<Clause<'a>> {
        let mut seen = HashSet::default();
        let mut clauses = Vec::<Clause<'a>>::new();
        for next in self.steps.iter().map(|&step| Clause::new(step)) {
            if next.is_port_delivery()
                || !seen.insert((&next.subject.id, &next.objects[0].id, next.verbs[0]))
            {
                continue;
            }
            match clauses.last_mut().filter(|last| last.can_continue_with(&next)) {
                Some(last) if last.verbs == next.verbs => last.objects.extend(next.objects),
                Some(last) if last.objects == next.objects => last.verbs.extend(next.verbs),
                _ => clauses.push(next),
            }
        }
        clauses
    }

    fn describe_clause(&self, clause: Clause<'a>) -> Sentence {
        let Clause { time, subject, verbs, objects, starts_process, is_inferred } = clause;
        let caveat = if is_inferred { " (inferred)" } else { "" };
        let from_host = (self.quote)(&subject.host);
        let to_host = (self.quote)(&objects[0].host);
        let text = if from_host != to_host {
            let remote = self.remote_name(subject);
            format!(
                "Data could pass from {from_host} to {to_host} over the connection with {remote}{caveat}."
            )
        } else if is_network_node(subject) {
            let target = self.name(objects[0]);
            format!("Data could pass from {} to {target}{caveat}.", self.name(subject))
        } else {
            let gives_name = [Op::Create, Op::Rename, Op::Link]
                .into_iter()
                .any(|op| verbs.contains(&change_participle(op)));
            let object_list = if starts_process {
                self.name_with_command(objects[0])
            } else if gives_name {
                join_list(objects.iter().map(|file| self.name_with_former_paths(file)))
            } else {
                self.list_names(objects.iter().copied())
            };
            let verb_list = join_list(verbs.into_iter().map(str::to_owned));
            format!("{} {verb_list} {object_list}{caveat}.", self.name(subject))
        };
        sentence(time, text, [subject].into_iter().chain(objects))
    }

    /// Describes the latest timeline entries of the nodes. One more sentence stands for the earlier entries.
    fn describe_actions(&self, nodes: &[Node]) -> Vec<Sentence> {
        let mut entries: Vec<_> = (nodes.iter())
            .flat_map(|node| node.attributes.timeline.iter().map(move |entry| (node, entry)))
            // This event only lists a descriptor in a snapshot, and is nothing that the process did.
            .filter(|(_, entry)| entry.event != "had-open")
            // A login service or sudo changes its credentials many times, and the commands say as whom they ran.
            .filter(|(_, entry)| {
                !self.is_attributed || !matches!(&*entry.event, "user" | "capabilities")
            })
            .collect();
        entries.sort_by_key(|(_, entry)| &entry.time);
        let (refused, allowed): (Vec<_>, Vec<_>) =
            Action::group(entries).into_iter().partition(|action| action.entry.error.is_some());

        let mut sentences = Vec::new();
        for (entries, noun) in [(allowed, "act"), (refused, "refusal")] {
            let (earlier, latest) =
                entries.split_at(entries.len().saturating_sub(MAX_ACTION_SENTENCES));
            if let Some(action) = earlier.first()
                && let Some(mut first) = self.describe_action(action)
            {
                let count: usize = earlier.iter().map(|action| action.count).sum();
                first.text += &format!(
                    " That is the first of {count} earlier {noun}(s), which `show` lists."
                );
                sentences.push(first);
            }
            sentences.extend(latest.iter().filter_map(|action| self.describe_action(action)));
        }
        sentences
    }

    fn describe_action(&self, action: &Action<'_>) -> Option<Sentence> {
        let Action { node, entry, .. } = *action;
        let name = self.name(node);
        let detail = (self.quote)(&entry.detail);
        let refusal = entry.error.as_ref().map(|error| format!(" (refused: {error})"));
        let remarks = refusal.unwrap_or_default() + &action.count_suffix();
        let text = format!("{name}: {} {detail}{remarks}.", entry.event);
        Some(sentence(parse_time(&entry.time)?, text, [node]))
    }
}
