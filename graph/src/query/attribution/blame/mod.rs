//! Gives an action its most likely cause, and that cause its own, until a root is reached.
//!
//! The candidates for an action are the changed inputs of its lineage (`files`) and whatever began its
//! activity (`requests`, `commands`, `jobs` and `downloads`). Each has a weight for how well it accounts
//! for the action. An explanation's score is that weight times a factor for how suspicious its root is.
//! `docs/attribution.md` has the rules.

mod charges;
mod commands;
mod downloads;
mod files;
mod jobs;
mod requests;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use foldhash::HashMap;

use super::command_groups::CommandGroups;
use super::explanation::{Action, Explanation, rank};
use super::habits::Habit;
use super::lineage::{Lineage, Origin};
use super::logins::Logins;
use super::requesters::Requesters;
use super::toolkit::Toolkit;
use crate::Result;
use crate::query::answer::{CauseKind, LinkRule};

/// The most causes in a row, and the most actions that one story explains in depth.
const MAX_DEPTH: usize = 12;
const MAX_EXPLAINED: usize = 1500;

/// The best explanation of an action, and then its rivals.
type Explanations = Rc<[Explanation]>;

/// An action with what is known of it.
struct Case {
    action: Action,
    /// Whether the action is a *culprit*: a write whose content is known to have caused something unusual.
    is_culprit: bool,
    lineage: Rc<Lineage>,
    /// The actions along the lineage, each with the index of the segment that took it.
    habits: Vec<(usize, Rc<Habit>)>,
}

pub(super) struct Blame<'a> {
    toolkit: Toolkit<'a>,
    pub requesters: Requesters<'a>,
    logins: Logins<'a>,
    command_groups: CommandGroups<'a>,
    /// The explanations so far. An action that is being explained has none, which ends any cycle.
    explained: RefCell<HashMap<(Action, bool), Explanations>>,
    depth: Cell<usize>,
}

impl<'a> Blame<'a> {
    pub fn new(toolkit: Toolkit<'a>) -> Self {
        Self {
            toolkit,
            requesters: Requesters::new(toolkit),
            logins: Logins::new(toolkit),
            command_groups: CommandGroups::new(toolkit),
            explained: RefCell::default(),
            depth: Cell::new(0),
        }
    }

    /// Returns the best explanation of an action, and then its rivals.
    pub fn explain(&self, action: Action) -> Result<Explanations> {
        self.explain_as(action, false)
    }

    /// Returns the actions along an action's lineage, from its own upwards.
    pub fn habits_along(&self, action: Action) -> Result<Vec<(usize, Rc<Habit>)>> {
        let lineage = self.toolkit.lineages.of(action.moment)?;
        let mut habits = Vec::new();
        for index in 0..lineage.segments.len() {
            if let Some(edge) = if index == 0 { action.edge } else { lineage.exit(index) }
                && let Some(habit) = self.toolkit.habits.of(&edge)?
            {
                habits.push((index, habit));
            }
        }
        Ok(habits)
    }

    fn explain_as(&self, action: Action, is_culprit: bool) -> Result<Explanations> {
        let key = (action, is_culprit);
        if let Some(explanations) = self.explained.borrow().get(&key) {
            return Ok(explanations.clone());
        }
        if self.depth.get() > 2 * MAX_DEPTH {
            return Ok(Rc::default());
        }
        self.explained.borrow_mut().insert(key, Rc::default());
        let lineage = self.toolkit.lineages.of(action.moment)?;
        let case = Case { action, is_culprit, lineage, habits: self.habits_along(action)? };

        self.depth.set(self.depth.get() + 1);
        let may_go_deeper = self.depth.get() < MAX_DEPTH
            && self.explained.borrow().len() < MAX_EXPLAINED
            && !self.toolkit.evidence.is_exhausted()?;
        let mut candidates = if may_go_deeper { self.by_inputs(&case)? } else { Vec::new() };
        candidates.retain(|candidate| !downloads::returns_to_receiver(candidate));
        let origins = self.by_origin(&case, &candidates)?;
        // A candidate that only leads back to the activity's own origin adds detail to that, and no weight.
        for candidate in &mut candidates {
            let is_own = candidate.root.kind != CauseKind::Download
                && candidate
                    .links
                    .iter()
                    .all(|link| link.is_internal || link.rule == LinkRule::SameAddress);
            if let Some(origin) =
                origins.iter().find(|origin| is_own && origin.root.key == candidate.root.key)
            {
                candidate.root = origin.root;
                candidate.score = origin.score;
                candidate.claims.clone_from(&origin.claims);
            }
        }
        candidates.extend(origins);
        self.depth.set(self.depth.get() - 1);

        let explanations: Rc<[_]> = rank(candidates).into();
        self.explained.borrow_mut().insert(key, explanations.clone());
        Ok(explanations)
    }

    /// Returns the candidates that blame whatever began the activity. `by_inputs` are the action's other candidates.
    fn by_origin(&self, case: &Case, by_inputs: &[Explanation]) -> Result<Vec<Explanation>> {
        let lineage = &case.lineage;
        let mut candidates = match lineage.origin {
            Origin::Remote { .. } => self.by_requester(case, by_inputs)?,
            Origin::Command => self.by_command(case)?,
            Origin::Wake => self.by_job(case)?,
            Origin::Launch => vec![self.by_launch(case)?],
        };
        if case.is_culprit
            && let Some(own) = candidates.iter().find(|own| own.links.is_empty())
            && let Some(download) = self.by_download(case, own, by_inputs)?
        {
            candidates.push(download);
        }
        if matches!(lineage.origin, Origin::Remote { .. } | Origin::Wake) {
            self.by_daemon_start(case, &mut candidates)?;
        }
        Ok(candidates)
    }

    /// Whether some action of the lineage is one that its command had not taken before this activity.
    fn has_new_action(&self, case: &Case) -> bool {
        case.habits.iter().any(|(_, habit)| !habit.novelty_since(case.lineage.start).is_ordinary())
    }

    /// Returns the explanations of an earlier action, each with the share of its weight with which it
    /// continues. The shares keep the explanations in their order.
    fn upstream(&self, action: Action, is_culprit: bool) -> Result<Vec<(Explanation, f32)>> {
        let explanations = self.explain_as(action, is_culprit)?;
        let Some(best) = explanations.first() else { return Ok(Vec::new()) };
        let with_share =
            |explanation: &Explanation| (explanation.clone(), explanation.weight() / best.weight());
        Ok(explanations.iter().map(with_share).collect())
    }
}
