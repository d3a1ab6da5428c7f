//! Tracks what a sensor's log lacks: the gaps in it, and the blind spots that its rules leave.
//!
//! A *gap* is a time for which events may be missing, and a *blind spot* is something that the log
//! could never show. A *serial* is audit's running number for an event.

use backtrail_event::{BootNs, GapCause, LogGap, LogGaps, LossCause};
use serde::{Deserialize, Serialize};

use crate::call_kinds::CallKinds;
use crate::reorder::{Discontinuity, OrderedEvent};
use crate::{Notice, Sensor, SensorEvent, Syscall};

/// The kinds of calls whose absence is reported, each with the words for it.
const REPORTED_KINDS: [(CallKinds, &str); 15] = [
    (CallKinds::EXEC, "execs"),
    (CallKinds::FORK, "forks"),
    (CallKinds::EXIT, "exits"),
    (CallKinds::OPEN, "opens"),
    (CallKinds::READ, "reads"),
    (CallKinds::WRITE, "writes"),
    (CallKinds::OTHER_TRANSFER, "pread, writev and their kind"),
    (CallKinds::COPY, "copies in the kernel (which cp and cat use)"),
    (CallKinds::MAP, "mappings"),
    (CallKinds::RENAME, "renames, links or deletions"),
    (CallKinds::PIPE, "pipes"),
    (CallKinds::CONNECT, "connects"),
    (CallKinds::ACCEPT, "accepts"),
    (CallKinds::SEND_OR_RECEIVE, "sends or receives"),
    (CallKinds::SIGNAL, "signals or ptrace"),
];

// These sentences are stored with a source, and shown in answers as its blind spots.
const AUDIT_LIMITS: &str = "audit shows only the users, files and calls that its rules name. It does not show \
    descriptors sent over sockets, what is typed into a terminal, the ends of a connection through NAT, \
    which process a pid under a container's /proc means, or which of two calls on one file in \
    the same few milliseconds took effect first. Its files are other nodes than the same files in \
    later recordings";
const OTHER_SENSOR_LIMITS: &str = "shows only the events that its policies name, and as a rule knows a \
    file only by its path";
const INFERRED_FLOWS: &str = "where reads or writes were not logged, an open, pipe or connection stands for \
    all that it allowed, and is marked as inferred. If closes were not logged either, it lasts as long \
    as its process, or without exits until a minute after that was last seen; a child inherits the last 64";
const UNKNOWN_DESCRIPTORS: &str = "some descriptors were opened before the log began or by calls that \
    it lacks, and are not joined to their files or peers";
const RULES_CHANGED: &str = "the audit rules changed while the log was written";
const UNDATED_EVENTS: &str = "some events have no time, and are placed at the start of 1970";
const FILES_FORGOTTEN: &str =
    "too many files were created to remember them all, so one may have two nodes";

/// The kinds of blind spot that an external sensor's log can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limitation {
    /// What the sensor cannot show under any rules.
    Sensor,
    CallsNotLogged,
    InferredFlows,
    UnknownDescriptors,
    RulesChanged,
    UndatedEvents,
    FilesForgotten,
}

/// What the replayed part of a log covers, and what it misses.
#[derive(Serialize, Deserialize)]
pub struct Coverage {
    sensor: Sensor,
    /// The times of the first and the last event.
    pub span: Option<(BootNs, BootNs)>,
    pub gaps: LogGaps,
    /// The kinds of calls that have appeared anywhere in the log.
    seen_kinds: CallKinds,
    /// Whether a shutdown has been logged, after which a reboot is not a gap.
    is_shutting_down: bool,
    /// The time at which the sensor stopped, until it starts again.
    stopped_since: Option<BootNs>,
    have_rules_changed: bool,
    has_undated_events: bool,
    pub(super) has_inferred_flows: bool,
    pub(super) has_unknown_descriptors: bool,
    pub(super) has_forgotten_files: bool,
}

/// Whether an audit event has lost the record of its call, or those of its paths. Its other records
/// still have its serial, so the loss does not show as a skipped serial.
fn lacks_records(event: &SensorEvent) -> bool {
    use Syscall::*;
    if event.serial.is_none() {
        return false;
    }
    let Some(call) = event.call else {
        let has_parts_of_call = !event.paths.is_empty()
            || event.arguments.is_some()
            || event.address.is_some()
            || event.detail.is_some();
        return event.actor.is_none() && has_parts_of_call;
    };
    let needs_paths =
        matches!(call.syscall, Open | Openat | Openat2 | Creat | Rename | Renameat | Link | Linkat);
    needs_paths && call.result >= Some(0) && event.paths.is_empty()
}

