//! What an upload's seal means for its source.

use std::sync::Arc;

use backtrail_event::seal::Verdict;
use backtrail_graph::{
    Gap, GapCode, Graph, Notice, NoticeKind, SealState, Source, SourceOrigin, Time,
};

const FAILED: &str = "the log fails its seal, so its records may have been changed";
const ENDED: &str = "the host's agent ended this recording";

/// Notes when a server first had this seal from an agent. What was found before a restart stands.
pub(super) fn pin(template: &mut Source, stored: Option<&Source>) {
    if let Some(earlier) = stored.and_then(|stored| stored.seal.clone()) {
        template.seal = Some(earlier);
    }
    if let Some(seal) = &mut template.seal {
        seal.pinned.get_or_insert_with(Time::now);
    }
}

/// `time` is the last that the verdict trusts.
pub(super) fn add_verdict(source: &mut Source, verdict: &Verdict, time: Time) {
    let Some(seal) = &mut source.seal else { return };
    (seal.state, seal.verified_until) = (SealState::Verified, Some(time));
    if let Some(breach) = &verdict.breach {
        seal.state = SealState::Failed;
        let text = format!("The log of {} fails its seal: {breach}", source.id.host);
        source.gaps.push(Gap::open(GapCode::SealFailed, time, FAILED));
        Arc::make_mut(&mut source.notices).push(Notice {
            kind: NoticeKind::Breach,
            time,
            text,
            pid: None,
            exe: None,
        });
    }
}

/// For a log whose chains the server has lost. What was found before then stands.
pub(super) fn add_no_verdict(source: &mut Source) {
    let Some(seal) = &mut source.seal else { return };
    let time = seal.verified_until.unwrap_or(source.span.start);
    if seal.state == SealState::Failed {
        return source.gaps.push(Gap::open(GapCode::SealFailed, time, FAILED));
    }
    seal.state = SealState::Unchecked;
    let text =
        format!("The log of {} can no longer be verified; restart its agent", source.id.host);
    let notice = Notice { kind: NoticeKind::Breach, time, text, pid: None, exe: None };
    Arc::make_mut(&mut source.notices).push(notice);
}

/// Root on the host can end a session in any way, and begin another. So every end is a gap, from the last
/// time that is proved.
pub(super) fn add_end(source: &mut Source) {
    let proved =
        source.seal.as_ref().and_then(|seal| seal.verified_until).unwrap_or(source.span.end);
    match source.gaps.iter_mut().rfind(|gap| gap.end.is_none()) {
        Some(gap) => gap.start = gap.start.min(proved),
        None => source.gaps.push(Gap::open(GapCode::AgentEndedRecording, proved, ENDED)),
    }
}

/// The notice for an unsealed recording of a host whose agent's latest recording had a seal.
pub(super) fn downgrade(graph: &Graph, source: &Source) -> Option<Notice> {
    let others = graph.sources_where(|other| {
        other.host() == source.host()
            && other.id.origin == SourceOrigin::Agent
            && other.key != source.key
    });
    others.iter().max_by_key(|other| other.span.start)?.seal.as_ref()?.pinned?;
    let text =
        format!("{} has begun a recording without a seal, though it had one before", source.host());
    Some(Notice { kind: NoticeKind::Breach, time: source.span.start, text, pid: None, exe: None })
}
