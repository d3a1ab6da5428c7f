//! An object that both a recording and an import have.
//!
//! Anyone who may import can write facts about a recorded object. So the two are kept as separate *views*,
//! which share only their lives. The recording's view decides how the object is shown, excluded and joined
//! across hosts. The import's view adds names, timeline entries and matches. An import can start a life or end
//! a process only at a time that none of the host's recordings covers.

use super::{Facts, Object, RecordedTime, version_starts};
use crate::{Detail, Fact, Kind, NodeId, ObjectId, Span, Time};

/// The recordings of the host whose recordings have an object.
#[derive(Clone)]
pub(crate) struct RecordingCoverage {
    pub covered: RecordedTime,
    /// From the start of the first recording that has the object to the end of the last.
    pub with_object: Span,
}

impl RecordingCoverage {
    fn are_after(&self, time: Time) -> bool {
        time < self.with_object.start && !self.covered.contains(time)
    }

    fn are_before(&self, time: Time) -> bool {
        self.with_object.end < time && !self.covered.contains(time)
    }
}

pub(super) struct Overlap {
    recordings: RecordingCoverage,
    imported: Object,
}

impl Object {
    /// `host` is the host whose recordings have the object.
    pub fn with_imports(
        id: ObjectId,
        [mut recorded, mut imported]: [Facts; 2],
        host: Option<&str>,
        recordings: RecordingCoverage,
        stored_bytes: usize,
    ) -> Self {
        recorded.sort();
        imported.sort();
        let first_seen = [&recorded, &imported]
            .into_iter()
            .flat_map(|facts| {
                facts.truncations.iter().chain(facts.others.first().map(|it| &it.time))
            })
            .copied()
            .min();
        let mut all_births = version_starts(&recorded.others, recorded.truncations);
        if matches!(id.kind(), Kind::File | Kind::Socket) {
            let imported_births =
                version_starts(&imported.others, imported.truncations).into_iter();
            all_births.extend(imported_births.filter(|&born| !recordings.covered.contains(born)));
            all_births.sort_unstable();
            all_births.dedup();
        }

        let mut recorded = recorded.others;
        let mut imported = imported.others;
        imported.retain(|fact| {
            !matches!(fact.detail, Detail::Action(_)) || recorded.binary_search(fact).is_err()
        });
        recorded.extend(missing_facts(&recorded, &imported, host, &recordings));
        recorded.sort_unstable();
        imported.extend(lost_names(&recorded, &imported));
        imported.sort_unstable();
        imported.dedup();

        let imported = Self::with_version_starts(id, imported, all_births.clone(), first_seen, 0);
        let mut object =
            Self::with_version_starts(id, recorded, all_births, first_seen, stored_bytes);
        object.bytes += size_of::<Overlap>() + imported.bytes;
        object.overlap = Some(Box::new(Overlap { recordings, imported }));
        object
    }

    /// The import's view, if both a recording and an import have the object.
    pub fn imported_view(&self) -> Option<&Self> {
        self.overlap.as_ref().map(|overlap| &overlap.imported)
    }

    pub fn into_imported_view(mut self) -> Self {
        match self.overlap.take() {
            Some(overlap) => overlap.imported,
            None => self,
        }
    }

    /// The recording's view first.
    pub fn views(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.imported_view())
    }

    /// The view that describes one life. It is the import's only for a life outside the recordings.
    pub fn view_of(&self, node: NodeId) -> &Self {
        match &self.overlap {
            Some(overlap)
                if !overlap.recordings.covered.overlaps(self.version_span(node))
                    && !overlap.imported.described.is_empty() =>
            {
                &overlap.imported
            }
            _ => self,
        }
    }

    /// The life at the last recorded instant up to `time`, or else the first life that a recording has.
    pub fn recorded_node_at(&self, time: Time) -> NodeId {
        let Some(overlap) = &self.overlap else { return self.node_at(time) };
        let RecordingCoverage { covered, with_object } = &overlap.recordings;
        self.node_at(covered.last_instant_by(time).unwrap_or(Time::MIN).max(with_object.start))
    }

    /// When an import shows that the file lost `path`, if that was after `seen` and it did not have it again by `time`.
    pub fn name_removal_in_import(&self, path: &[u8], seen: Time, time: Time) -> Option<Time> {
        let mut names = self.imported_view()?.all_names().iter();
        let last = names.rfind(|name| name.path == path && name.held.start <= time)?;
        Some(last.held.end).filter(|&lost| seen < lost && lost < time)
    }

    /// Whether an import has the object too, and no recording covers `time`.
    pub fn is_unrecorded_at(&self, time: Time) -> bool {
        self.overlap.as_ref().is_some_and(|overlap| !overlap.recordings.covered.contains(time))
    }

    /// Whether no truncation came before this life, other than those that only an import shows before the recordings.
    pub fn is_first_version(&self, node: NodeId) -> bool {
        let is_before_recordings =
            |overlap: &Overlap| overlap.recordings.are_after(node.version_start);
        node.version_start == Time::MIN || self.overlap.as_deref().is_some_and(is_before_recordings)
    }

    /// Whether the process has ended, unless recordings have it and only an import says so.
    pub fn has_recorded_end(&self) -> bool {
        self.ended().is_some_and(|(time, _)| {
            self.overlap.as_ref().is_none_or(|overlap| !overlap.recordings.are_before(time))
        })
    }

    /// Whether an import shows that the file lost its last name after the recordings, and during this life.
    pub fn was_deleted_after_recordings(&self, node: NodeId) -> bool {
        self.overlap.as_ref().is_some_and(|overlap| {
            let last_held = overlap.imported.names_of(node).map(|name| name.held.end).max();
            last_held.is_some_and(|end| {
                overlap.recordings.are_before(end) && end < self.version_span(node).end
            })
        })
    }
}

/// The recordings end the names that the imports have given, too.
fn lost_names(recorded: &[Fact], imported: &[Fact]) -> Vec<Fact> {
    let given = imported.iter().filter_map(|fact| match &fact.detail {
        Detail::Named(path) => Some(path),
        _ => None,
    });
    let given = foldhash::HashSet::from_iter(given);
    let as_loss = |fact: &Fact| match &fact.detail {
        Detail::NameRemoved(path) | Detail::PreviouslyNamed(path) if given.contains(path) => {
            Some(Fact { time: fact.time, detail: Detail::NameRemoved(path.clone()) })
        }
        _ => None,
    };
    recorded.iter().filter_map(as_loss).collect()
}

/// The imported facts that tell what the recordings could not know.
fn missing_facts(
    recorded: &[Fact],
    imported: &[Fact],
    recorded_host: Option<&str>,
    recordings: &RecordingCoverage,
) -> Vec<Fact> {
    let lacks = |is_kind: fn(&Detail) -> bool| !recorded.iter().any(|fact| is_kind(&fact.detail));
    let lacks_start = lacks(|detail| matches!(detail, Detail::Started));
    let lacks_end = lacks(|detail| matches!(detail, Detail::Ended { .. }));
    let lacks_description = lacks(|detail| matches!(detail, Detail::Described { .. }));
    let is_missing = |fact: &&Fact| match &fact.detail {
        Detail::Started => lacks_start && recordings.are_after(fact.time),
        Detail::Ended { .. } => lacks_end && recordings.are_before(fact.time),
        Detail::Described { host, .. } => lacks_description && recorded_host == Some(host),
        _ => false,
    };
    imported.iter().filter(is_missing).cloned().collect()
}
