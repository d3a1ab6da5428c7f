//! Decides between the holders that several kinds of source have for one path or pid.
//!
//! Two kinds can have different ids for the same file or process. So each kind's holder stays a root, unless
//! another holder shows that it was a different file or process at a different time.
//!
//! A *holder* is the file or process that had the path or pid at some time. A *kind of source* is a
//! sensor, together with whether its log was recorded or imported. A *root* is a node at which a
//! trace starts.

use super::holders::PathHolder;
use crate::object::Object;
use crate::query::source_kind::SourceKind;
use crate::store::{EdgeIter, EdgeSides, Reader};
use crate::{Direction, NodeId, Result, SourceState, Span, Time};

/// How far apart two sensors may timestamp one event.
const SENSOR_SKEW_NS: u64 = 100_000_000;

/// The node that had a path or a pid, according to one kind of source.
pub(super) struct SourceHolder {
    /// The kind of source as notes display it.
    kind_name: String,
    is_import: bool,
    is_external: bool,
    container: Vec<u8>,
    pub node: NodeId,
    /// When the node was seen with the path or pid.
    pub seen: Option<Time>,
    /// When the node was created, truncated or started, if that is known.
    began: Option<Time>,
    /// When the node lost the name or exited, or `Time::MAX`.
    until: Time,
    /// Whether the node is recorded, and only an import shows that it has lost the name.
    is_outdated: bool,
}

impl SourceHolder {
    pub fn from_file(kind: SourceKind<'_>, container: &[u8], holder: &PathHolder<'_>) -> Self {
        Self {
            seen: Some(holder.seen),
            began: Some(holder.node.version_start).filter(|&start| start != Time::MIN),
            until: holder.until,
            is_outdated: holder.is_outdated,
            ..Self::without_times(kind, container, holder.node)
        }
    }

    pub fn from_process(kind: SourceKind<'_>, container: &[u8], process: &Object) -> Self {
        let node = process.node_at(Time::MIN);
        let ended = process.ended().filter(|_| process.has_recorded_end());
        Self {
            seen: process.started().or(process.described(node).map(|described| described.time)),
            began: process.started().filter(|_| !process.is_preexisting()),
            until: ended.map_or(Time::MAX, |end| end.time),
            ..Self::without_times(kind, container, node)
        }
    }

    fn without_times(kind: SourceKind<'_>, container: &[u8], node: NodeId) -> Self {
        Self {
            kind_name: kind.to_string(),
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

    /// Describes the holder for a note.
    pub fn describe(&self) -> String {
        let Self { node, kind_name, .. } = self;
        match self.seen {
            Some(time) => format!("id:{node} ({kind_name}, seen at {time})"),
            None => format!("id:{node} ({kind_name})"),
        }
    }

    /// Returns the last time at which the node is known to have had the path or pid.
    fn last_known(&self) -> Option<Time> {
        self.seen.max(self.began)
    }

    fn is_known_by(&self, time: Time) -> bool {
        self.last_known().is_some_and(|known| known <= time)
    }

    /// Whether `other` shows that this is not the node that had the path or pid at `time`.
    fn is_superseded_by(
        &self,
        other: &Self,
        reader: &Reader<'_>,
        host: &str,
        time: Time,
    ) -> Result<bool> {
        if self.node == other.node || self.container != other.container || !other.is_known_by(time)
        {
            return Ok(false);
        }
        let Some(other_seen) = other.seen else { return Ok(false) };
        let skew_ns = if self.is_external || other.is_external { SENSOR_SKEW_NS } else { 0 };
        let minus_skew = |time: Time| Time(time.0.saturating_sub(skew_ns));

        let was_gone =
            self.until <= minus_skew(other_seen) && self.last_known() < other.last_known();
        // An import can supersede a recorded node only at a time that no recording covers.
        if other.is_import && !self.is_import {
            return Ok(was_gone && !may_be_recorded(reader, host, other_seen));
        }
        let had_not_begun = self.began.is_some_and(|began| time < minus_skew(began));
        if was_gone || had_not_begun {
            return Ok(true);
        }
        match other.began.map(minus_skew) {
            Some(other_began) if self.last_known() < Some(other_began) => {
                Ok(!self.has_flows_since(reader, other_began)?)
            }
            _ => Ok(false),
        }
    }

    /// Whether the node was used from `time` on. Its sightings cannot tell, since a source does not name a
    /// file again each time that the file is used.
    fn has_flows_since(&self, reader: &Reader<'_>, time: Time) -> Result<bool> {
        let object = self.node.object;
        let mut occurrences = reader.occurrences(&[object], EdgeSides::Both)?.swap_remove(0);
        occurrences.retain(|occurrence| {
            reader.manifest.is_import(reader.slice(occurrence.slice)) == self.is_import
                && reader.source_span(occurrence.slice).end >= time
        });
        let since = Span::new(time, Time::MAX);
        for direction in [Direction::Back, Direction::Forward] {
            let mut edges =
                EdgeIter::new(reader, object, &occurrences, direction, direction, since);
            if edges.next().transpose()?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Whether a recording of the host covers `time`, or a live one will.
fn may_be_recorded(reader: &Reader<'_>, host: &str, time: Time) -> bool {
    let sources = reader.manifest.sources.values();
    sources.filter(|source| !source.is_import() && source.host() == host).any(|source| {
        source.span.start <= time && (time <= source.span.end || source.state == SourceState::Live)
    })
}

/// Removes each holder that another shows not to have had the path or pid at `time`. At least one always
/// stays. Returns the removed holders, except those whose node is also that of a holder that stays.
pub(super) fn remove_superseded(
    holders: &mut Vec<SourceHolder>,
    reader: &Reader<'_>,
    host: &str,
    time: Time,
) -> Result<Vec<SourceHolder>> {
    let mut superseded = Vec::new();
    for index in (0..holders.len()).rev() {
        for other_index in 0..holders.len() {
            if holders[index].is_superseded_by(&holders[other_index], reader, host, time)? {
                superseded.push(holders.remove(index));
                break;
            }
        }
    }
    superseded.retain(|removed| holders.iter().all(|holder| holder.node != removed.node));
    Ok(superseded)
}

/// Returns the node that `show` takes. That is the first holder's, unless another holder has a later version
/// of the same file, or got the name after the first had lost it.
pub(super) fn primary_node(holders: &[SourceHolder], time: Time) -> Option<NodeId> {
    let first = holders.first()?;
    let succeeds_first = |other: &&SourceHolder| {
        let is_later = if other.node.object == first.node.object {
            other.node.version_start > first.node.version_start
        } else {
            first.is_outdated && other.seen > first.seen
        };
        is_later && other.is_known_by(time)
    };
    Some(holders.iter().find(succeeds_first).unwrap_or(first).node)
}
