//! What the collector has found itself. Each goes into its process's timeline, and some become alerts.

use std::sync::Arc;

use backtrail_event::Anomaly;
use backtrail_graph::text::{basename, escape};
use backtrail_graph::{Action, Notice, NoticeKind, ObjectId, Span};
use backtrail_profile::Call;

use super::Resolver;

/// The latest are kept. A server looks twice a second.
const MAX_NOTICES: usize = 200;
/// Of one kind and one program. Of anomalies, one for each of so many processes.
const NOTICE_INTERVAL_NS: u64 = 60_000_000_000;
const MAX_ANOMALY_NOTICES_PER_INTERVAL: usize = 10;
const MAX_NAMED_FLOODERS: usize = 3;
const MAX_BLIND_SPOTS: usize = 20;
const MAX_BLIND_SPOT_BYTES: usize = 400;
const FURTHER_BLIND_SPOTS: &str =
    "the recorder has told of further blind spots, which `backtrail dump` shows";

/// Its calls in order, with a star on each that the last has never followed so.
pub fn format_call_sequence(found: &Anomaly) -> String {
    let name = |id| Call { id, is_arm: found.is_arm };
    let known = found.preceding_calls.iter().rposition(|&id| id != 0).map_or(0, |last| last + 1);
    let earlier = (0..known).rev().map(|at| {
        format!(
            "{}{} ",
            name(found.preceding_calls[at]),
            if found.unknown_distances >> at & 1 == 1 { "*" } else { "" }
        )
    });
    let doubt =
        if found.is_shared { " (or in another run of the file at that moment)" } else { "" };
    format!("{}{}{doubt}", String::from_iter(earlier), name(found.call))
}

impl Resolver {
    pub(super) fn on_flood(&mut self, process: ObjectId, is_paused: bool) {
        let what = if is_paused {
            "is paused until the recorder has room"
        } else {
            "its flows become intervals, or are dropped"
        };
        self.add_to_timeline(
            process,
            Action { event: "flood".to_owned(), detail: what.into(), error: None, object: None },
        );
        self.add_notice(NoticeKind::Flood, process, "floods the recorder");
    }

    pub(super) fn on_anomaly(&mut self, process: ObjectId, found: &Anomaly) {
        let sequence = format_call_sequence(found);
        self.add_to_timeline(
            process,
            Action {
                event: Action::ANOMALY.to_owned(),
                detail: sequence.clone().into(),
                error: None,
                object: None,
            },
        );
        self.add_notice(
            NoticeKind::Anomaly,
            process,
            &format!("departs from its profile: {sequence}"),
        );
        if found.causes_relapse {
            self.add_notice(NoticeKind::ProfileRetraining, process, "has had so many anomalies that its profile is in training again, and finds no more");
            let program = self.processes.get(process).and_then(|it| it.program.as_ref());
            let exe = program.map_or("a program".into(), |it| String::from_utf8_lossy(&it.exe));
            self.add_blind_spot(backtrail_profile::relapse_blind_spot(&exe).as_bytes());
        }
    }

    pub(super) fn add_blind_spot(&mut self, text: &[u8]) {
        let text = escape(&text[..text.len().min(MAX_BLIND_SPOT_BYTES)]);
        let has_room = self.reported_blind_spots.len() < MAX_BLIND_SPOTS
            || self.reported_blind_spots.contains(&text);
        self.reported_blind_spots.insert(if has_room {
            text
        } else {
            FURTHER_BLIND_SPOTS.to_owned()
        });
    }

    fn add_notice(&mut self, kind: NoticeKind, process: ObjectId, what: &str) {
        let (time, program) =
            (self.instant, self.processes.get(process).and_then(|it| it.program.as_ref()));
        let exe = program.map(|program| escape(&program.exe));
        let is_alike = |old: &&Notice| {
            (old.kind, &old.exe) == (kind, &exe)
                && time.0.saturating_sub(old.time.0) < NOTICE_INTERVAL_NS
        };
        let alike = Vec::from_iter(self.notices.iter().filter(is_alike).map(|old| old.pid));
        let most = if kind == NoticeKind::Anomaly { MAX_ANOMALY_NOTICES_PER_INTERVAL } else { 1 };
        if alike.len() >= most || alike.contains(&program.map(|it| it.pid)) {
            return;
        }
        let name = program.map_or("A process".to_owned(), |it| {
            format!("{} (pid {})", escape(basename(&it.exe)), it.pid)
        });
        let notices = Arc::make_mut(&mut self.notices);
        notices.drain(..notices.len().saturating_sub(MAX_NOTICES - 1));
        notices.push(Notice {
            kind,
            time,
            text: format!("{name} {what}"),
            pid: program.map(|it| it.pid),
            exe,
        });
    }

    /// The programs that were flooding at about that time.
    pub fn flooders(&self, span: Span) -> Vec<&str> {
        let is_then = |it: &&Notice| {
            it.kind == NoticeKind::Flood
                && it.time <= span.end
                && span.start.0.saturating_sub(it.time.0) < NOTICE_INTERVAL_NS
        };
        let mut names =
            Vec::from_iter(self.notices.iter().filter(is_then).filter_map(|it| it.exe.as_deref()));
        names.sort_unstable();
        names.dedup();
        names.truncate(MAX_NAMED_FLOODERS);
        names
    }
}
