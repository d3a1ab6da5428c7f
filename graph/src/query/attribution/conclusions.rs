//! Turns an incident's explanations into the `attribution` of an answer.

use super::blame::Blame;
use super::clue::Clue;
use super::explanation::Root;
use super::finding::Finding;
use super::habits::Novelty;
use super::incident::Incident;
use super::selection::Selection;
use super::toolkit::Toolkit;
use crate::query::answer::{Assessment, Attribution, CausalLink, CauseKind, Confidence, RootCause};
use crate::{NodeId, Result};

/// Returns the incident's root cause, and then its rivals.
pub(super) fn roots(clue: &Clue, incident: &Incident) -> impl Iterator<Item = Root> {
    let rivals = clue.explanations[1..].iter().map(|rival| rival.root);
    [incident.root].into_iter().chain(rivals)
}

/// Says what the story blames and how sure that is. It names only causes and links whose nodes are shown.
pub(super) fn conclude(
    toolkit: Toolkit<'_>,
    blame: &Blame<'_>,
    finding: &Finding,
    selection: &Selection,
) -> Result<Attribution> {
    let Finding { clue, incident, signs, .. } = finding;
    let start = toolkit.lineages.of(clue.action.moment)?.start;
    let mut habits: Vec<_> =
        blame.habits_along(clue.action)?.into_iter().map(|(_, habit)| habit).collect();
    if habits.is_empty() {
        for entry in incident.outline.entries.iter().take(64) {
            habits.extend(toolkit.habits.of(&entry.edge)?);
        }
    }
    let novelties = || habits.iter().map(|habit| habit.novelty_since(start));
    // A request that caused no action at all was only served.
    let is_known = !habits.is_empty() || incident.root.kind == CauseKind::Request;
    let assessment = if finding.is_incident() {
        Assessment::Unusual
    } else if is_known && !incident.is_unusual && novelties().all(Novelty::is_ordinary) {
        Assessment::Ordinary
    } else {
        Assessment::Undetermined
    };
    // New code has no history by its nature, so only commands that had one show the baseline's age.
    let mut known =
        habits.iter().filter(|habit| habit.novelty_since(start) != Novelty::Unprecedented);
    let baseline_is_young = known.all(|habit| habit.is_young());
    // What has been done only a few times may have been rehearsed.
    let is_rare = habits
        .iter()
        .any(|habit| habit.samples().last().is_none_or(|(_, last)| last.occasions < 8));
    let ceiling = match assessment {
        _ if toolkit.evidence.has_stopped_early() => Confidence::Low,
        Assessment::Unusual => signs.confidence().unwrap_or(Confidence::Low),
        Assessment::Ordinary if !is_rare => Confidence::High,
        Assessment::Ordinary | Assessment::Undetermined => Confidence::Low,
    };

    let roots = roots(clue, incident).take_while(|root| selection.nodes.contains(&root.node));
    let causes = roots.map(|root| RootCause {
        id: root.node.to_string(),
        kind: root.kind,
        time: root.time,
        reason: root.reason.to_owned(),
    });
    let mut links: Vec<_> = incident
        .links
        .iter()
        .filter(|link| {
            selection.nodes.contains(&link.cause) && selection.nodes.contains(&link.effect)
        })
        .collect();
    links.sort_by_key(|link| link.time);
    let links = links.into_iter().map(|link| CausalLink {
        cause: link.cause.to_string(),
        effect: link.effect.to_string(),
        time: link.time,
        rule: link.rule,
        confidence: link.confidence,
        reason: link.reason.to_owned(),
    });
    let related = incident.related.keys().filter(|_| !finding.is_incident());
    Ok(Attribution {
        assessment,
        confidence: incident.confidence.min(ceiling),
        baseline_is_young,
        key: incident.root.key.to_string(),
        causes: causes.collect(),
        links: links.collect(),
        related: related.map(NodeId::to_string).collect(),
    })
}
