//! [`Roots`]: the nodes that a target means, with notes on what else it could have meant.
//!
//! `root_finder` fills this in, one kind of source at a time.
//!
//! A *kind of source* is a sensor, together with whether its log was recorded or imported. Each
//! kind has its own *holder*: the node that had the target's path or pid at the time.

use std::collections::{BTreeMap, BTreeSet};

use super::precedence::{self, SourceHolder};
use super::scope::list_names;
use crate::query::budget::Limit;
use crate::query::source_kind::SourceKind;
use crate::query::target::Target;
use crate::store::Reader;
use crate::{Error, NodeId, Result, Time};

/// The most versions of one file that are counted for the note on what else a path has meant.
pub(super) const MAX_COUNTED_VERSIONS: usize = 10_000;

/// The holder of a path or a pid in each container. The host's container id is empty.
pub(super) type HoldersByContainer<'a> = BTreeMap<&'a [u8], SourceHolder>;

#[derive(Default)]
pub(in crate::query) struct Roots {
    pub nodes: Vec<NodeId>,
    /// The limit that ended the search for matches, of which there may then be more.
    pub limit: Option<Limit>,
    pub notes: Vec<String>,
    /// The one node that `show` takes. There is none if the preferred sources have several matches.
    pub primary: Option<NodeId>,

    // The remaining fields are set only for a path or a pid.
    /// The target's holder in each kind of source, recordings first.
    pub(super) holders: Vec<SourceHolder>,
    /// The host of the first kind of source that has a holder. Later kinds are confined to it.
    pub(super) host: Option<String>,
    /// The containers of the first kind of source that has a holder.
    pub(super) containers: BTreeSet<Vec<u8>>,
    /// The nodes that have had the path or pid at any time, with duplicates.
    pub(super) all_time_matches: Vec<NodeId>,
    /// Whether `all_time_matches` is incomplete.
    pub(super) has_more_matches: bool,
}

impl Roots {
    /// Returns the nodes that each stand for the whole target in some kind of source.
    pub fn subjects(&self) -> BTreeSet<NodeId> {
        self.holders.iter().map(|holder| holder.node).chain(self.primary).collect()
    }

    /// Records that no single node stands for the target any more, because its units are roots too.
    pub fn forget_subjects(&mut self) {
        self.primary = None;
        self.holders.clear();
    }

    /// Adds the holders that one kind of source has. If they are different nodes in several containers, that
    /// is an error for the first kind that has any. A later kind is confined to the first one's containers.
    pub(super) fn add_holders(
        &mut self,
        target: &Target,
        kind: SourceKind<'_>,
        mut holders: HoldersByContainer<'_>,
    ) -> Result<()> {
        let nodes: BTreeSet<_> = holders.values().map(|holder| holder.node).collect();
        if nodes.len() > 1 {
            let list = list_names(holders.keys().copied());
            let reason =
                format!("{target} is in several containers ({list}); pick one with --container");
            if self.containers.is_empty() {
                return Err(Error::Ambiguous(reason));
            }
            self.notes.push(format!("in {kind}, {reason}"));
            holders.retain(|container, _| self.containers.contains(*container));
        }
        if self.containers.is_empty() {
            self.containers = holders.keys().map(|container| container.to_vec()).collect();
        }
        let by_node: BTreeMap<_, _> =
            holders.into_values().map(|holder| (holder.node, holder)).collect();
        for (node, holder) in by_node {
            self.holders.push(holder);
            if !self.nodes.contains(&node) {
                self.nodes.push(node);
            }
        }
        Ok(())
    }

    /// Adds the roots that the imports have to those of the recordings.
    pub(super) fn merge_imported(&mut self, target: &Target, imported: Self) {
        let recorded: BTreeSet<_> = self.nodes.iter().copied().collect();
        self.nodes.extend(imported.nodes.iter().filter(|node| !recorded.contains(node)));
        let added = self.nodes.len() - recorded.len();
        // If both have holders, `add_holder_notes` lists them.
        if added > 0 && (self.holders.is_empty() || imported.holders.is_empty()) {
            self.notes.push(format!("{added} match(es) of {target} are only in imported logs"));
        }
        self.limit = self.limit.max(imported.limit);
        for note in imported.notes {
            if !self.notes.contains(&note) {
                self.notes.push(note);
            }
        }
        self.holders.extend(imported.holders);
        self.all_time_matches.extend(imported.all_time_matches);
        self.has_more_matches |= imported.has_more_matches;
    }

    /// Removes the holders that cannot be the node that had the path or pid at `time`, with a note for each.
    pub(super) fn remove_superseded_holders(
        &mut self,
        reader: &Reader<'_>,
        target: &Target,
        time: Time,
    ) -> Result<()> {
        if self.holders.len() < 2 {
            return Ok(());
        }
        let host = self.host.as_deref().unwrap_or_default();
        for removed in precedence::remove_superseded(&mut self.holders, reader, host, time)? {
            self.nodes.retain(|&node| node != removed.node);
            self.notes.push(format!("at another time, {target} was {}", removed.describe()));
        }
        self.primary = precedence::primary_node(&self.holders, time);
        Ok(())
    }

    /// Adds notes on how many other nodes have had the path or pid, and on which root comes from which kind
    /// of source.
    pub(super) fn add_holder_notes(&mut self, target: &Target) {
        let mut matches = std::mem::take(&mut self.all_time_matches);
        matches.sort_unstable();
        matches.dedup();
        let others = matches.len().saturating_sub(self.nodes.len().max(1));
        if others > 0 {
            let is_lower_bound = self.has_more_matches || others >= MAX_COUNTED_VERSIONS / 2;
            let at_least = if is_lower_bound { "at least " } else { "" };
            let note = format!(
                "{target} has also meant {at_least}{others} other node(s), which a search lists"
            );
            self.notes.insert(0, note);
        }
        if self.holders.iter().any(|holder| holder.node != self.holders[0].node) {
            let descriptions: Vec<_> = self.holders.iter().map(SourceHolder::describe).collect();
            let list = descriptions.join(", ");
            let note = format!("{target} is a different node in each kind of source: {list}");
            self.notes.insert(0, note);
        }
    }
}
