//! Weighs a changed input as the cause of an action. The result is a *charge*: a rule, a weight, a
//! confidence and a reason.

use super::{Blame, Case};
use crate::query::answer::{CauseKind, Confidence, LinkRule};
use crate::query::attribution::changed_input::{ChangedInput, InputRole};
use crate::query::attribution::evidence::{SECOND_NS, elapsed_ns};
use crate::query::attribution::explanation::{Explanation, SUSPICIOUS};
use crate::query::attribution::habits::{Habit, Novelty};
use crate::query::attribution::onset::{Moment, Onset};
use crate::{Direction, Edge, Kind, Op, Result, Time};

/// A file that this many requests have loaded to no effect does not cause an action by itself.
const MANY_LOADS: usize = 8;
/// Data weighs this much more if a suspect has swapped it for an input that others rely on.
pub(super) const POISON_FACTOR: f32 = 1.25;
const DAY_NS: u64 = 86_400 * SECOND_NS;

/// One write to one input of one segment, as a candidate cause.
pub(super) struct Suspect<'a> {
    pub segment: usize,
    pub input: &'a ChangedInput,
    pub write: Edge,
    /// The number of the segment's inputs that other activities have changed more recently.
    pub staleness: i32,
}

/// How a suspect is taken to have caused the action.
pub(super) struct Charge {
    pub rule: LinkRule,
    pub weight: f32,
    pub confidence: Confidence,
    pub reason: &'static str,
}

/// Words the reason for blaming an input for an action that is new since its change.
fn deviation_reason(role: InputRole, action: &Edge) -> &'static str {
    match (role == InputRole::Data, action.effect.kind()) {
        (false, Kind::Process) => {
            "It was loaded after it had changed, and no earlier run had started this command."
        }
        (false, Kind::Socket) => {
            "It was loaded after it had changed, and no earlier run had made this connection."
        }
        (false, _) => {
            "It was loaded after it had changed, and no earlier run had written such a file."
        }
        (true, Kind::Process) => {
            "It was a freshly changed input, and no earlier run had started this command."
        }
        (true, Kind::Socket) => {
            "It was a freshly changed input, and no earlier run had made this connection."
        }
        (true, _) => "It was a freshly changed input, and no earlier run had written such a file.",
    }
}

impl Blame<'_> {
    /// Whether a write changed a file that was already there, or put another in its place.
    pub(super) fn has_replaced_another(&self, suspect: &Suspect<'_>) -> Result<bool> {
        let Suspect { input, write, .. } = *suspect;
        if !self.was_created_by(input, &write)? {
            return Ok(true);
        }
        let evidence = self.toolkit.evidence;
        let changes =
            evidence.edges_during(write.cause, write.span.widened(SECOND_NS / 100), 64)?;
        for other in changes
            .iter()
            .filter(|other| other.effect != write.effect && other.effect.kind() == Kind::File)
        {
            if write.op == Op::Rename
                && evidence.path_at(other.effect, other.span.start)? == input.path
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Weighs an input after whose change something new happened, or which is itself new code.
    pub(super) fn charge_for_effect(
        &self,
        case: &Case,
        suspect: &Suspect<'_>,
        deviation: Option<&Habit>,
        upstream: &Explanation,
    ) -> Result<Charge> {
        let Suspect { input, write, segment, .. } = *suspect;
        let mut charge = match (input.role, deviation) {
            (_, None) => Charge {
                rule: LinkRule::NewCode,
                weight: 0.95,
                confidence: Confidence::High,
                reason: "It had been written on this host, and was then run as code.",
            },
            (role, Some(habit)) => Charge {
                rule: if role == InputRole::Data { LinkRule::Data } else { LinkRule::Control },
                weight: match role {
                    InputRole::Code => 1.0,
                    InputRole::Configuration => 0.92,
                    InputRole::Data => 0.7,
                },
                confidence: if role == InputRole::Data {
                    Confidence::Medium
                } else {
                    Confidence::High
                },
                reason: deviation_reason(role, &habit.edge),
            },
        };
        let onset = case.lineage.segments[segment].onset;
        let first_effect = deviation.map_or(case.lineage.start, Habit::first_time);
        if input.role == InputRole::Data
            && upstream.root.suspicion >= SUSPICIOUS
            && self.has_replaced_another(suspect)?
        {
            charge.weight *= POISON_FACTOR;
        }
        // If the reader itself was started in a new way, that accounts for what it did.
        let is_new_above = |(index, habit): &(usize, std::rc::Rc<Habit>)| {
            *index > segment && habit.novelty_since(case.lineage.start) == Novelty::New
        };
        if case.habits.iter().any(is_new_above) {
            if upstream.is_unusual() && !self.is_main_code(input)? {
                charge.weight *= 0.75;
            } else if deviation.is_some()
                && !upstream.is_unusual()
                && upstream.root.kind != CauseKind::Download
            {
                charge.weight *= 0.6;
            }
        }
        if input.role != InputRole::Data {
            charge.weight *= 0.92_f32.powi(suspect.staleness);
        }
        if input.is_earlier {
            let was_for_other_client =
                self.toolkit.lineages.of(Moment::of_input(&input.read))?.address().is_some();
            let is_stale = elapsed_ns(input.read.span.start, first_effect) > DAY_NS;
            charge.weight *= if was_for_other_client || is_stale { 0.62 } else { 0.85 };
            charge.confidence = charge.confidence.min(Confidence::Medium);
        }
        // A file that was loaded before without this effect is a weaker cause, unless an intruder planted it.
        let is_planted =
            upstream.root.suspicion >= SUSPICIOUS && self.was_created_by(input, &write)?;
        let until = Time(first_effect.0.saturating_sub(SECOND_NS)).min(case.lineage.start);
        let quiet_loads = if is_planted || deviation.is_none() {
            0
        } else {
            self.toolkit.loads_between(input, &write, until)?
        };
        if quiet_loads >= MANY_LOADS || (quiet_loads > 0 && onset == Onset::Start) {
            charge.weight *= if upstream.root.suspicion >= SUSPICIOUS { 0.85 } else { 0.6 };
            charge.confidence = charge.confidence.min(Confidence::Medium);
        }
        Ok(charge)
    }

    /// Whether the file came into being with this write's activity, and was not there to be edited.
    pub(super) fn was_created_by(&self, input: &ChangedInput, write: &Edge) -> Result<bool> {
        let start = self.toolkit.lineages.of(Moment::of_output(write))?.start;
        let first = self.toolkit.evidence.first_edges(input.node, Direction::Back, Time::MIN, 1)?;
        Ok(first
            .first()
            .is_some_and(|change| change.op == Op::Create && change.span.start >= start))
    }
}
