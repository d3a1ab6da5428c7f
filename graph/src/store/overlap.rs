//! Finds the objects that both a recording and an import have, and keeps their facts apart.

use foldhash::HashMap;

use super::reader::Occurrences;
use super::{EdgeSides, Occurrence, Reader, SliceId};
use crate::object::{Facts, Object, RecordedTime, RecordingCoverage};
use crate::{ObjectId, Result, Span};

/// The host whose recordings have an object, and those recordings.
type HostRecordings<'a> = (Option<&'a str>, RecordingCoverage);

impl Reader<'_> {
    /// Whether the slice is an import's, in a store that has recordings too.
    pub fn is_imported(&self, slice: SliceId) -> bool {
        self.manifest.has_recordings_and_imports() && self.manifest.is_import(self.slice(slice))
    }

    pub fn recorded_occurrences(&self, places: &[Occurrence]) -> Occurrences {
        places.iter().copied().filter(|place| !self.is_imported(place.slice)).collect()
    }

    pub fn recorded_time(&self, host: &str) -> RecordedTime {
        if let Some(known) = self.recorded_times.borrow().get(host) {
            return known.clone();
        }
        let sources = self.manifest.sources.values();
        let recordings = sources.filter(|source| !source.is_import() && source.host() == host);
        let covered = RecordedTime::new(recordings.map(|source| source.span));
        self.recorded_times.borrow_mut().insert(host.to_owned(), covered.clone());
        covered
    }

    /// The span of a slice's source. It includes the slice's, since a source that is still being read can lag behind.
    pub fn source_span(&self, slice: SliceId) -> Span {
        let slice = self.slice(slice);
        let source = self.manifest.sources.get(&slice.source);
        source.map_or(slice.span, |source| source.span.hull(slice.span))
    }

    fn recordings_at(&self, places: &[Occurrence]) -> Option<HostRecordings<'_>> {
        let places = self.recorded_occurrences(places);
        let host = self.manifest.host_of(self.slice(places.first()?.slice));
        let spans = places.iter().map(|place| self.source_span(place.slice));
        let of_host = host.map(|host| self.recorded_time(host)).unwrap_or_default();
        let covered = spans.clone().fold(of_host, RecordedTime::including);
        Some((host, RecordingCoverage { covered, with_object: spans.reduce(Span::hull)? }))
    }

    /// Returns those of the objects that have imported facts and are in a recording too.
    pub(super) fn overlaps(
        &self,
        ids: &[ObjectId],
        places: &[Occurrences],
    ) -> Result<HashMap<ObjectId, HostRecordings<'_>>> {
        let mut found = HashMap::default();
        if !self.manifest.has_recordings_and_imports() {
            return Ok(found);
        }
        let mut undecided = Vec::new();
        for (&id, places) in ids.iter().zip(places) {
            let has_imported_facts =
                |place: &&Occurrence| place.has_facts() && self.is_imported(place.slice);
            let Some(imported) = places.iter().find(has_imported_facts) else { continue };
            let host = self.manifest.host_of(self.slice(imported.slice));
            if let Some(recordings) = self.recordings_at(places) {
                found.insert(id, recordings);
            } else if host.is_some_and(|host| !self.recorded_time(host).is_empty()) {
                undecided.push(id);
            }
        }
        // A recording may have only edges of an object, in a direction that was not asked for.
        for (&id, places) in undecided.iter().zip(self.occurrences(&undecided, EdgeSides::Both)?) {
            if let Some(recordings) = self.recordings_at(&places) {
                found.insert(id, recordings);
            }
        }
        Ok(found)
    }

    pub(super) fn load_views(
        &self,
        id: ObjectId,
        places: &[Occurrence],
        (host, recordings): &HostRecordings<'_>,
    ) -> Result<Object> {
        let mut views = [Facts::default(), Facts::default()];
        let mut bytes = 0;
        for place in places.iter().filter(|place| place.has_facts()) {
            let view = &mut views[usize::from(self.is_imported(place.slice))];
            bytes += self.for_each_fact(place.slice, place.ordinal, |fact| view.push(fact))?;
        }
        Ok(Object::with_imports(id, views, *host, recordings.clone(), bytes))
    }
}
