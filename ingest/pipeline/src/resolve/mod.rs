//! Turns ordered events into edges and facts.

mod by_name;
mod contexts;
mod flows;
mod hints;
mod images;
mod mappings;
mod names;
mod notices;
mod objects;
mod origin;
mod processes;
mod state;
#[cfg(test)]
mod tests;
mod timeline;
mod units;

use std::collections::BTreeSet;
use std::sync::Arc;

use backtrail_event::{BootNs, ByName, Change, Ends, Event, Kind as KeyKind, What};
use backtrail_graph::{
    Batch, BlindSpot, BlindSpotCode, Description, Detail, Edge, Notice, ObjectId, Op, Result, Span,
    Time,
};

use self::mappings::Mapped;
pub(crate) use self::names::NameLookup;
use self::names::Names;
pub use self::notices::sequence;
pub(crate) use self::origin::Origin;
use self::processes::Processes;
use self::state::UnclaimedArguments;
use self::units::Actor;
use crate::Redaction;

const STALE_NAMES: &str =
    "folders were renamed too often to follow, so files in them may be known only by older paths";
const UNKNOWN_RECORDS: &str = "the log has records from a later release, which this one skipped; \
    any flows in them are missing";
const OTHER_ROOTS: &str = "what was done to a file in another mount namespace is found by its path \
    there, and a path on the host may lead to another file or an older one";

pub(crate) struct Resolver {
    names: Names,
    processes: Processes,
    redaction: Redaction,
    arguments: UnclaimedArguments,
    /// Of the recording, and of the event in hand.
    start: Time,
    instant: Time,
    /// Those of this instant, to which an exec may still add a script or a context.
    new_images: Vec<ObjectId>,
    new_contexts: Vec<ObjectId>,
    new_exes: Vec<images::NewExe>,
    /// Those of this instant that an undo takes back.
    submitted: Vec<(Actor, Box<ByName>)>,
    pending: flows::Pending,
    pub notices: Arc<Vec<Notice>>,
    /// The blind spots that the recorder has told of.
    found_spots: BTreeSet<String>,
    has_unknown_records: bool,
    /// If they are to be joined: the files that were there when they were first found.
    older_files: Option<Vec<(ObjectId, Vec<u8>, Time)>>,
}

impl Resolver {
    pub fn new(
        origin: Origin,
        lookup: Box<dyn NameLookup>,
        start: Time,
        redaction: Redaction,
    ) -> Self {
        Self {
            names: Names::new(origin, lookup),
            processes: Processes::default(),
            redaction,
            arguments: UnclaimedArguments::default(),
            start,
            instant: Time::MIN,
            new_images: Vec::new(),
            new_contexts: Vec::new(),
            new_exes: Vec::new(),
            submitted: Vec::new(),
            pending: flows::Pending::default(),
            notices: Arc::default(),
            found_spots: BTreeSet::new(),
            has_unknown_records: false,
            older_files: None,
        }
    }

    /// The blind spots that the log's header could not foresee.
    pub fn blind_spots(&self) -> impl Iterator<Item = BlindSpot> {
        let own = [
            (self.names.has_stale_names, BlindSpotCode::StaleNames, STALE_NAMES),
            (self.names.has_other_roots, BlindSpotCode::OtherMountNamespace, OTHER_ROOTS),
            (self.has_unknown_records, BlindSpotCode::UnknownRecords, UNKNOWN_RECORDS),
        ];
        let own = own.into_iter().filter(|(applies, ..)| *applies);
        let told =
            self.found_spots.iter().map(|it| BlindSpot::new(BlindSpotCode::RecorderLimit, it));
        own.map(|(_, code, reason)| BlindSpot::new(code, reason)).chain(told)
    }

    pub fn batch(&mut self) -> &mut Batch {
        &mut self.names.out
    }

    pub fn origin(&self) -> &Origin {
        &self.names.origin
    }

    /// The time of the last event.
    pub fn instant(&self) -> Time {
        self.instant
    }

