//! Records the outcome of verifying an agent's sealed log in the description of its source: the
//! seal's state, gaps for what cannot be trusted, and notices that become alerts.
//!
//! A *source* is one log as the store knows it. A *session* is one run of a recorder, which its
//! seal's *fingerprint* identifies, and can have several sources.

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

/// Why the server lacks the start of a sealed log, or the key that the log is sealed to.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Unverifiable {
    /// The store, its key or the agent's enrolment is new, which explains the loss.
    Expected,
    /// Only the agent claims that something was lost, and an intruder would claim the same.
    Unexplained,
}

/// Whether the server verifies a recording's seal.
#[derive(Clone, Copy)]
pub(super) enum SealCheck {
    /// The log is unsealed, is not an agent's, or the policy has no key.
    None,
    Running,
    /// The log cannot be verified. Other sources have verified the same session up to `since`.
    Impossible {
        cause: Unverifiable,
        since: Time,
    },
}

fn breach_notice(time: Time, text: String) -> Notice {
    Notice { kind: NoticeKind::SealBreach, time, text, pid: None, exe: None }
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

/// Describes a log that cannot be verified. Its seal stays unchecked, and the session is a gap from
/// `since` on.
pub(super) fn add_unverifiable(source: &mut Source, cause: Unverifiable, since: Time) {
    // The scanner reports the missing start as damage, though the store may have most of it.
    let start = source.span.start;
    source.gaps.retain(|gap| gap.code != GapCode::LogDamaged || gap.start != start);
    source.gaps.push(Gap::open_ended(GapCode::SealUnverifiable, since, UNVERIFIABLE_REASON));
    if cause == Unverifiable::Unexplained {
        let text = format!(
            "The log of {} cannot be verified: unless the server's disk was rolled back, its start or its header was changed on the host",
            source.host()
        );
        Arc::make_mut(&mut source.notices).push(breach_notice(start, text));
    }
}

/// Records when a server first received this seal from an agent. If the source is already stored,
/// its seal is kept, so that findings from before a restart survive.
pub(super) fn pin(template: &mut Source, stored: Option<&Source>) {
    if let Some(earlier) = stored.and_then(|stored| stored.seal.clone()) {
        template.seal = Some(earlier);
    }
    if let Some(seal) = &mut template.seal {
        seal.pinned_at.get_or_insert_with(Time::now);
    }
}

/// Describes the verifier's verdict on the log so far, which it trusts up to `trusted_until`.
pub(super) fn add_verdict(source: &mut Source, verdict: &Verdict, trusted_until: Time) {
    let Some(seal) = &mut source.seal else { return };
    seal.state = SealState::Verified;
    seal.verified_until = Some(trusted_until);
    if let Some(breach) = &verdict.breach {
        seal.state = SealState::Failed;
        let text = format!("The log of {} fails its seal: {breach}", source.id.host);
        source.gaps.push(Gap::open_ended(GapCode::SealFailed, trusted_until, FAILED_REASON));
        Arc::make_mut(&mut source.notices).push(breach_notice(trusted_until, text));
    }
}

/// Describes a log whose verifier state the server has lost. An earlier failure remains a failure.
pub(super) fn add_lost_verdict(source: &mut Source) {
    let Some(seal) = &mut source.seal else { return };
    let time = seal.verified_until.unwrap_or(source.span.start);
    if seal.state == SealState::Failed {
        source.gaps.push(Gap::open_ended(GapCode::SealFailed, time, FAILED_REASON));
        return;
    }
    seal.state = SealState::Unchecked;
    let text =
        format!("The log of {} can no longer be verified; restart its agent", source.id.host);
    Arc::make_mut(&mut source.notices).push(breach_notice(time, text));
}

/// Ends an agent's recording with a gap that begins at the last verified time. Every end is a gap,
/// because root on the host can end a session in any way and then begin another.
pub(super) fn add_end_gap(source: &mut Source) {
    let verified_until =
        source.seal.as_ref().and_then(|seal| seal.verified_until).unwrap_or(source.span.end);
    match source.gaps.iter_mut().rfind(|gap| gap.end.is_none()) {
        Some(gap) => gap.start = gap.start.min(verified_until),
        None => source.gaps.push(Gap::open_ended(
            GapCode::AgentEndedRecording,
            verified_until,
            ENDED_REASON,
        )),
    }
}

/// Returns the notice for the unsealed recording `source`, if the latest other recording from its
/// host's agent was sealed.
pub(super) fn downgrade_notice(graph: &Graph, source: &Source) -> Option<Notice> {
    let others = graph.sources_where(|other| {
        other.host() == source.host()
            && other.id.origin == SourceOrigin::Agent
            && other.key != source.key
    });
    let latest = others.iter().max_by_key(|other| other.span.start)?;
    if latest.seal.as_ref().is_none_or(|seal| seal.pinned_at.is_none()) {
        return None;
    }
    let text =
        format!("{} has begun a recording without a seal, though it had one before", source.host());
    Some(breach_notice(source.span.start, text))
}
