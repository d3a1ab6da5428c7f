//! Combines what a recording and an import say about the same object.
//!
//! Anyone who may import can write facts about a recorded object. So the two are kept as separate
//! *views*, which share only their versions. The recording's view decides how the object is shown,
//! excluded and joined across hosts, while the import's view adds names, timeline entries and matches.
//! An import can start a version or end a process only at a time that none of the host's recordings covers.
//!
//! A *recording* came from the store's own recorder or from an agent. An *import* is a log that a
//! user or another sensor brought.

use super::facts::{Facts, version_starts};
use super::loaded::{Object, Overlap};
use super::recorded_time::RecordingCoverage;
use crate::{Detail, Fact, Kind, NodeId, ObjectId, Time};

impl Object {
    /// Builds the recording's view of an object, with the import's view inside it. `host` is the host
    /// whose recordings have the object.
    pub fn with_imports(
        id: ObjectId,
        mut recorded: Facts,
        mut imported: Facts,
        host: Option<&str>,
        recordings: RecordingCoverage,
        stored_bytes: usize,
    ) -> Self {
        recorded.sort();
        imported.sort();
        let first_seen = recorded.first_time().into_iter().chain(imported.first_time()).min();
        let mut starts = version_starts(&recorded.others, recorded.truncations);
        if matches!(id.kind(), Kind::File | Kind::Socket) {
            let imported_starts =
                version_starts(&imported.others, imported.truncations).into_iter();
            starts.extend(imported_starts.filter(|&start| !recordings.covered.contains(start)));
            starts.sort_unstable();
            starts.dedup();
        }

        let mut recorded = recorded.others;
        let mut imported = imported.others;
        // An action that both have would appear twice in the timeline.
        imported.retain(|fact| {
            !matches!(fact.detail, Detail::Action(_)) || recorded.binary_search(fact).is_err()
        });
        recorded.extend(facts_missing_from_recordings(&recorded, &imported, host, &recordings));
        recorded.sort_unstable();
        imported.extend(recorded_name_removals(&recorded, &imported));
        imported.sort_unstable();
        imported.dedup();

        let imported = Self::with_version_starts(id, imported, starts.clone(), first_seen, 0);
        let mut object = Self::with_version_starts(id, recorded, starts, first_seen, stored_bytes);
        object.bytes += size_of::<Overlap>() + imported.bytes;
        object.overlap = Some(Box::new(Overlap { recordings, imported }));
        object
    }

    /// Returns the import's view, if both a recording and an import have the object.
    pub fn imported_view(&self) -> Option<&Self> {
        self.overlap.as_ref().map(|overlap| &overlap.imported)
    }

    /// Returns the import's view, or the object itself if it has only one view.
    pub fn into_imported_view(mut self) -> Self {
        match self.overlap.take() {
            Some(overlap) => overlap.imported,
            None => self,
        }
    }

    /// Returns the object itself, and then the import's view if there is one.
    pub fn views(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.imported_view())
    }

    /// Returns the view that describes one version. That is the import's view only for a version that
    /// lies wholly outside the recordings.
    pub fn view_of(&self, node: NodeId) -> &Self {
        match &self.overlap {
            Some(overlap)
                if !overlap.recordings.covered.overlaps(self.version_span(node))
                    && overlap.imported.descriptions().next().is_some() =>
            {
                &overlap.imported
            }
            _ => self,
        }
    }

    /// Returns the version at the last recorded instant up to `time`, or else the first version that a
    /// recording has.
    pub fn recorded_node_at(&self, time: Time) -> NodeId {
        let Some(overlap) = &self.overlap else { return self.node_at(time) };
        let RecordingCoverage { covered, with_object } = &overlap.recordings;
        self.node_at(covered.last_instant_by(time).unwrap_or(Time::MIN).max(with_object.start))
    }

    /// Returns when an import shows that the file lost the name `path`, provided that this was after
    /// `seen` and that the file had not regained the name by `time`.
    pub fn name_removal_in_import(&self, path: &[u8], seen: Time, time: Time) -> Option<Time> {
        let mut names = self.imported_view()?.all_names().iter();
        let removed = names.rfind(|name| name.path == path && name.held.start <= time)?.held.end;
        (seen < removed && removed < time).then_some(removed)
    }

    /// Whether an import has the object too, and no recording covers `time`.
    pub fn is_unrecorded_at(&self, time: Time) -> bool {
        self.overlap.as_ref().is_some_and(|overlap| !overlap.recordings.covered.contains(time))
    }

    /// Whether no truncation came before this version. Truncations that only an import shows, before
    /// the recordings, do not count.
    pub fn is_first_version(&self, node: NodeId) -> bool {
        let precedes_recordings =
            |overlap: &Overlap| overlap.recordings.starts_after(node.version_start);
        node.version_start == Time::MIN || self.overlap.as_deref().is_some_and(precedes_recordings)
    }

    /// Whether the process has ended. For a recorded process, an end that only an import shows does
    /// not count.
    pub fn has_recorded_end(&self) -> bool {
        self.ended().is_some_and(|end| {
            self.overlap.as_ref().is_none_or(|overlap| !overlap.recordings.ends_before(end.time))
        })
    }

    /// Whether an import shows that the file lost its only remaining name after the recordings, and
    /// during this version.
    pub fn was_deleted_after_recordings(&self, node: NodeId) -> bool {
        let Some(overlap) = &self.overlap else { return false };
        let last_held = overlap.imported.names_of(node).map(|name| name.held.end).max();
        last_held.is_some_and(|end| {
            overlap.recordings.ends_before(end) && end < self.version_span(node).end
        })
    }
}

/// Returns the recorded removals of names that the imports have given, so that the import's view
/// loses those names too.
fn recorded_name_removals(recorded: &[Fact], imported: &[Fact]) -> Vec<Fact> {
    let imported_names: foldhash::HashSet<_> = imported
        .iter()
        .filter_map(|fact| match &fact.detail {
            Detail::Named(path) => Some(path),
            _ => None,
        })
        .collect();
    let as_removal = |fact: &Fact| match &fact.detail {
        Detail::NameRemoved(path) | Detail::PreviouslyNamed(path)
            if imported_names.contains(path) =>
        {
            Some(Fact { time: fact.time, detail: Detail::NameRemoved(path.clone()) })
        }
        _ => None,
    };
    recorded.iter().filter_map(as_removal).collect()
}

/// Returns the imported facts that the recordings could not know: a start before them, an end after
/// them, and a description if they have none.
fn facts_missing_from_recordings(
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
        Detail::Started => lacks_start && recordings.starts_after(fact.time),
        Detail::Ended { .. } => lacks_end && recordings.ends_before(fact.time),
        Detail::Described { host, .. } => lacks_description && recorded_host == Some(host),
        _ => false,
    };
    imported.iter().filter(is_missing).cloned().collect()
}