impl Coverage {
    pub(super) fn new(sensor: Sensor) -> Self {
        Self {
            sensor,
            span: None,
            gaps: LogGaps::default(),
            seen_kinds: CallKinds::NONE,
            is_shutting_down: false,
            stopped_since: None,
            have_rules_changed: false,
            has_undated_events: false,
            has_inferred_flows: false,
            has_unknown_descriptors: false,
            has_forgotten_files: false,
        }
    }

    /// Takes note of an event at `now`. `previous` is the time of the event before it.
    pub(super) fn observe(&mut self, ordered: &OrderedEvent, mut previous: BootNs, now: BootNs) {
        let event = &ordered.event;
        if event.notice == Some(Notice::AlreadyRunning) {
            return;
        }
        match &mut self.span {
            Some((_, last)) => *last = now,
            None => {
                self.span = Some((now, now));
                previous = now;
            }
        }
        // A change of rules before the first call is only their initial loading.
        let has_seen_calls = self.seen_kinds != CallKinds::NONE;
        self.seen_kinds |= CallKinds::of(event);
        self.has_undated_events |= event.time_ns == 0;

        let mut add_gap =
            |from, lost, cause| self.gaps.add(LogGap { from, until: Some(now), lost, cause });
        match ordered.discontinuity {
            Some(Discontinuity::MissingSerials(count)) => {
                add_gap(previous, Some(count), GapCause::EventsMissing);
            }
            Some(Discontinuity::Reboot) if self.is_shutting_down => {
                self.is_shutting_down = false;
                self.stopped_since = None;
            }
            Some(Discontinuity::Reboot) => add_gap(previous, None, GapCause::HostRebooted),
            None => {}
        }
        if lacks_records(event) {
            add_gap(previous, None, GapCause::EventIncomplete);
        }
        let uses_io_uring = event.notice == Some(Notice::IoUring)
            || event.call.is_some_and(|call| call.syscall == Syscall::IoUringEnter);
        match event.notice {
            Some(Notice::Lost(count)) => add_gap(previous, count, GapCause::SensorLostEvents),
            Some(Notice::Started) => {
                if let Some(from) = self.stopped_since.take() {
                    add_gap(from, None, GapCause::SensorStopped);
                }
            }
            Some(Notice::Stopped) if !self.is_shutting_down => self.stopped_since = Some(now),
            Some(Notice::Shutdown) => self.is_shutting_down = true,
            Some(Notice::RulesChanged) => self.have_rules_changed |= has_seen_calls,
            _ if uses_io_uring => add_gap(now, None, GapCause::Loss(LossCause::Unfollowed)),
            _ => {}
        }
    }

    /// Returns each blind spot that applies to the log, with a sentence that explains it.
    pub fn blind_spots(&self) -> Vec<(Limitation, String)> {
        let sensor = self.sensor;
        let general = match sensor {
            Sensor::Audit => AUDIT_LIMITS.to_owned(),
            _ => format!("{sensor} {OTHER_SENSOR_LIMITS}"),
        };
        let mut blind_spots = vec![(Limitation::Sensor, general)];

        let unseen = REPORTED_KINDS.iter().filter(|(kind, _)| !self.seen_kinds.contains(*kind));
        let unseen = unseen.map(|(_, name)| *name).collect::<Vec<_>>().join("; ");
        if !unseen.is_empty() {
            let reason = format!(
                "the {sensor} log has no record of these, which its rules may not see: {unseen}"
            );
            blind_spots.push((Limitation::CallsNotLogged, reason));
        }

        for (applies, limitation, reason) in [
            (self.has_inferred_flows, Limitation::InferredFlows, INFERRED_FLOWS),
            (self.has_unknown_descriptors, Limitation::UnknownDescriptors, UNKNOWN_DESCRIPTORS),
            (self.have_rules_changed, Limitation::RulesChanged, RULES_CHANGED),
            (self.has_undated_events, Limitation::UndatedEvents, UNDATED_EVENTS),
            (self.has_forgotten_files, Limitation::FilesForgotten, FILES_FORGOTTEN),
        ] {
            if applies {
                blind_spots.push((limitation, reason.to_owned()));
            }
        }
        blind_spots
    }
}
