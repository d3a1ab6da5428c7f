//! Runs attribution for a story's subject, from the choice of the clue to the rendered story.

use foldhash::HashSet;

use super::blame::Blame;
use super::clue::{self, Clue};
use super::conclusions::{conclude, roots};
use super::direction::Heading;
use super::evidence::Evidence;
use super::explanation::SUSPICIOUS;
use super::finding::Finding;
use super::impact;
use super::lineage::Origin;
use super::onset::Moment;
use super::outline::{Outline, Rank};
use super::query::{IncidentQuery, IncidentStory};
use super::render::render;
use super::selection::{self, MAX_INCIDENT_NODES, Selection};
use super::toolkit::Toolkit;
use crate::query::MAX_SHOWN_STORY_NODES;
use crate::query::budget::BudgetMeter;
use crate::store::Reader;
use crate::{Direction, Kind, NodeId, Op, Result, Span, Time};

/// This many of a subject's first and last neighbours show whether daemons have had a part in it.
const SAMPLED_NEIGHBOURS: usize = 8;
/// The story view of `back` shows this many of the forks and execs above the clue's activity.
const MAX_ANCESTORS: usize = 4;
/// A traversal with this many accepted connections has passed through a daemon with other clients.
const MANY_CLIENTS: usize = 16;

struct Teller<'a, 'q> {
    toolkit: Toolkit<'a>,
    blame: Blame<'a>,
    query: &'q IncidentQuery<'q>,
    meter: &'q BudgetMeter<'q>,
}

/// Tells the story of one of the subjects. Returns `None` where attribution has nothing to add: for the
/// work of one recorded command, which has no bystanders, and for an ordinary trace that fits into a story.
pub(in crate::query) fn tell_incident(
    reader: &Reader<'_>,
    query: &IncidentQuery<'_>,
    meter: &BudgetMeter<'_>,
) -> Result<Option<IncidentStory>> {
    let evidence = Evidence::new(reader, meter);
    Toolkit::with(&evidence, |toolkit| {
        Teller { toolkit, blame: Blame::new(toolkit), query, meter }.tell()
    })
}

impl Teller<'_, '_> {
    fn tell(&self) -> Result<Option<IncidentStory>> {
        let Self { toolkit, query, .. } = *self;
        let direction = query.heading.map(|heading| heading.direction);
        let until = self.bound(Direction::Back);
        let clue = clue::choose(toolkit, &self.blame, query.subjects, query.focus, until)?;
        let is_suspicious = |clue: &Clue| clue.explanations[0].root.suspicion >= SUSPICIOUS;
        let has_bystanders = match &clue {
            Some(clue) if is_suspicious(clue) => true,
            Some(clue) if direction != Some(Direction::Forward) => {
                !self.is_by_recorded_command(clue.action.moment)?
            }
            _ => self.has_other_activities()?,
        };
        if !has_bystanders && !self.has_many_clients() {
            return Ok(None);
        }
        let mut finding = clue.map(|clue| Finding::of(toolkit, &self.blame, clue)).transpose()?;
        if let Some(own) = finding.take_if(|finding| !finding.is_incident()) {
            finding = Some(own.with_related_checked(toolkit, &self.blame)?);
        }
        if let Some(&file) = query.subjects.iter().find(|node| node.object.kind() == Kind::File)
            && direction.is_none()
            && !finding.as_ref().is_some_and(Finding::is_incident)
            && let Some(by_use) = Finding::by_use(toolkit, &self.blame, file, query.focus)?
        {
            match &mut finding {
                Some(own) => {
                    own.incident.related.extend([(by_use.incident.root.node, by_use.clue.action)])
                }
                None => finding = Some(by_use),
            }
        }
        if direction == Some(Direction::Forward) {
            finding.take_if(|finding| !finding.incident.is_unusual);
        }
        let is_unusual = finding.as_ref().is_some_and(|finding| finding.incident.is_unusual);
        if direction.is_some()
            && !is_unusual
            && query.subgraphs[0].nodes.len() <= MAX_SHOWN_STORY_NODES
        {
            return Ok(None);
        }
        self.story_of(finding).map(Some)
    }

