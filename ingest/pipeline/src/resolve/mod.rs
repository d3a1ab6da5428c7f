//! Turns ordered events into edges and facts.

mod boot;
mod by_name;
mod contexts;
mod flows;
mod hints;
mod images;
mod mappings;
mod names;
mod notices;
mod objects;
mod processes;
mod state;
#[cfg(test)]
mod tests;
mod timeline;
mod units;

use std::collections::BTreeSet;
use std::sync::Arc;

use backtrail_event::{BootNs, ByName, Change, Endpoints, Event, EventKind, KeyKind};
use backtrail_graph::{
    Batch, BlindSpot, BlindSpotCode, Description, Detail, Edge, Notice, ObjectId, Op, Result, Span,
    Time,
};

pub(crate) use self::boot::Boot;
use self::mappings::MappedFile;
pub(crate) use self::names::NameLookup;
use self::names::Names;
pub use self::notices::format_call_sequence;
use self::processes::Processes;
use self::state::UnclaimedArguments;
use self::units::Actor;
use crate::Redactor;

const STALE_NAMES_REASON: &str =
    "folders were renamed too often to follow, so files in them may be known only by older paths";
const UNKNOWN_RECORDS_REASON: &str = "the log has records from a later release, which this one skipped; \
    any flows in them are missing";
const OTHER_ROOTS_REASON: &str = "what was done to a file in another mount namespace is found by its path \
    there, and a path on the host may lead to another file or an older one";

pub(crate) struct Resolver {
    names: Names,
    processes: Processes,
    redactor: Redactor,
    arguments: UnclaimedArguments,
    /// Of the recording, and of the event in hand.
    start: Time,
    instant: Time,
    /// Those of this instant, to which an exec may still add a script or a context.
    new_images: Vec<ObjectId>,
    new_contexts: Vec<ObjectId>,
    new_exes: Vec<images::NewExe>,
    /// Those of this instant that an undo takes back.
    submitted_calls: Vec<(Actor, Box<ByName>)>,
    pending: flows::PendingFlows,
    pub notices: Arc<Vec<Notice>>,
    /// The blind spots that the recorder has told of.
    reported_blind_spots: BTreeSet<String>,
    has_unknown_records: bool,
    /// If they are to be joined: the files that were there when they were first found.
    preexisting_files: Option<Vec<(ObjectId, Vec<u8>, Time)>>,
}

impl Resolver {
    pub fn new(
        origin: Boot,
        lookup: Box<dyn NameLookup>,
        start: Time,
        redaction: Redactor,
    ) -> Self {
        Self {
            names: Names::new(origin, lookup),
            processes: Processes::default(),
            redactor: redaction,
            arguments: UnclaimedArguments::default(),
            start,
            instant: Time::MIN,
            new_images: Vec::new(),
            new_contexts: Vec::new(),
            new_exes: Vec::new(),
            submitted_calls: Vec::new(),
            pending: flows::PendingFlows::default(),
            notices: Arc::default(),
            reported_blind_spots: BTreeSet::new(),
            has_unknown_records: false,
            preexisting_files: None,
        }
    }

    /// The blind spots that the log's header could not foresee.
    pub fn blind_spots(&self) -> impl Iterator<Item = BlindSpot> {
        let own = [
            (self.names.has_stale_names, BlindSpotCode::StaleNames, STALE_NAMES_REASON),
            (self.names.has_other_roots, BlindSpotCode::OtherMountNamespace, OTHER_ROOTS_REASON),
            (self.has_unknown_records, BlindSpotCode::UnknownRecords, UNKNOWN_RECORDS_REASON),
        ];
        let own = own.into_iter().filter(|(applies, ..)| *applies);
        let told = self
            .reported_blind_spots
            .iter()
            .map(|it| BlindSpot::new(BlindSpotCode::RecorderLimit, it));
        own.map(|(_, code, reason)| BlindSpot::new(code, reason)).chain(told)
    }

    pub fn batch(&mut self) -> &mut Batch {
        &mut self.names.batch
    }

    pub fn origin(&self) -> &Boot {
        &self.names.origin
    }

    /// The time of the last event.
    pub fn instant(&self) -> Time {
        self.instant
    }

