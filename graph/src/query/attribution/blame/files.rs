//! The candidates that blame an action on a changed input: by control if the input was code or
//! configuration, and else by its data.

use foldhash::HashSet;

use super::charges::{Charge, POISON_FACTOR, Suspect};
use super::{Blame, Case};
use crate::query::answer::{CauseKind, Confidence, LinkRule};
use crate::query::attribution::changed_input::{ChangedInput, InputRole};
use crate::query::attribution::evidence::{SECOND_NS, process_node};
use crate::query::attribution::explanation::{Action, Claim, Explanation, Link, SUSPICIOUS};
use crate::query::attribution::habits::{Habit, Novelty};
use crate::query::attribution::lineage::{Origin, Segment};
use crate::query::attribution::onset::Moment;
use crate::query::attribution::toolkit::Toolkit;
use crate::query::attribution::work::Seed;
use crate::{Direction, Kind, Op, Result, Time, linux};

/// The clients of a planted file are its planter's accomplices only if they are this few.
const MAX_ACCOMPLICES: usize = 12;

impl Blame<'_> {
    pub(super) fn by_inputs(&self, case: &Case) -> Result<Vec<Explanation>> {
        let mut candidates = Vec::new();
        let mut seen = HashSet::default();
        for (index, segment) in case.lineage.segments.iter().enumerate() {
            let inputs = self.toolkit.changed_inputs(segment)?;
            for input in inputs.iter() {
                if !self.can_reach(case, index, input)? || !seen.insert(input.node) {
                    continue;
                }
                for &write in &input.writes {
                    let changes = inputs.iter().map(|other| other.writes[0].span.start);
                    let later =
                        changes.filter(|&time| write.span.end < time && time < case.lineage.start);
                    let suspect =
                        Suspect { segment: index, input, write, staleness: later.count() as i32 };
                    self.weigh(case, &suspect, &mut candidates)?;
                }
            }
        }
        if candidates.is_empty() && matches!(case.lineage.origin, Origin::Wake) {
            self.by_first_occurrence(case, &mut candidates)?;
        }
        Ok(candidates)
    }

    /// Whether an input of the segment at `index` can have a say in the programs that run below it.
    fn can_reach(&self, case: &Case, index: usize, input: &ChangedInput) -> Result<bool> {
        for below in (1..=index).rev() {
            if let Some(exit) = case.lineage.exit(below).filter(|exit| exit.op == Op::Exec) {
                return self.toolkit.can_control(input, exit.effect);
            }
        }
        let acting = case.action.edge.filter(|edge| edge.op == Op::Exec).map(|exec| exec.effect);
        self.toolkit.can_control(input, acting.unwrap_or(case.action.moment.process))
    }

    /// Returns the topmost action at or below the suspect's segment that has this novelty since its write.
    fn action_with<'c>(
        &self,
        case: &'c Case,
        suspect: &Suspect<'_>,
        novelty: Novelty,
    ) -> Result<Option<&'c Habit>> {
        for (index, habit) in case.habits.iter().rev() {
            if *index <= suspect.segment
                && habit.novelty_since(suspect.write.span.start) == novelty
                && (Some(habit.edge) == case.action.edge
                    || !self.toolkit.is_incidental(&habit.edge)?)
            {
                return Ok(Some(habit));
            }
        }
        Ok(None)
    }

    fn weigh(
        &self,
        case: &Case,
        suspect: &Suspect<'_>,
        candidates: &mut Vec<Explanation>,
    ) -> Result<()> {
        let Suspect { input, write, .. } = *suspect;
        let deviation = self.action_with(case, suspect, Novelty::New)?;
        // Every program loads a preloaded library, so it explains only what a job or a daemon had never done.
        let is_asked_for = matches!(case.lineage.origin, Origin::Remote { .. } | Origin::Command);
        if (deviation.is_none() || is_asked_for) && self.toolkit.is_loaded_by_all(input, &write)? {
            return Ok(());
        }
        if self.is_other_clients_code(case, suspect)? {
            return Ok(());
        }
        let is_new_code = input.role == InputRole::Code
            && (self.action_with(case, suspect, Novelty::Unprecedented)?.is_some()
                || (self.is_main_code(input)?
                    && !self.toolkit.habits.has_run_before(input.read.effect)?));
        let shape =
            |process| Ok(self.toolkit.habits.signature(process)?.map(|signature| signature.shape));
        let reader_shape: Result<_> = shape(input.read.effect);
        // A program may rewrite its own configuration when a client tells it to.
        let is_cache = match input.role {
            InputRole::Code => linux::is_bookkeeping(&input.path),
            InputRole::Configuration => !linux::is_configuration(&input.path),
            InputRole::Data => true,
        };
        let is_own_state = is_cache && shape(write.cause)? == reader_shape?;
        let is_plain = !input.is_shared && !is_own_state;

        if is_plain && (deviation.is_some() || is_new_code) {
            for (upstream, share) in self.upstream(Action::of_output(&write), true)? {
                let charge = self.charge_for_effect(case, suspect, deviation, &upstream)?;
                candidates.push(self.link(case, suspect, &upstream, share, &charge, deviation)?);
            }
        } else if is_plain
            && input.role == InputRole::Code
            && self.action_with(case, suspect, Novelty::Varied)?.is_some()
        {
            // The baseline cannot tell that the action is new, so the code's origin must speak against it.
            for (upstream, share) in self.upstream(Action::of_output(&write), true)? {
                let is_internal = self.toolkit.lineages.of(Moment::of_output(&write))?.activity()
                    == case.lineage.activity();
                if upstream.is_unusual() || is_internal {
                    let charge = self.charge_for_effect(case, suspect, None, &upstream)?;
                    candidates.push(self.link(case, suspect, &upstream, share, &charge, None)?);
                }
            }
        } else if deviation.is_some() {
            // Whoever wrote last to a database or a cache is often innocent, so the writer needs other guilt.
            let charge = Charge {
                rule: LinkRule::Data,
                weight: 0.55,
                confidence: Confidence::Low,
                reason: "Others write to it too, but this writer had done unusual things.",
            };
            for (upstream, share) in self.upstream(Action::of_output(&write), false)? {
                if upstream.is_unusual() {
                    candidates
                        .push(self.link(case, suspect, &upstream, share, &charge, deviation)?);
                }
            }
        } else if is_plain
            && !input.is_earlier
            && let Some(varied) = self.action_with(case, suspect, Novelty::Varied)?
            && varied.edge.op == Op::Exec
            && self.toolkit.evidence.runs(input.read.effect, linux::is_shell)?
            && input.node.object.kind() == Kind::File
        {
            let charge = Charge {
                rule: LinkRule::Content,
                weight: 0.6,
                confidence: Confidence::Medium,
                reason: "A script read it after it had changed, and then ran a command with new arguments.",
            };
            for (upstream, share) in self.upstream(Action::of_output(&write), false)? {
                if !upstream.is_routine() {
                    candidates.push(self.link(case, suspect, &upstream, share, &charge, None)?);
                }
            }
        } else if !input.is_shared
            && !input.is_earlier
            && (suspect.segment == 0 || input.role == InputRole::Code)
        {
            self.weigh_content(case, suspect, is_own_state, candidates)?;
        }
        Ok(())
    }

    /// Whether a worker had loaded an input for an earlier client, and has loaded other code for this one.
    fn is_other_clients_code(&self, case: &Case, suspect: &Suspect<'_>) -> Result<bool> {
        let Toolkit { evidence, lineages, .. } = self.toolkit;
        let input = suspect.input;
        if !input.is_earlier || input.role != InputRole::Code || case.lineage.address().is_none() {
            return Ok(false);
        }
        let loaded_for = lineages.of(Moment::of_input(&input.read))?.address();
        if loaded_for.is_none() || loaded_for == case.lineage.address() {
            return Ok(false);
        }
        let Segment { end, onset, .. } = case.lineage.segments[suspect.segment];
        let history = evidence.history(end.process, end.time)?;
        for read in history.iter().rev().take_while(|edge| edge.span.start >= onset.time()) {
            if read.thread == end.thread
                && read.op == Op::Read
                && read.cause.kind() == Kind::File
                && linux::is_code(&evidence.path_at(read.cause, read.span.start)?)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether an input is the executable or the script that its reader was started to run.
    pub(super) fn is_main_code(&self, input: &ChangedInput) -> Result<bool> {
        let is_script = |program: &_| linux::interprets(program, &input.path);
        Ok(input.read.op == Op::Exec || self.toolkit.evidence.runs(input.read.effect, is_script)?)
    }

    /// Weighs an input that made nothing new happen, but whose content may have gone into the output.
    fn weigh_content(
        &self,
        case: &Case,
        suspect: &Suspect<'_>,
        is_own_state: bool,
        candidates: &mut Vec<Explanation>,
    ) -> Result<()> {
        let Some(output) = case.action.edge.filter(|edge| edge.effect.kind() != Kind::Process)
        else {
            return Ok(());
        };
        // To rewrite a file is not to be influenced by its last writer.
        for time in [output.span.end, Time::MAX] {
            let output_path = self.toolkit.evidence.path_at(output.effect, time)?;
            if !output_path.is_empty() && output_path == suspect.input.path {
                return Ok(());
            }
        }
        let writer = self.toolkit.lineages.of(Moment::of_output(&suspect.write))?;
        let is_internal = writer.activity() == case.lineage.activity();
        let is_culprit = case.is_culprit && !is_own_state;
        let mut charge = Charge {
            rule: LinkRule::Content,
            weight: if is_culprit { 0.7 } else { 0.5 },
            confidence: if is_internal { Confidence::High } else { Confidence::Medium },
            reason: "It had been changed, and was an input of this output.",
        };
        let mut base_weight = charge.weight * 0.9_f32.powi(suspect.staleness);
        let is_file = suspect.input.node.object.kind() == Kind::File;
        match self.toolkit.sole_source(&output)?.filter(|_| suspect.segment == 0) {
            _ if is_culprit
                && is_file
                && suspect.segment == 0
                && self.toolkit.has_streamed_input(&output)? =>
            {
                base_weight *= 0.75;
            }
            Some(source) if source == suspect.input.node.object => {
                charge.confidence = Confidence::High;
                charge.reason =
                    "It was the one file that was read between the last output and this one.";
                base_weight = if is_culprit { 0.85 } else { charge.weight };
            }
            Some(_) => base_weight *= 0.7,
            None => {}
        }
        let has_replaced = !is_internal && self.has_replaced_another(suspect)?;
        for (upstream, share) in self.upstream(Action::of_output(&suspect.write), is_culprit)? {
            let is_poison = has_replaced && upstream.root.suspicion >= SUSPICIOUS;
            charge.weight = if is_poison { base_weight * POISON_FACTOR } else { base_weight };
            let is_telling =
                if is_own_state { upstream.is_unusual() } else { !upstream.is_routine() };
            if is_telling
                && (upstream.root.kind != CauseKind::Download
                    || is_culprit
                    || upstream.is_unusual())
            {
                candidates.push(self.link(case, suspect, &upstream, share, &charge, None)?);
            }
        }
        Ok(())
    }

    /// Whether the client of the request used the file on purpose. Most clients of a backdoored page do not.
    fn is_accomplice(&self, suspect: &Suspect<'_>, deviation: Option<&Habit>) -> Result<bool> {
        let Suspect { input, write, .. } = *suspect;
        if input.role == InputRole::Code && self.was_created_by(input, &write)? {
            let mut clients = HashSet::default();
            for read in self.toolkit.evidence.first_edges(
                input.node,
                Direction::Forward,
                write.span.start,
                64,
            )? {
                if read.effect.kind() == Kind::Process {
                    clients.extend(self.toolkit.lineages.of(Moment::of_input(&read))?.address());
                }
            }
            return Ok(clients.len() <= MAX_ACCOMPLICES);
        }
        let Some(habit) = deviation.filter(|_| input.role == InputRole::Code) else {
            return Ok(false);
        };
        let until = Time(habit.first_time().0.saturating_sub(SECOND_NS));
        Ok(!self.requesters.is_widespread(habit)?
            && self.toolkit.loads_between(input, &write, until)? > 1)
    }

    /// Continues an explanation of the suspect's write down to the action.
    fn link(
        &self,
        case: &Case,
        suspect: &Suspect<'_>,
        upstream: &Explanation,
        share: f32,
        charge: &Charge,
        deviation: Option<&Habit>,
    ) -> Result<Explanation> {
        let Suspect { input, write, segment, .. } = *suspect;
        let lineage = &case.lineage;
        // Among equals, the input nearest to the action and the latest write come first.
        let recency = input.writes.iter().position(|other| *other == write).unwrap_or(0);
        let share = if input.is_superseded { share / 2.0 } else { share };
        let weight = charge.weight * 0.995_f32.powi(segment as i32) * 0.98_f32.powi(recency as i32);
        let path = [write, input.read].into_iter().chain(lineage.path_from(segment));
        let is_internal =
            self.toolkit.lineages.of(Moment::of_output(&write))?.activity() == lineage.activity();
        // A copy of what another activity had left, as in a checkout, is not the activity's own work.
        let is_copy = upstream.links.last().is_some_and(|link| {
            link.rule == LinkRule::Content
                && !link.is_internal
                && link.confidence == Confidence::High
        });
        let is_internal = is_internal && !is_copy;
        let mut explanation = upstream.continued(path, weight, share).with_link(Link {
            rule: charge.rule,
            cause: input.node,
            effect: process_node(input.read.effect),
            time: input.read.span.start,
            confidence: charge.confidence,
            reason: charge.reason,
            is_internal,
        });
        // A file that an activity wrote for itself only passes on the cause of that write.
        if is_internal {
            explanation.score = upstream.score;
        }

        let is_login =
            self.toolkit.evidence.runs(lineage.top().end.process, linux::is_authenticator)?;
        if !is_internal {
            explanation.blames_requester = lineage.address().is_some()
                && !is_login
                && !input.is_earlier
                && upstream.root.suspicion >= SUSPICIOUS
                && self.is_accomplice(suspect, deviation)?;
        }
        if explanation.blames_requester && !is_internal {
            explanation.path.extend(lineage.path());
            return Ok(explanation.with_claims(self.requester_claims(lineage)?));
        }
        let reader = lineage.segments[segment].end;
        let claim = match charge.rule {
            LinkRule::NewCode if self.is_main_code(input)? => {
                Claim::Whole(Seed::Process(reader.process))
            }
            _ => {
                let time = input.read.span.start.max(lineage.segments[segment].onset.time());
                Claim::Deviation { from: Moment { time, ..reader }, since: write.span.start }
            }
        };
        Ok(explanation.with_claims([claim]))
    }

    /// Lets a repeated action of a scheduled job inherit the cause of its first occurrence.
    fn by_first_occurrence(&self, case: &Case, candidates: &mut Vec<Explanation>) -> Result<()> {
        for (index, habit) in case.habits.iter().rev() {
            let Some(&(time, sample)) =
                habit.samples().first().filter(|(time, _)| *time < case.lineage.start)
            else {
                continue;
            };
            if habit.novelty_since(time) != Novelty::New {
                continue;
            }
            let Some(first) = self.toolkit.evidence.action_at(sample.actor, sample.target, time)?
            else {
                continue;
            };
            for (upstream, share) in self.upstream(Action::of_output(&first), false)? {
                if upstream.links.last().is_some_and(|link| link.rule == LinkRule::Control) {
                    let path = [first].into_iter().chain(case.lineage.path());
                    let from =
                        Moment { time: habit.edge.span.start, ..case.lineage.segments[*index].end };
                    let link = Link {
                        rule: LinkRule::Repeat,
                        cause: process_node(first.cause),
                        effect: process_node(habit.edge.cause),
                        time: habit.edge.span.start,
                        confidence: Confidence::Medium,
                        reason: "It repeats what an earlier run was the first to do.",
                        is_internal: false,
                    };
                    let repeated = upstream.continued(path, 0.8, share).with_link(link);
                    candidates.push(repeated.with_claims([Claim::Deviation { from, since: time }]));
                }
            }
        }
        Ok(())
    }
}
