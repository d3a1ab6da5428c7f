//! An object that both a recording and an import have.
//!
//! Anyone who may import can write facts about a recorded object. So the two are kept as separate *views*,
//! which share only their lives. The recording's view decides how the object is shown, excluded and joined
//! across hosts. The import's view adds names, timeline entries and matches. An import can start a life or end
//! a process only outside the time from the host's first recording to its last, where that cuts no recorded flow.

use super::{Facts, Object, births};
use crate::{Detail, Fact, Kind, NodeId, ObjectId, Span, Time};

pub(super) struct Overlap {
    recorded_span: Span,
    imported: Object,
}

impl Object {
    /// `recorded_span` covers all the recordings of `host`, which is the host whose recordings have the object.
    pub fn with_imports(
        id: ObjectId,
        [mut recorded, mut imported]: [Facts; 2],
        host: Option<&str>,
        recorded_span: Span,
        stored_bytes: usize,
    ) -> Self {
        recorded.sort();
        imported.sort();
        let first_seen = [&recorded, &imported]
            .into_iter()
            .flat_map(|facts| facts.emptied.iter().chain(facts.others.first().map(|it| &it.time)))
            .copied()
            .min();
        let mut all_births = births(&recorded.others, recorded.emptied);
        if matches!(id.kind(), Kind::File | Kind::Socket) {
            let imported_births = births(&imported.others, imported.emptied).into_iter();
            all_births.extend(imported_births.filter(|&born| !recorded_span.contains(born)));
            all_births.sort_unstable();
            all_births.dedup();
        }

        let mut recorded = recorded.others;
        let mut imported = imported.others;
        imported.retain(|fact| {
            !matches!(fact.detail, Detail::Did(_)) || recorded.binary_search(fact).is_err()
        });
        recorded.extend(missing_facts(&recorded, &imported, host, recorded_span));
        recorded.sort_unstable();

        let imported = Self::with_births(id, imported, all_births.clone(), first_seen, 0);
        let mut object = Self::with_births(id, recorded, all_births, first_seen, stored_bytes);
        object.bytes += size_of::<Overlap>() + imported.bytes;
        object.overlap = Some(Box::new(Overlap { recorded_span, imported }));
        object
    }

    /// The import's view, if both a recording and an import have the object.
    pub fn imported(&self) -> Option<&Self> {
        self.overlap.as_ref().map(|overlap| &overlap.imported)
    }

    pub fn into_imported(mut self) -> Self {
        match self.overlap.take() {
            Some(overlap) => overlap.imported,
            None => self,
        }
    }

    /// The recording's view first.
    pub fn views(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.imported())
    }

    /// The view that describes one life. It is the import's only for a life outside the recordings.
    pub fn view_of(&self, node: NodeId) -> &Self {
        match &self.overlap {
            Some(overlap)
                if self.life(node).overlap(overlap.recorded_span).is_none()
                    && !overlap.imported.described.is_empty() =>
            {
                &overlap.imported
            }
            _ => self,
        }
    }

    /// The life at `time`, if the lives that imports have added before and after the recordings are left out.
    pub fn recorded_node_at(&self, time: Time) -> NodeId {
        let span = self.overlap.as_ref().map_or(Span::ALWAYS, |overlap| overlap.recorded_span);
        self.node_at(time.max(span.start).min(span.end))
    }

    /// Whether no truncation came before this life, other than those that only an import shows.
    pub fn is_first_life(&self, node: NodeId) -> bool {
        let is_before_recordings = |overlap: &Overlap| node.born < overlap.recorded_span.start;
        node.born == Time::MIN || self.overlap.as_deref().is_some_and(is_before_recordings)
    }

    /// Whether the process has ended, unless recordings have it and only an import says so.
    pub fn has_recorded_end(&self) -> bool {
        self.ended().is_some_and(|(time, _)| {
            self.overlap.as_ref().is_none_or(|overlap| time <= overlap.recorded_span.end)
        })
    }

    /// Whether an import shows that the file lost its last name after the recordings, and during this life.
    pub fn was_deleted_after_recordings(&self, node: NodeId) -> bool {
        self.overlap.as_ref().is_some_and(|overlap| {
            let last_held = overlap.imported.names(node).map(|name| name.held.end).max();
            last_held
                .is_some_and(|end| overlap.recorded_span.end < end && end < self.life(node).end)
        })
    }
}

/// The imported facts that tell what the recordings could not know.
fn missing_facts(
    recorded: &[Fact],
    imported: &[Fact],
    recorded_host: Option<&str>,
    recorded_span: Span,
) -> Vec<Fact> {
    let lacks = |is_kind: fn(&Detail) -> bool| !recorded.iter().any(|fact| is_kind(&fact.detail));
    let lacks_start = lacks(|detail| matches!(detail, Detail::Started));
    let lacks_end = lacks(|detail| matches!(detail, Detail::Ended { .. }));
    let lacks_description = lacks(|detail| matches!(detail, Detail::Described { .. }));
    let is_missing = |fact: &&Fact| match &fact.detail {
        Detail::Started => lacks_start && fact.time < recorded_span.start,
        Detail::Ended { .. } => lacks_end && fact.time > recorded_span.end,
        Detail::Described { host, .. } => lacks_description && recorded_host == Some(host),
        _ => false,
    };
    imported.iter().filter(is_missing).cloned().collect()
}