    /// Takes note of an event before its turn. What the agent finds out comes after the first record
    /// that needs it.
    pub fn preview(&mut self, event: &Event) {
        match &event.kind {
            EventKind::User { uid, name } => {
                drop(self.processes.user_names.insert(*uid, name.clone()))
            }
            EventKind::Arguments { key, argv, is_cut } => {
                self.arguments.insert(*key, argv, *is_cut)
            }
            _ => {}
        }
    }

    pub fn apply(&mut self, event: Event) -> Result<()> {
        let origin = &self.names.origin;
        let (time, process) = (origin.time(event.time), origin.object(event.producer));
        if time != self.instant {
            self.close_instant()?;
            self.instant = time;
        }
        if matches!(
            event.kind,
            EventKind::File { .. }
                | EventKind::ByName(_)
                | EventKind::Action(_)
                | EventKind::Hint(_)
        ) {
            self.use_container_of(process);
        }
        let Names { origin, batch: out, .. } = &mut self.names;
        let unit =
            event.unit.map(|unit| self.processes.unit_node(process, unit, time, origin, out));
        let actor = Actor { process, unit };
        let (now, until) = (Span::instant(time), |end: BootNs| origin.span(event.time, end));
        match event.kind {
            EventKind::Image(image) => self.on_image(process, event.producer, *image),
            EventKind::Context(context) => self.set_context(process, context.into()),
            EventKind::Fork { child, entered, ids: owner } => {
                let (child, call) = (origin.object(child), origin.span(entered, event.time));
                self.processes.fork(process, (child, owner), call, origin, out);
                self.add_flow(actor, Edge::new(process, child, Op::Fork, now));
            }
            EventKind::Exec { previous, script } => {
                let previous = previous.map(|key| origin.object(key));
                self.on_exec(process, previous, script);
            }
            EventKind::Exit { status } => self.end_process(process, Some(status)),
            EventKind::Preexisting { started, parent } => {
                let (started, parent) =
                    (origin.time(started), parent.map(|key| origin.object(key)));
                self.on_preexisting(process, started, parent);
            }
            EventKind::HadOpen { key, descriptor } => self.on_had_open(process, key, descriptor),
            EventKind::TargetProcess { key, ids: owner, exe } => self.on_outsider(key, owner, &exe),
            EventKind::Arguments { key, .. } => drop(self.arguments.remove(key)),
            EventKind::Action(deed) => self.on_action(actor, *deed),
            EventKind::Flood { is_paused } => self.on_flood(process, is_paused),
            EventKind::Anomaly(found) => self.on_anomaly(process, &found),
            EventKind::BlindSpot(text) => self.add_blind_spot(&text),
            EventKind::Unknown(_) => self.has_unknown_records = true,
            EventKind::Hint(hint) => self.on_hint(process, *hint),
            EventKind::Mark { mark, value } => {
                let memory = &mut self.processes.get_or_insert(process).unit_memory;
                if let Some(input) = memory.on_mark(actor, mark, value, time, origin, out) {
                    out.add_edge(input);
                    self.pass_to_mappings(actor, now);
                }
            }

            EventKind::File { key, inode, path } => self.on_file(key, inode, &path),
            EventKind::Tcp { key, endpoints: ends } => {
                let Endpoints { local, remote } = *ends;
                self.describe(key, Description::Tcp { local, remote });
            }
            EventKind::Unix { key, name } => drop(self.describe(key, Description::Unix { name })),
            EventKind::Udp {
                key,
                is_sent,
                is_connected,
                endpoints: ends,
                network_namespace: network,
            } => {
                let ports = objects::delivery_ports(is_sent, is_connected, &ends, network);
                self.on_udp(key, is_sent, &ends, ports)
            }
            EventKind::Channel { key, number } => self.on_channel(key, number),
            EventKind::CopyUp { key, lower, inode } => self.on_copy_up(key, lower, inode),
            EventKind::NewObject { key } => {
                out.add_fact(origin.object(key), time, Detail::Truncated)
            }
            EventKind::Digest { key, stamp, sha256 } => {
                out.add_fact(origin.object(key), time, Detail::Hashed { stamp, sha256 })
            }

            EventKind::Change { key, change, is_emptied } => {
                let file = origin.object(key);
                if let Some(older) = self.preexisting_files.as_mut().filter(|_| is_emptied) {
                    older.pop_if(|last| (last.0, last.2) == (file, time));
                }
                self.on_change(actor, file, change, is_emptied);
            }
            EventKind::ByName(record) if record.is_submitted => {
                self.submitted_calls.push((actor, record))
            }
            EventKind::ByName(record) => {
                let span = until(record.returned);
                by_name::PathCall { names: &mut self.names, actor, span, record: &record }
                    .apply()?;
            }
            EventKind::Undo { key } if key == event.producer => {
                let undone = self.submitted_calls.iter().position(|(by, _)| by.process == process);
                undone.into_iter().for_each(|index| drop(self.submitted_calls.remove(index)));
            }

            // A mapping outlasts the unit that made it, so it belongs to the process.
            EventKind::Map { key, returned, range, can_write } => {
                let carries_units = can_write && key.kind() != Some(KeyKind::Memory);
                let (mapped, call) = (
                    MappedFile { file: origin.object(key), can_write, carries_units },
                    until(returned),
                );
                self.processes.map(process, mapped, range, call, out);
                self.pass_to_mappings(actor, call);
            }
            EventKind::Unmap { returned, range } => {
                self.processes.get_or_insert(process).mappings.unmap(range, until(returned), out);
            }
            EventKind::Remap { returned, old, new } => {
                self.processes.get_or_insert(process).mappings.remap(
                    old,
                    new,
                    until(returned),
                    out,
                );
            }
            ref other => self.on_transfer(actor, other),
        }
        Ok(())
    }

