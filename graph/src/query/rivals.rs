//! Which of the nodes that a path or a pid means to several kinds of source are the one that was asked for.
//!
//! Two kinds can have different ids for one file or process, so a holder stays a root unless it is known to be
//! another one.

use super::holders::Holder;
use super::kinds::SourceKind;
use crate::object::Object;
use crate::store::{EdgeIter, EdgeSides, Reader};
use crate::{Direction, NodeId, Result, SourceState, Span, Time};

/// How far apart two sensors may stamp one event.
const SENSOR_SKEW_NS: u64 = 100_000_000;

/// The node that had a path or a pid, as one kind of source has it.
pub(super) struct Rival {
    kind: String,
    is_import: bool,
    is_external: bool,
    container: Vec<u8>,
    pub node: NodeId,
    seen: Option<Time>,
    /// When it was created, truncated or started, if that is known.
    began: Option<Time>,
    /// When it lost the name or exited, or `Time::MAX`.
    until: Time,
    /// Whether it is recorded, and only an import shows that it has lost the name.
    is_outdated: bool,
}

impl Rival {
    pub fn of_file(kind: SourceKind<'_>, container: &[u8], holder: &Holder<'_>) -> Self {
        Self {
            seen: Some(holder.seen),
            began: Some(holder.node.version_start).filter(|&born| born != Time::MIN),
            until: holder.until,
            is_outdated: holder.is_outdated,
            ..Self::new(kind, container, holder.node)
        }
    }

    pub fn of_process(kind: SourceKind<'_>, container: &[u8], image: &Object) -> Self {
        let node = image.node_at(Time::MIN);
        let ended = image.ended().filter(|_| image.has_recorded_end());
        Self {
            seen: image.started().or(image.description(node).map(|(seen, ..)| seen)),
            began: image.started().filter(|_| !image.is_preexisting()),
            until: ended.map_or(Time::MAX, |(time, _)| time),
            ..Self::new(kind, container, node)
        }
    }

    fn new(kind: SourceKind<'_>, container: &[u8], node: NodeId) -> Self {
        Self {
            kind: kind.to_string(),
            is_import: kind.is_import,
            is_external: kind.is_external(),
            container: container.to_vec(),
            node,
            seen: None,
            began: None,
            until: Time::MAX,
            is_outdated: false,
        }
    }

    pub fn seen(&self) -> Option<Time> {
        self.seen
    }

    pub fn describe(&self) -> String {
        let Self { node, kind, .. } = self;
        match self.seen {
            Some(time) => format!("id:{node} ({kind}, seen at {time})"),
            None => format!("id:{node} ({kind})"),
        }
    }

    fn last_known(&self) -> Option<Time> {
        self.seen.max(self.began)
    }

    fn is_there_by(&self, time: Time) -> bool {
        self.last_known().is_some_and(|known| known <= time)
    }

    /// Whether `other` shows that this is not the node that had the path or pid at `time`.
    fn yields_to(&self, other: &Self, reader: &Reader<'_>, host: &str, time: Time) -> Result<bool> {
        let is_comparable = self.node != other.node && self.container == other.container;
        let Some(seen) = other.seen.filter(|_| is_comparable && other.is_there_by(time)) else {
            return Ok(false);
        };
        let skew = if self.is_external || other.is_external { SENSOR_SKEW_NS } else { 0 };
        let earliest = |time: Time| Time(time.0.saturating_sub(skew));
        let was_gone = self.until <= earliest(seen) && self.last_known() < other.last_known();
        if other.is_import && !self.is_import {
            return Ok(was_gone && !may_be_recorded(reader, host, seen));
        }
        if was_gone || self.began.is_some_and(|began| time < earliest(began)) {
            return Ok(true);
        }
        match other.began.map(earliest) {
            Some(began) if self.last_known() < Some(began) => {
                Ok(!self.has_flows_since(reader, began)?)
            }
            _ => Ok(false),
        }
    }

    /// A source does not name a file again each time that it is used.
    fn has_flows_since(&self, reader: &Reader<'_>, time: Time) -> Result<bool> {
        let object = self.node.object;
        let mut places = reader.occurrences(&[object], EdgeSides::Both)?.swap_remove(0);
        places.retain(|place| {
            reader.manifest.is_import(reader.slice(place.slice)) == self.is_import
                && reader.source_span(place.slice).end >= time
        });
        for direction in [Direction::Back, Direction::Forward] {
            let since = Span::new(time, Time::MAX);
            let mut edges = EdgeIter::new(reader, object, &places[..], direction, direction, since);
            if edges.next().transpose()?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Whether a recording covers `time`, or a live one will.
fn may_be_recorded(reader: &Reader<'_>, host: &str, time: Time) -> bool {
    let sources = reader.manifest.sources.values();
    sources.filter(|source| !source.is_import() && source.host() == host).any(|source| {
        source.span.start <= time && (time <= source.span.end || source.state == SourceState::Live)
    })
}

/// Takes out, and returns, those that another shows not to have had the path or pid at `time`. One always stays.
pub(super) fn take_superseded(
    rivals: &mut Vec<Rival>,
    reader: &Reader<'_>,
    host: &str,
    time: Time,
) -> Result<Vec<Rival>> {
    let mut superseded = Vec::new();
    for index in (0..rivals.len()).rev() {
        let mut yields = false;
        for other in rivals.iter() {
            yields = yields || rivals[index].yields_to(other, reader, host, time)?;
        }
        if yields {
            superseded.push(rivals.remove(index));
        }
    }
    superseded.retain(|gone| rivals.iter().all(|rival| rival.node != gone.node));
    Ok(superseded)
}

/// The first, unless another has a later life of the same file or got the name after the first had lost it.
pub(super) fn main(rivals: &[Rival], time: Time) -> Option<NodeId> {
    let first = rivals.first()?;
    let succeeds = |other: &&Rival| {
        let is_later = if other.node.object == first.node.object {
            other.node.version_start > first.node.version_start
        } else {
            first.is_outdated && other.seen > first.seen
        };
        is_later && other.is_there_by(time)
    };
    Some(rivals.iter().find(succeeds).unwrap_or(first).node)
}
