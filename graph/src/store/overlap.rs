//! Finds the objects that both a recording and an import have, and keeps their facts apart.

use foldhash::HashMap;

use super::reader::Places;
use super::{Place, Reader, Sides, SliceId};
use crate::object::{Facts, Object};
use crate::{ObjectId, Result, Span};

/// The host whose recordings have an object, and the time from its first recording to its last.
#[derive(Clone, Copy)]
pub(super) struct Recordings<'a> {
    host: Option<&'a str>,
    span: Span,
}

impl Reader<'_> {
    /// Whether the slice is an import's, in a store that has recordings too.
    pub fn is_imported(&self, slice: SliceId) -> bool {
        self.manifest.is_mixed() && self.manifest.is_import(self.slice(slice))
    }

    pub fn recorded_places(&self, places: &[Place]) -> Places {
        places.iter().copied().filter(|place| !self.is_imported(place.slice)).collect()
    }

    /// Returns `None` if the host has no recording.
    fn recorded_span(&self, host: &str) -> Option<Span> {
        if let Some(&known) = self.recorded_spans.borrow().get(host) {
            return known;
        }
        let sources = self.manifest.sources.values();
        let recordings = sources.filter(|source| !source.is_import() && source.host() == host);
        let span = recordings.map(|source| source.span).reduce(Span::hull);
        self.recorded_spans.borrow_mut().insert(host.to_owned(), span);
        span
    }

    fn recordings_at(&self, places: &[Place]) -> Option<Recordings<'_>> {
        let places = self.recorded_places(places);
        let host = self.manifest.host_of(self.slice(places.first()?.slice));
        // The span of a source that is still being read can lag behind its slices.
        let spans = places.iter().map(|place| self.slice(place.slice).span);
        let span =
            spans.chain(host.and_then(|host| self.recorded_span(host))).reduce(Span::hull)?;
        Some(Recordings { host, span })
    }

    /// Returns those of the objects that have imported facts and are in a recording too.
    pub(super) fn overlaps(
        &self,
        ids: &[ObjectId],
        places: &[Places],
    ) -> Result<HashMap<ObjectId, Recordings<'_>>> {
        let mut found = HashMap::default();
        if !self.manifest.is_mixed() {
            return Ok(found);
        }
        let mut undecided = Vec::new();
        for (&id, places) in ids.iter().zip(places) {
            let has_imported_facts =
                |place: &&Place| place.has_facts() && self.is_imported(place.slice);
            let Some(imported) = places.iter().find(has_imported_facts) else { continue };
            let host = self.manifest.host_of(self.slice(imported.slice));
            if let Some(recordings) = self.recordings_at(places) {
                found.insert(id, recordings);
            } else if host.is_some_and(|host| self.recorded_span(host).is_some()) {
                undecided.push(id);
            }
        }
        // A recording may have only edges of an object, in a direction that was not asked for.
        for (&id, places) in undecided.iter().zip(self.places(&undecided, Sides::Both)?) {
            if let Some(recordings) = self.recordings_at(&places) {
                found.insert(id, recordings);
            }
        }
        Ok(found)
    }

    pub(super) fn load_views(
        &self,
        id: ObjectId,
        places: &[Place],
        recordings: Recordings<'_>,
    ) -> Result<Object> {
        let mut views = [Facts::default(), Facts::default()];
        let mut bytes = 0;
        for place in places.iter().filter(|place| place.has_facts()) {
            let view = &mut views[usize::from(self.is_imported(place.slice))];
            bytes += self.facts(place.slice, place.ordinal, |fact| view.push(fact))?;
        }
        Ok(Object::with_imports(id, views, recordings.host, recordings.span, bytes))
    }
}