    /// Adds to the batch all that waits, with no end to the flows that are going on.
    pub fn flush(&mut self) -> Result<()> {
        self.flush_flows()?;
        self.names.flush()
    }

    /// Adds only those flows, so that each is in the slice in which it began.
    pub fn flush_flows(&mut self) -> Result<()> {
        self.close_instant()?;
        self.flush_copies();
        self.processes.flush(&mut self.names.batch);
        self.flush_preexisting_files()
    }

    /// Keeps every table within its bound. The batch must be written next.
    pub fn trim(&mut self) -> Result<()> {
        self.trim_copies();
        self.processes.trim(&mut self.names.batch);
        self.names.trim()
    }

    /// Whatever is still going on lasts until `end`.
    pub fn finish(&mut self, end: Time) -> Result<()> {
        self.close_instant()?;
        self.close_copies(None, end);
        self.processes.finish(end, &mut self.names.batch);
        self.flush_preexisting_files()?;
        self.names.flush()
    }

    /// Takes the next paths as this process's.
    fn use_container_of(&mut self, id: ObjectId) {
        self.names.container.clear();
        self.names
            .container
            .extend(self.processes.get(id).iter().flat_map(|process| &process.container));
    }

    fn close_instant(&mut self) -> Result<()> {
        self.commit_writes();
        self.name_exes();
        let Names { origin, batch: out, .. } = &mut self.names;
        for process in self.new_images.drain(..) {
            self.processes.describe(process, self.instant, origin, out);
        }
        for process in self.new_contexts.drain(..) {
            self.processes.describe_context(process, self.instant, out);
        }
        for (actor, record) in std::mem::take(&mut self.submitted_calls) {
            self.use_container_of(actor.process);
            let span = Span::instant(self.instant);
            by_name::PathCall { names: &mut self.names, actor, span, record: &record }.apply()?;
        }
        Ok(())
    }

    /// A file that is deleted by key was held in the kernel, and has had only one name.
    fn on_change(&mut self, actor: Actor, file: ObjectId, change: Change, is_emptied: bool) {
        let time = self.instant;
        if is_emptied {
            self.names.add_fact(file, time, Detail::Truncated);
        }
        if let (Change::Unlink, Some(path)) = (change, self.names.paths.get(&file)) {
            self.names.remove_name(file, &path.clone(), time);
        }
        self.add_flow(
            actor,
            Edge::new(actor.process, file, by_name::op_of(change), Span::instant(time)),
        );
    }
}
