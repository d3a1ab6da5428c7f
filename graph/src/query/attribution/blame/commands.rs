//! The candidates that blame an action on a user's command, or on whatever started its process.

use super::{Blame, Case};
use crate::baseline::DAEMON_AGE_NS;
use crate::query::answer::{CauseKind, Confidence, LinkRule};
use crate::query::attribution::evidence::{SECOND_NS, elapsed_ns, process_node};
use crate::query::attribution::explanation::{Action, Claim, Explanation, Link, Root};
use crate::query::attribution::habits::Novelty;
use crate::query::attribution::lineage::Origin;
use crate::query::attribution::onset::{Moment, Onset};
use crate::query::attribution::work::Seed;
use crate::{Edge, Kind, NodeId, ObjectId, Result, Time, linux};

impl Blame<'_> {
    /// Returns the explanations of why a process was started at all.
    fn start_of(&self, process: ObjectId) -> Result<Vec<(Explanation, f32)>> {
        let Some(birth) =
            self.toolkit.evidence.birth(process)?.filter(|birth| !birth.is_unverified)
        else {
            return Ok(Vec::new());
        };
        // By its first output, the process has loaded its code.
        let startup = self.toolkit.evidence.future(process, Time::MIN)?;
        let is_shell = self.toolkit.evidence.runs(process, |program| {
            linux::is_shell(program) && linux::runs_standard_input(program)
        })?;
        let is_loading = |edge: &&Edge| {
            edge.effect == process && matches!(edge.cause.kind(), Kind::File | Kind::Process)
        };
        let loaded = startup.iter().take_while(is_loading).last().filter(|_| !is_shell);
        let time = loaded.map_or(birth.span.end, |edge| edge.span.start.max(birth.span.end));
        let moment = Moment { process, thread: 0, time };
        match self.toolkit.onsets.at(moment)? {
            Onset::Start => self.upstream(Action::at(moment), false),
            _ => Ok(Vec::new()),
        }
    }

    pub(super) fn by_command(&self, case: &Case) -> Result<Vec<Explanation>> {
        let lineage = &case.lineage;
        let shell = lineage.top().end.process;
        let starts = self.start_of(shell)?;
        let inherited =
            starts.iter().filter(|(start, _)| start.is_unusual()).map(|(start, share)| {
                start
                    .continued(lineage.path(), 0.75, *share)
                    .with_claims([Claim::Whole(Seed::Process(shell))])
            });
        let inherited: Vec<_> = inherited.collect();
        if starts.first().is_some_and(|(start, _)| start.is_unusual()) {
            return Ok(inherited);
        }
        let group = self.command_groups.of(shell, lineage.start)?;
        let (suspicion, reason) = match (group.is_hostile, group.times.len()) {
            (true, _) => (
                0.7,
                "The commands given to it went after secrets, and sent data or left a way back in.",
            ),
            (false, 1) => {
                (0.2, "A user gave this command, in a session that shows no sign of an intruder.")
            }
            (false, _) => (
                0.2,
                "A user gave it related commands, in a session that shows no sign of an intruder.",
            ),
        };
        let time = group.times[0];
        let node = if group.times.len() == 1 { lineage.head() } else { process_node(shell) };
        let key = NodeId { object: shell, version_start: time };
        let root = Root {
            kind: CauseKind::Command,
            node,
            key,
            time,
            suspicion,
            reason,
            is_stranger: false,
            has_guessed: false,
        };
        let claims =
            group.times.iter().map(|&time| Claim::Whole(Seed::Command { shell, time })).collect();
        Ok([Explanation::new(root, lineage.path(), claims, 0.72)]
            .into_iter()
            .chain(inherited)
            .collect())
    }

    pub(super) fn by_launch(&self, case: &Case) -> Result<Explanation> {
        let lineage = &case.lineage;
        let top = lineage.top().end.process;
        let is_launched =
            self.toolkit.evidence.birth(top)?.is_some_and(|birth| !birth.is_unverified);
        let is_new = is_launched && self.has_new_action(case);
        let root = Root {
            kind: CauseKind::Process,
            node: lineage.head(),
            key: lineage.activity(),
            time: lineage.start,
            suspicion: if is_new { 0.2 } else { 0.0 },
            reason: "No request, login or changed file is known to have set it off.",
            is_stranger: false,
            has_guessed: false,
        };
        // A long-lived top process, such as an init script, has started much that is no part of this work.
        let ended = self.toolkit.evidence.object(top)?.ended().map_or(Time::MAX, |end| end.time);
        let is_supervisor = elapsed_ns(lineage.start, ended) > DAEMON_AGE_NS;
        let claimed = if is_supervisor { case.action.moment.process } else { top };
        Ok(Explanation::new(root, lineage.path(), vec![Claim::Whole(Seed::Process(claimed))], 0.5))
    }

    /// Blames the work of a daemon that had never run before on whatever started it, such as an implant's
    /// on its planter.
    pub(super) fn by_daemon_start(
        &self,
        case: &Case,
        candidates: &mut Vec<Explanation>,
    ) -> Result<()> {
        let lineage = &case.lineage;
        let daemon = lineage.top().end.process;
        let is_server = matches!(lineage.origin, Origin::Remote { .. });
        let has_run_before = self.toolkit.habits.has_run_before(daemon)?;
        let started = self.toolkit.evidence.object(daemon)?.started().unwrap_or(Time::MIN);
        let is_recent = elapsed_ns(started, lineage.start) < 60 * SECOND_NS;
        if has_run_before && (is_server || !is_recent) {
            return Ok(());
        }
        let is_habit = case
            .habits
            .iter()
            .all(|(_, habit)| habit.novelty_since(lineage.start) == Novelty::Usual);
        for (start, share) in self.start_of(daemon)? {
            let is_foreground = !is_server && !start.is_routine() && (is_recent || !is_habit);
            if !start.is_unusual() && !is_foreground {
                continue;
            }
            let mut explanation =
                start.continued(lineage.path(), if is_server { 0.95 } else { 0.8 }, share);
            if is_server {
                let link = Link {
                    rule: LinkRule::NewCode,
                    cause: process_node(daemon),
                    effect: lineage.activity(),
                    time: lineage.start,
                    confidence: Confidence::Medium,
                    reason: "The server that took this request was itself started by the incident.",
                    is_internal: false,
                };
                let claims = self.requester_claims(lineage)?;
                explanation = explanation.with_claims(claims).with_link(link);
            }
            candidates.push(explanation);
        }
        Ok(())
    }
}
