//! What a log lacks: its holes, and what its rules never saw.

use backtrail_event::{BootNs, GapCause, LogGap, LogGaps, LossCause};
use serde::{Deserialize, Serialize};

use crate::kinds::Kinds;
use crate::order::{Seam, Step};
use crate::{Notice, Sensor, SensorEvent, Syscall};

const UNSEEN: [(Kinds, &str); 15] = [
    (Kinds::EXEC, "execs"),
    (Kinds::FORK, "forks"),
    (Kinds::EXIT, "exits"),
    (Kinds::OPEN, "opens"),
    (Kinds::READ, "reads"),
    (Kinds::WRITE, "writes"),
    (Kinds::OTHER_TRANSFER, "pread, writev and their kind"),
    (Kinds::COPY, "copies in the kernel (which cp and cat use)"),
    (Kinds::MAP, "mappings"),
    (Kinds::RENAME, "renames, links or deletions"),
    (Kinds::PIPE, "pipes"),
    (Kinds::CONNECT, "connects"),
    (Kinds::ACCEPT, "accepts"),
    (Kinds::MESSAGE, "sends or receives"),
    (Kinds::SIGNAL, "signals or ptrace"),
];

const AUDIT: &str = "audit shows only the users, files and calls that its rules name. It does not show \
    descriptors sent over sockets, what is typed into a terminal, the ends of a connection through NAT, \
    which process a pid under a container's /proc means, or which of two calls on one file in \
    the same few milliseconds took effect first. Its files are other nodes than the same files in \
    later recordings";
const OTHER_SENSOR: &str = "shows only the events that its policies name, and as a rule knows a \
    file only by its path";
const INFERRED: &str = "where reads or writes were not logged, an open, pipe or connection stands for \
    all that it allowed, and is marked as inferred. If closes were not logged either, it lasts as long \
    as its process, or without exits until a minute after that was last seen; a child inherits the last 64";
const UNKNOWN_DESCRIPTORS: &str = "some descriptors were opened before the log began or by calls that \
    it lacks, and are not joined to their files or peers";
const RULES_CHANGED: &str = "the audit rules changed while the log was written";
const UNDATED: &str = "some events have no time, and are placed at the start of 1970";
const FORGOTTEN: &str =
    "too many files were created to remember them all, so one may have two nodes";

/// The kinds of blind spot that an external sensor's log can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limitation {
    Sensor,
    CallsNotLogged,
    InferredFlows,
    UnknownDescriptors,
    RulesChanged,
    UndatedEvents,
    FilesForgotten,
}

#[derive(Serialize, Deserialize)]
pub struct Coverage {
    sensor: Sensor,
    /// Of the first and the last event.
    pub span: Option<(BootNs, BootNs)>,
    pub gaps: LogGaps,
    kinds: Kinds,
    is_shutting_down: bool,
    stopped: Option<BootNs>,
    have_rules_changed: bool,
    has_undated: bool,
    pub(super) has_inferred: bool,
    pub(super) has_unknown_descriptors: bool,
    pub(super) has_forgotten_files: bool,
}

/// Its other records keep its serial, so that leaves no hole.
fn is_torn(report: &SensorEvent) -> bool {
    use Syscall::*;
    report.serial.is_some()
        && match report.call {
            None => {
                report.actor.is_none()
                    && (!report.paths.is_empty()
                        || report.arguments.is_some()
                        || report.address.is_some()
                        || report.detail.is_some())
            }
            Some(call) => {
                matches!(
                    call.syscall,
                    Open | Openat | Openat2 | Creat | Rename | Renameat | Link | Linkat
                ) && call.result >= Some(0)
                    && report.paths.is_empty()
            }
        }
}

impl Coverage {
    pub(super) fn new(sensor: Sensor) -> Self {
        Self {
            sensor,
            span: None,
            gaps: LogGaps::default(),
            kinds: Kinds::default(),
            is_shutting_down: false,
            stopped: None,
            have_rules_changed: false,
            has_undated: false,
            has_inferred: false,
            has_unknown_descriptors: false,
            has_forgotten_files: false,
        }
    }

    /// `before` is the instant of the report before this one.
    pub(super) fn note(&mut self, step: &Step, before: BootNs, now: BootNs) {
        let report = &step.report;
        if report.notice == Some(Notice::AlreadyRunning) {
            return;
        }
        let (start, before) = self.span.map_or((now, now), |(start, _)| (start, before));
        self.span = Some((start, now));
        // Rules are loaded before anything is logged by them.
        let has_calls = self.kinds != Kinds::default();
        self.kinds |= Kinds::of(report);
        self.has_undated |= report.time_ns == 0;
        let mut add =
            |from, lost, cause| self.gaps.add(LogGap { from, until: Some(now), lost, cause });
        match step.seam {
            Some(Seam::Missing(count)) => add(before, Some(count), GapCause::EventsMissing),
            Some(Seam::Reboot) if std::mem::take(&mut self.is_shutting_down) => self.stopped = None,
            Some(Seam::Reboot) => add(before, None, GapCause::HostRebooted),
            None => {}
        }
        if is_torn(report) {
            add(before, None, GapCause::EventIncomplete);
        }
        let is_ring = report.call.is_some_and(|call| call.syscall == Syscall::IoUringEnter);
        match report.notice {
            Some(Notice::Lost(count)) => add(before, count, GapCause::SensorLostEvents),
            Some(Notice::Started) => {
                if let Some(from) = self.stopped.take() {
                    add(from, None, GapCause::SensorStopped);
                }
            }
            Some(Notice::Stopped) if !self.is_shutting_down => self.stopped = Some(now),
            Some(Notice::Shutdown) => self.is_shutting_down = true,
            Some(Notice::RulesChanged) => self.have_rules_changed |= has_calls,
            Some(Notice::IoUring) => add(now, None, GapCause::Loss(LossCause::Unfollowed)),
            _ if is_ring => add(now, None, GapCause::Loss(LossCause::Unfollowed)),
            _ => {}
        }
    }

    pub fn blind_spots(&self) -> Vec<(Limitation, String)> {
        let general = match self.sensor {
            Sensor::Audit => AUDIT.to_owned(),
            other => format!("{other} {OTHER_SENSOR}"),
        };
        let unseen = UNSEEN.iter().filter(|(kind, _)| !self.kinds.has(*kind));
        let unseen = Vec::from_iter(unseen.map(|(_, name)| *name)).join("; ");
        let not_logged = format!(
            "the {} log has no record of these, which its rules may not see: {unseen}",
            self.sensor
        );
        let all = [
            (true, Limitation::Sensor, general.as_str()),
            (!unseen.is_empty(), Limitation::CallsNotLogged, &not_logged),
            (self.has_inferred, Limitation::InferredFlows, INFERRED),
            (self.has_unknown_descriptors, Limitation::UnknownDescriptors, UNKNOWN_DESCRIPTORS),
            (self.have_rules_changed, Limitation::RulesChanged, RULES_CHANGED),
            (self.has_undated, Limitation::UndatedEvents, UNDATED),
            (self.has_forgotten_files, Limitation::FilesForgotten, FORGOTTEN),
        ];
        let applying = all.into_iter().filter(|(applies, ..)| *applies);
        applying.map(|(_, limitation, reason)| (limitation, reason.to_owned())).collect()
    }
}
