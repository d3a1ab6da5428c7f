//! What an upload's seal means for its source.

use std::sync::Arc;

use backtrail_event::seal::{SecretKey, Verdict};
use backtrail_graph::{Gap, Notice, NoticeKind, SealState, Source};

use crate::resolve::Origin;

const FAILED: &str = "the log fails its seal, so its records may have been changed";
const ENDED: &str = "the host's agent ended this recording";

#[derive(Clone)]
pub struct Sealing {
    pub key: SecretKey,
    pub keeps_originals: bool,
}

pub(super) fn add_verdict(source: &mut Source, verdict: &Verdict, origin: &Origin) {
    let Some(seal) = &mut source.seal else { return };
    let time = origin.time(verdict.trusted_until);
    (seal.state, seal.verified_until) = (SealState::Verified, Some(time));
    if let Some(breach) = &verdict.breach {
        seal.state = SealState::Failed;
        let text = format!("The log of {} fails its seal: {breach}", source.host);
        source.gaps.push(Gap::open(time, FAILED));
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
        return source.gaps.push(Gap::open(time, FAILED));
    }
    seal.state = SealState::Unchecked;
    let text = format!("The log of {} can no longer be verified; restart its agent", source.host);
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
        None => source.gaps.push(Gap::open(proved, ENDED)),
    }
}

pub(super) fn downgrade(source: &Source) -> Notice {
    let text =
        format!("{} has begun a recording without a seal, though it had one before", source.host);
    Notice { kind: NoticeKind::Breach, time: source.span.start, text, pid: None, exe: None }
}
