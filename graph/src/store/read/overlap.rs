//! Finds the objects that both a recording and an import have, and loads the facts of the two as separate
//! views. An import is less trusted than a recording, so its view may only add to the recorded one.
//!
//! An *occurrence* says that an object is in one *slice*, a batch of edges and facts from one
//! *source*, or log. `object/overlap.rs` combines the views.

use foldhash::HashMap;

use super::located::{EdgeSides, Occurrences};
use super::reader::Reader;
use crate::object::{Facts, Object, RecordedTime, RecordingCoverage};
use crate::store::{Occurrence, SliceId};
use crate::{ObjectId, Result, Span};

/// The recordings that have an object.
pub(super) struct HostRecordings<'a> {
    host: Option<&'a str>,
    coverage: RecordingCoverage,
}

impl Reader<'_> {
    /// Whether the slice is an import's, in a store that has recordings too.
    pub fn is_imported(&self, slice: SliceId) -> bool {
        self.manifest.has_recordings_and_imports() && self.manifest.is_import(self.slice(slice))
    }

    /// Returns those of the occurrences that are not imported.
    pub fn recorded_occurrences(&self, occurrences: &[Occurrence]) -> Occurrences {
        occurrences
            .iter()
            .copied()
            .filter(|occurrence| !self.is_imported(occurrence.slice))
            .collect()
    }

    /// Returns the time that a host's recordings cover.
    pub fn recorded_time(&self, host: &str) -> RecordedTime {
        if let Some(cached) = self.recorded_times.borrow().get(host) {
            return cached.clone();
        }
        let sources = self.manifest.sources.values();
        let recordings = sources.filter(|source| !source.is_import() && source.host() == host);
        let covered = RecordedTime::new(recordings.map(|source| source.span));
        self.recorded_times.borrow_mut().insert(host.to_owned(), covered.clone());
        covered
    }

    /// Returns the span of a slice's source. That is widened to the slice's own, because a source that is
    /// still being read can lag behind its slices.
    pub fn source_span(&self, slice: SliceId) -> Span {
        let slice = self.slice(slice);
        let source = self.manifest.sources.get(&slice.source);
        source.map_or(slice.span, |source| source.span.hull(slice.span))
    }

    /// Returns the recordings among an object's occurrences, or `None` if all of those are imported.
    fn recordings_among(&self, occurrences: &[Occurrence]) -> Option<HostRecordings<'_>> {
        let recorded = self.recorded_occurrences(occurrences);
        let host = self.manifest.host_of(self.slice(recorded.first()?.slice));
        let spans = recorded.iter().map(|occurrence| self.source_span(occurrence.slice));
        let host_time = host.map(|host| self.recorded_time(host)).unwrap_or_default();
        let covered = spans.clone().fold(host_time, RecordedTime::including);
        let coverage = RecordingCoverage { covered, with_object: spans.reduce(Span::hull)? };
        Some(HostRecordings { host, coverage })
    }

    /// Returns those of the objects that have imported facts and are in a recording too.
    pub(super) fn find_overlaps(
        &self,
        ids: &[ObjectId],
        occurrences: &[Occurrences],
    ) -> Result<HashMap<ObjectId, HostRecordings<'_>>> {
        let mut overlaps = HashMap::default();
        if !self.manifest.has_recordings_and_imports() {
            return Ok(overlaps);
        }
        let has_imported_facts =
            |occurrence: &&Occurrence| occurrence.has_facts() && self.is_imported(occurrence.slice);
        let mut undecided = Vec::new();
        for (&id, occurrences) in ids.iter().zip(occurrences) {
            let Some(imported) = occurrences.iter().find(has_imported_facts) else { continue };
            let host = self.manifest.host_of(self.slice(imported.slice));
            if let Some(recordings) = self.recordings_among(occurrences) {
                overlaps.insert(id, recordings);
            } else if host.is_some_and(|host| !self.recorded_time(host).is_empty()) {
                undecided.push(id);
            }
        }
        // A recording may have only edges of an object, in a direction that was not asked for.
        for (&id, occurrences) in
            undecided.iter().zip(self.occurrences(&undecided, EdgeSides::Both)?)
        {
            if let Some(recordings) = self.recordings_among(&occurrences) {
                overlaps.insert(id, recordings);
            }
        }
        Ok(overlaps)
    }

    /// Loads an object that `find_overlaps` has returned.
    pub(super) fn load_with_two_views(
        &self,
        id: ObjectId,
        occurrences: &[Occurrence],
        recordings: &HostRecordings<'_>,
    ) -> Result<Object> {
        let mut recorded = Facts::default();
        let mut imported = Facts::default();
        let mut bytes = 0;
        for occurrence in occurrences.iter().filter(|occurrence| occurrence.has_facts()) {
            let view =
                if self.is_imported(occurrence.slice) { &mut imported } else { &mut recorded };
            bytes +=
                self.for_each_fact(occurrence.slice, occurrence.ordinal, |fact| view.push(fact))?;
        }
        let coverage = recordings.coverage.clone();
        Ok(Object::with_imports(id, recorded, imported, recordings.host, coverage, bytes))
    }
}