    /// Takes note of an event before its turn. What the agent finds out comes after the first record
    /// that needs it.
    pub fn preview(&mut self, event: &Event) {
        match &event.what {
            What::User { uid, name } => drop(self.processes.user_names.insert(*uid, name.clone())),
            What::Arguments { key, argv, is_cut } => self.arguments.insert(*key, argv, *is_cut),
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
        if matches!(event.what, What::File { .. } | What::ByName(_) | What::Act(_) | What::Hint(_))
        {
            self.view_as(process);
        }
        let Names { origin, out, .. } = &mut self.names;
        let unit = event.unit.map(|unit| self.processes.unit(process, unit, time, origin, out));
        let actor = Actor { process, unit };
        let (now, until) = (Span::instant(time), |end: BootNs| origin.span(event.time, end));
        match event.what {
            What::Image(image) => self.image(process, event.producer, *image),
            What::Context(context) => self.set_context(process, context.into()),
            What::Fork { child, entered, owner } => {
                let (child, call) = (origin.object(child), origin.span(entered, event.time));
                self.processes.fork(process, (child, owner), call, origin, out);
                self.flow(actor, Edge::new(process, child, Op::Fork, now));
            }
            What::Exec { previous, script } => {
                let previous = previous.map(|key| origin.object(key));
                self.exec(process, previous, script);
            }
            What::Exit { status } => self.end(process, Some(status)),
            What::Older { started, parent } => {
                let (started, parent) =
                    (origin.time(started), parent.map(|key| origin.object(key)));
                self.older(process, started, parent);
            }
            What::HadOpen { key, descriptor } => self.had_open(process, key, descriptor),
            What::Outsider { key, owner, exe } => self.outsider(key, owner, &exe),
            What::Arguments { key, .. } => drop(self.arguments.remove(key)),
            What::Act(deed) => self.act(actor, *deed),
            What::Flood { is_paused } => self.flood(process, is_paused),
            What::Anomaly(found) => self.anomaly(process, &found),
            What::BlindSpot(text) => self.add_blind_spot(&text),
            What::Unknown(_) => self.has_unknown_records = true,
            What::Hint(hint) => self.hint(process, *hint),
            What::Mark { mark, value } => {
                let memory = &mut self.processes.get(process).memory;
                if let Some(input) = memory.mark(actor, mark, value, time, origin, out) {
                    out.edge(input);
                    self.pass_to_mappings(actor, now);
                }
            }

            What::File { key, inode, path } => self.file(key, inode, &path),
            What::Tcp { key, ends } => {
                let Ends { local, remote } = *ends;
                self.describe(key, Description::Tcp { local, remote });
            }
            What::Unix { key, name } => drop(self.describe(key, Description::Unix { name })),
            What::Udp { key, is_sent, is_connected, ends, network } => {
                let ports = objects::ports(is_sent, is_connected, &ends, network);
                self.datagrams(key, is_sent, &ends, ports)
            }
            What::Channel { key, number } => self.channel(key, number),
            What::CopyUp { key, lower, inode } => self.copy_up(key, lower, inode),
            What::Birth { key } => out.fact(origin.object(key), time, Detail::Emptied),
            What::Digest { key, stamp, sha256 } => {
                out.fact(origin.object(key), time, Detail::Hashed { stamp, sha256 })
            }

            What::Change { key, change, is_emptied } => {
                let file = origin.object(key);
                if let Some(older) = self.older_files.as_mut().filter(|_| is_emptied) {
                    older.pop_if(|last| (last.0, last.2) == (file, time));
                }
                self.change(actor, file, change, is_emptied);
            }
            What::ByName(record) if record.is_submitted => self.submitted.push((actor, record)),
            What::ByName(record) => {
                let span = until(record.returned);
                by_name::Call { names: &mut self.names, actor, span, record: &record }.apply()?;
            }
            What::Undo { key } if key == event.producer => {
                let undone = self.submitted.iter().position(|(by, _)| by.process == process);
                undone.into_iter().for_each(|index| drop(self.submitted.remove(index)));
            }

            // A mapping outlasts the unit that made it, so it belongs to the process.
            What::Map { key, returned, range, can_write } => {
                let carries_units = can_write && key.kind() != Some(KeyKind::Memory);
                let (mapped, call) = (
                    Mapped { file: origin.object(key), can_write, carries_units },
                    until(returned),
                );
                self.processes.map(process, mapped, range, call, out);
                self.pass_to_mappings(actor, call);
            }
            What::Unmap { returned, range } => {
                self.processes.get(process).mappings.unmap(range, until(returned), out);
            }
            What::Remap { returned, old, new } => {
                self.processes.get(process).mappings.remap(old, new, until(returned), out);
            }
            ref other => self.transfer(actor, other),
        }
        Ok(())
    }

    /// Adds to the batch all that waits, with no end to the flows that are going on.
    pub fn publish(&mut self) -> Result<()> {
        self.publish_flows()?;
        self.names.publish()
    }

    /// Adds only those flows, so that each is in the slice in which it began.
    pub fn publish_flows(&mut self) -> Result<()> {
        self.close_instant()?;
        self.publish_copies();
        self.processes.publish(&mut self.names.out);
        self.publish_older_files()
    }

    /// Keeps every table within its bound. The batch must be written next.
    pub fn trim(&mut self) -> Result<()> {
        self.trim_copies();
        self.processes.trim(&mut self.names.out);
        self.names.trim()
    }

    /// Whatever is still going on lasts until `end`.
    pub fn finish(&mut self, end: Time) -> Result<()> {
        self.close_instant()?;
        self.close_copies(None, end);
        self.processes.finish(end, &mut self.names.out);
        self.publish_older_files()?;
        self.names.publish()
    }

    /// Takes the next paths as this process's.
    fn view_as(&mut self, id: ObjectId) {
        self.names.container.clear();
        self.names
            .container
            .extend(self.processes.find(id).iter().flat_map(|process| &process.container));
    }

    fn close_instant(&mut self) -> Result<()> {
        self.commit_writes();
        self.name_exes();
        let Names { origin, out, .. } = &mut self.names;
        for process in self.new_images.drain(..) {
            self.processes.describe(process, self.instant, origin, out);
        }
        for process in self.new_contexts.drain(..) {
            self.processes.describe_context(process, self.instant, out);
        }
        for (actor, record) in std::mem::take(&mut self.submitted) {
            self.view_as(actor.process);
            let span = Span::instant(self.instant);
            by_name::Call { names: &mut self.names, actor, span, record: &record }.apply()?;
        }
        Ok(())
    }

    /// A file that is deleted by key was held in the kernel, and has had only one name.
    fn change(&mut self, actor: Actor, file: ObjectId, change: Change, is_emptied: bool) {
        let time = self.instant;
        if is_emptied {
            self.names.fact(file, time, Detail::Emptied);
        }
        if let (Change::Unlink, Some(path)) = (change, self.names.paths.get(&file)) {
            self.names.take_away(file, &path.clone(), time);
        }
        self.flow(
            actor,
            Edge::new(actor.process, file, by_name::op_of(change), Span::instant(time)),
        );
    }
}
