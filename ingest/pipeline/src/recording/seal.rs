//! What an upload's seal means for its source.

use std::sync::Arc;

use backtrail_event::seal::Verdict;
use backtrail_graph::{
    Gap, GapCode, Graph, Notice, NoticeKind, SealState, Source, SourceOrigin, Time,
};
use serde::{Deserialize, Serialize};

const UNVERIFIABLE_REASON: &str = "the log cannot be verified, because the server lacks its start or its \
    key, so records may be missing or changed";
const FAILED_REASON: &str = "the log fails its seal, so its records may have been changed";
const ENDED_REASON: &str = "the host's agent ended this recording";

/// The server lacks the start of a sealed log, or the key that it is sealed to.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Unverifiable {
    /// The store, its key or the agent's enrolment is new.
    Expected,
    /// Only the agent says that something was lost, and an intruder would say the same.
    Unexplained,
}

#[derive(Clone, Copy)]
pub(super) enum SealCheck {
    None,
    Running,
    /// The time is the last that other sources have verified of the same session.
    Impossible(Unverifiable, Time),
}

/// Returns how far the server has verified the source's session, or else the session's start.
pub(super) fn session_verified_until(graph: &Graph, source: &Source) -> Time {
    let fingerprint = source.seal.as_ref().map(|seal| &seal.fingerprint);
    let parts = graph.sources_where(|other| {
        other.host() == source.host()
            && other.seal.as_ref().map(|seal| &seal.fingerprint) == fingerprint
    });
    let verified = parts.iter().filter_map(|part| part.seal.as_ref()?.verified_until);
    verified.max().unwrap_or(source.span.start)
}

/// The seal stays unchecked, and all of the session from `since` on is a gap.
pub(super) fn add_unverifiable(source: &mut Source, cause: Unverifiable, since: Time) {
    // The scanner takes the missing start for damage, though the store may have most of it.
    let start = source.span.start;
    source.gaps.retain(|gap| gap.code != GapCode::LogDamaged || gap.start != start);
    source.gaps.push(Gap::open_ended(GapCode::SealUnverifiable, since, UNVERIFIABLE_REASON));
    if cause == Unverifiable::Unexplained {
        let text = format!(
            "The log of {} cannot be verified: unless the server's disk was rolled back, its start or its header was changed on the host",
            source.host()
        );
        let notice =
            Notice { kind: NoticeKind::SealBreach, time: start, text, pid: None, exe: None };
        Arc::make_mut(&mut source.notices).push(notice);
    }
}

/// Notes when a server first had this seal from an agent. What was found before a restart stands.
pub(super) fn pin(template: &mut Source, stored: Option<&Source>) {
    if let Some(earlier) = stored.and_then(|stored| stored.seal.clone()) {
        template.seal = Some(earlier);
    }
    if let Some(seal) = &mut template.seal {
        seal.pinned_at.get_or_insert_with(Time::now);
    }
}

/// `time` is the last that the verdict trusts.
pub(super) fn add_verdict(source: &mut Source, verdict: &Verdict, time: Time) {
    let Some(seal) = &mut source.seal else { return };
    (seal.state, seal.verified_until) = (SealState::Verified, Some(time));
    if let Some(breach) = &verdict.breach {
        seal.state = SealState::Failed;
        let text = format!("The log of {} fails its seal: {breach}", source.id.host);
        source.gaps.push(Gap::open_ended(GapCode::SealFailed, time, FAILED_REASON));
        Arc::make_mut(&mut source.notices).push(Notice {
            kind: NoticeKind::SealBreach,
            time,
            text,
            pid: None,
            exe: None,
        });
    }
}

/// For a log whose chains the server has lost. What was found before then stands.
pub(super) fn add_lost_verdict(source: &mut Source) {
    let Some(seal) = &mut source.seal else { return };
    let time = seal.verified_until.unwrap_or(source.span.start);
    if seal.state == SealState::Failed {
        return source.gaps.push(Gap::open_ended(GapCode::SealFailed, time, FAILED_REASON));
    }
    seal.state = SealState::Unchecked;
    let text =
        format!("The log of {} can no longer be verified; restart its agent", source.id.host);
    let notice = Notice { kind: NoticeKind::SealBreach, time, text, pid: None, exe: None };
    Arc::make_mut(&mut source.notices).push(notice);
}

/// Root on the host can end a session in any way, and begin another. So every end is a gap, from the last
/// time that is proved.
pub(super) fn add_end_gap(source: &mut Source) {
    let proved =
        source.seal.as_ref().and_then(|seal| seal.verified_until).unwrap_or(source.span.end);
    match source.gaps.iter_mut().rfind(|gap| gap.end.is_none()) {
        Some(gap) => gap.start = gap.start.min(proved),
        None => {
            source.gaps.push(Gap::open_ended(GapCode::AgentEndedRecording, proved, ENDED_REASON))
        }
    }
}

/// The notice for an unsealed recording of a host whose agent's latest recording had a seal.
pub(super) fn downgrade_notice(graph: &Graph, source: &Source) -> Option<Notice> {
    let others = graph.sources_where(|other| {
        other.host() == source.host()
            && other.id.origin == SourceOrigin::Agent
            && other.key != source.key
    });
    others.iter().max_by_key(|other| other.span.start)?.seal.as_ref()?.pinned_at?;
    let text =
        format!("{} has begun a recording without a seal, though it had one before", source.host());
    Some(Notice {
        kind: NoticeKind::SealBreach,
        time: source.span.start,
        text,
        pid: None,
        exe: None,
    })
}