    /// Returns the time by which paths back must end, or from which paths forward may start.
    fn bound(&self, direction: Direction) -> Time {
        let heading = self.query.heading.filter(|heading| heading.direction == direction);
        heading.map_or(direction.first_instant(Span::ALWAYS), |heading| heading.bound)
    }

    /// Whether an activity was begun by the recorded command itself, and not by a daemon that it started.
    fn is_by_recorded_command(&self, moment: Moment) -> Result<bool> {
        let lineage = self.toolkit.lineages.of(moment)?;
        let is_own_work = matches!(lineage.origin, Origin::Launch | Origin::Wake);
        Ok(is_own_work && self.toolkit.evidence.birth(lineage.top().end.process)?.is_none())
    }

    /// Whether some activity other than the recorded command's own has used or changed a subject.
    fn has_other_activities(&self) -> Result<bool> {
        let evidence = self.toolkit.evidence;
        for subject in clue::weighed(self.query.subjects) {
            let mut edges = evidence.last_causes(subject, Time::MAX, SAMPLED_NEIGHBOURS)?;
            edges.extend(evidence.first_edges(
                subject,
                Direction::Forward,
                Time::MIN,
                SAMPLED_NEIGHBOURS,
            )?);
            for edge in edges {
                let moment = match (edge.cause.kind(), edge.effect.kind()) {
                    (_, Kind::Process) => Moment::of_input(&edge),
                    (Kind::Process, _) => Moment::of_output(&edge),
                    _ => continue,
                };
                if !self.is_by_recorded_command(moment)? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn has_many_clients(&self) -> bool {
        let links = self.query.subgraphs.iter().flat_map(|subgraph| &subgraph.links);
        let accepts = links.filter(|link| link.edge.op == Op::Accept);
        accepts.map(|link| link.edge.cause).collect::<HashSet<_>>().len() >= MANY_CLIENTS
    }

    /// Adds the flows of ordinary work in the query's direction, or in both.
    fn add_flows(&self, outline: &mut Outline, subjects: &[NodeId]) -> Result<()> {
        let direction = self.query.heading.map(|heading| heading.direction);
        for &subject in subjects {
            if direction != Some(Direction::Forward) {
                self.toolkit.add_causes(outline, subject, self.bound(Direction::Back))?;
            }
            if direction != Some(Direction::Back) {
                let since = self.bound(Direction::Forward).max(self.query.effects_since);
                self.toolkit.add_effects(outline, subject, since)?;
            }
        }
        Ok(())
    }

    fn story_of(&self, finding: Option<Finding>) -> Result<IncidentStory> {
        let Self { toolkit, query, .. } = *self;
        let no_outline = Outline::default();
        let outline = finding.as_ref().map_or(&no_outline, |finding| &finding.incident.outline);
        let mut impact = finding.as_ref().map(|finding| finding.impact.clone());
        let mut subjects: Vec<_> = clue::weighed(query.subjects).collect();
        let mut lowest = Rank::Usual;
        let mut is_unusual = false;
        if let Some(Finding { clue, incident, .. }) = &finding {
            is_unusual = incident.is_unusual;
            if is_unusual || query.heading.is_none() {
                subjects = vec![clue.node];
            }
            if is_unusual || incident.links.iter().any(|link| !link.is_internal) {
                lowest = Rank::Minor;
            }
        }
        let mut shown = match query.heading {
            Some(heading) if is_unusual => {
                heading.narrow(toolkit.evidence, outline, query.subjects)?
            }
            Some(_) => outline.of_clue(),
            None => outline.clone(),
        };
        if !is_unusual || shown.entries.is_empty() {
            self.add_flows(&mut shown, &subjects)?;
        }
        if let Some(heading) = query.heading {
            if let Some(finding) = &finding {
                self.add_ancestors(&mut shown, &finding.clue)?;
            }
            shown = heading.narrow(toolkit.evidence, &shown, query.subjects)?;
        }
        if finding.is_none()
            && query.heading.is_none_or(|heading| heading.direction == Direction::Forward)
        {
            impact = Some(impact::of_flows(toolkit, &shown, &subjects)?);
        }

        let mut selection = self.select(&shown, subjects, finding.as_ref(), lowest)?;
        let conclusion =
            finding.as_ref().map(|finding| conclude(toolkit, &self.blame, finding, &selection));
        let attribution = conclusion.transpose()?;
        let mut graph = render(toolkit, query, &mut selection, attribution.as_ref(), self.meter)?;
        graph.notes.extend(self.notes(finding.as_ref(), &selection));

        let began = finding.map_or(Time::MIN, |finding| finding.incident.root.time);
        let mut exposure = Vec::new();
        for (node, &id) in graph.nodes.iter().zip(&selection.nodes) {
            let active = toolkit.evidence.object(id.object)?.active_span(id);
            if query.heading.is_none()
                && attribution.is_some()
                && let Some(span) = active.intersection(Span::new(began, Time::MAX))
            {
                exposure.push((node.host.clone(), span));
            }
        }
        Ok(IncidentStory {
            graph,
            attribution,
            impact,
            limit: toolkit.evidence.exceeded_limit(),
            exposure,
        })
    }

    fn select(
        &self,
        outline: &Outline,
        mut required: Vec<NodeId>,
        finding: Option<&Finding>,
        lowest: Rank,
    ) -> Result<Selection> {
        let Self { toolkit, query, .. } = *self;
        let is_traversed = |node: &NodeId| {
            query.subgraphs.iter().any(|subgraph| subgraph.nodes.contains_key(node))
        };
        let is_forward =
            matches!(query.heading, Some(Heading { direction: Direction::Forward, .. }));
        if let Some(Finding { clue, incident, .. }) = finding.filter(|_| !is_forward) {
            required.extend(roots(clue, incident).map(|root| root.node));
        }
        required.extend(query.preferred.iter().copied().filter(is_traversed));
        let Some(heading) = query.heading else {
            return selection::select(toolkit, outline, &required, lowest, MAX_INCIDENT_NODES);
        };
        let room = MAX_SHOWN_STORY_NODES;
        let mut selection = selection::select(toolkit, outline, &required, lowest, room)?;
        heading.prune(&mut selection, query.subjects);
        // A root cause may be tied to the rest only by its address. A path of the traversal then leads to it.
        let subgraph = &query.subgraphs[0];
        for node in required.into_iter().filter(is_traversed) {
            let needed = selection::traversed_path(subgraph, node).count();
            if !selection.nodes.contains(&node) && selection.nodes.len() + needed <= room {
                selection.add_traversed_path(subgraph, node);
            }
        }
        selection.edges.sort_by_key(|shown| shown.edge);
        Ok(selection)
    }

    /// Adds the processes from which the one that began the clue's activity descends.
    fn add_ancestors(&self, outline: &mut Outline, clue: &Clue) -> Result<()> {
        let mut births = Vec::new();
        let mut process = self.toolkit.lineages.of(clue.action.moment)?.top().end.process;
        while births.len() < MAX_ANCESTORS
            && let Some(birth) = self.toolkit.evidence.birth(process)?
        {
            births.push(birth);
            process = birth.cause;
        }
        outline.add_path(births.into_iter().rev(), Rank::Command);
        Ok(())
    }

    fn notes(&self, finding: Option<&Finding>, selection: &Selection) -> Vec<String> {
        let mut notes = Vec::new();
        if finding.is_none() {
            notes.push("no activity is blamed; daemons were followed only within the activities that used the target".to_owned());
        }
        if selection.omitted > 0 {
            let count = selection.omitted;
            notes.push(format!("{count} more node(s) of this story are repeats or did not fit"));
        }
        let is_partial = finding.is_some_and(|finding| finding.incident.is_partial);
        if is_partial || self.toolkit.evidence.has_stopped_early() {
            notes.push("the story is too large to be followed in full; use `forward --view full` from its first node".to_owned());
        }
        notes
    }
}
