//! From a target to the nodes that a trace starts at.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow::{Break, Continue};

use super::budget::{Limit, Meter};
use super::condition::{self, Condition};
use super::holders;
use super::kinds::{Among, SourceKind};
use super::matches::{Matches, Position};
use super::rivals::{self, Rival};
use super::site::{self, Site};
use super::{Target, candidates, no_match};
use crate::object::Object;
use crate::store::Reader;
use crate::text::{escape, split_stored_name, unescape};
use crate::{Error, NodeId, Result, Span, Time};

/// Of one file's lives, for a note.
const MAX_COUNTED: usize = 10_000;

#[derive(Default)]
pub(super) struct Roots {
    pub nodes: Vec<NodeId>,
    /// There may be more matches than this allowed.
    pub limit: Option<Limit>,
    pub notes: Vec<String>,
    /// The node that `show` takes. There is none if the foremost sources have several matches.
    pub main: Option<NodeId>,
    /// What a path or a pid means to each kind of source, recordings first.
    holders: Vec<Rival>,
    /// The host and the containers of the first kind of source that has a holder.
    host: Option<String>,
    containers: BTreeSet<Vec<u8>>,
    /// The nodes that the path or pid has meant at any time, with doubles, and whether there are more.
    meant: Vec<NodeId>,
    has_meant_more: bool,
}

impl Roots {
    /// The nodes that each stand for the whole target in some kind of source.
    pub fn subjects(&self) -> BTreeSet<NodeId> {
        self.holders.iter().map(|holder| holder.node).chain(self.main).collect()
    }

    /// The target is no longer one node, since its units are roots too.
    pub fn forget_subjects(&mut self) {
        self.main = None;
        self.holders.clear();
    }

    fn add_imported(&mut self, target: &Target, imported: Self) {
        let known = BTreeSet::from_iter(self.nodes.iter().copied());
        self.nodes.extend(imported.nodes.iter().filter(|node| !known.contains(node)));
        let added = self.nodes.len() - known.len();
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
        self.meant.extend(imported.meant);
        self.has_meant_more |= imported.has_meant_more;
    }

    /// Keeps the holders that can be the node that had a path or a pid at `time`, and notes the others.
    fn settle_holders(&mut self, reader: &Reader<'_>, target: &Target, time: Time) -> Result<()> {
        if self.holders.len() < 2 {
            return Ok(());
        }
        let host = self.host.as_deref().unwrap_or_default();
        for gone in rivals::take_superseded(&mut self.holders, reader, host, time)? {
            self.nodes.retain(|&node| node != gone.node);
            self.notes.push(format!("at another time, {target} was {}", gone.describe()));
        }
        self.main = rivals::main(&self.holders, time);
        Ok(())
    }

    /// Notes what else a path or a pid has meant, and which root comes from which kind of source.
    fn explain_holders(&mut self, target: &Target) {
        let mut meant = std::mem::take(&mut self.meant);
        meant.sort_unstable();
        meant.dedup();
        let others = meant.len().saturating_sub(self.nodes.len().max(1));
        if others > 0 {
            let is_uncounted = self.has_meant_more || others >= MAX_COUNTED / 2;
            let least = if is_uncounted { "at least " } else { "" };
            let note = format!(
                "{target} has also meant {least}{others} other node(s), which a search lists"
            );
            self.notes.insert(0, note);
        }
        if self.holders.iter().any(|holder| holder.node != self.holders[0].node) {
            let list = Vec::from_iter(self.holders.iter().map(Rival::describe)).join(", ");
            self.notes
                .insert(0, format!("{target} is a different node in each kind of source: {list}"));
        }
    }
}

pub(super) struct Finder<'a> {
    pub reader: &'a Reader<'a>,
    pub site: &'a Site<'a>,
    pub meter: &'a Meter<'a>,
    /// When the name is asked for.
    pub time: Time,
    /// Where a target has many matches, those that were not there in this time are left out.
    pub during: Span,
    pub max_nodes: usize,
}

impl Finder<'_> {
    /// A path or a pid picks the one node that had it in each kind of source; other targets pick all that match.
    pub fn roots(&self, target: &Target) -> Result<Roots> {
        let nothing = || Err(Error::NoMatch(no_match::explain(self, target)?));
        self.find(target)?.map_or_else(nothing, Ok)
    }

    pub fn find(&self, target: &Target) -> Result<Option<Roots>> {
        let mut roots = if self.reader.manifest.has_recordings_and_imports()
            && !matches!(target, Target::Id(_))
        {
            self.find_in_recordings_and_imports(target)?
        } else {
            self.find_in_site(target, None)?
        };
        if let Some(roots) = &mut roots {
            roots.settle_holders(self.reader, target, self.time)?;
            roots.explain_holders(target);
        }
        Ok(roots)
    }

    /// Recordings are asked as if there were no imports, which then add their roots.
    fn find_in_recordings_and_imports(&self, target: &Target) -> Result<Option<Roots>> {
        let [recordings, imports] =
            [Among::Recordings, Among::Imports].map(|it| self.site.among(it));
        let imports = Finder { site: &imports, ..*self };
        let Some(mut roots) = Finder { site: &recordings, ..*self }.find_in_site(target, None)?
        else {
            return imports.find_in_site(target, None);
        };
        // Half of the room is left for what the recorded roots lead to.
        let max_nodes = self.max_nodes.saturating_sub(roots.nodes.len()) / 2;
        match (Finder { max_nodes, ..imports }).find_in_site(target, Some(&roots)) {
            Ok(Some(imported)) => roots.add_imported(target, imported),
            Ok(None) => {}
            Err(Error::Ambiguous(why)) => roots.notes.push(format!("in imported logs, {why}")),
            Err(error) => return Err(error),
        }
        Ok(Some(roots))
    }

    /// Imports keep to the host and the containers of the `recorded` roots.
    fn find_in_site(&self, target: &Target, recorded: Option<&Roots>) -> Result<Option<Roots>> {
        for condition in condition::readings(self.reader, target, self.site, self.time)? {
            let respelt = match (&condition, target) {
                (Condition::Path(path), Target::File(given))
                    if path != given && unescape(given).as_ref() != Some(path) =>
                {
                    Some(format!("{target} is taken as {}", escape(path)))
                }
                _ => None,
            };
            let mut roots = match condition {
                Condition::Path(_) | Condition::Pid { .. } => {
                    self.one(target, &condition, recorded)?
                }
                Condition::Id(id) => self.by_id(id)?,
                _ => self.all(target, condition)?,
            };
            if !roots.nodes.is_empty() || roots.limit.is_some() || !roots.notes.is_empty() {
                roots.notes.extend(respelt);
                return Ok(Some(roots));
            }
        }
        Ok(None)
    }

    /// A node whose facts were lost still has its edges.
    fn by_id(&self, id: NodeId) -> Result<Roots> {
        let is_stored = candidates::postings(self.reader, &Condition::Id(id))?.encoded_len() > 0;
        let objects = self.reader.objects(&[id.object])?;
        let mut roots = Roots::default();
        let is_here = |object: &&Object| is_stored && object.views().any(|it| self.site.has(it));
        let Some(object) = objects.iter().find(is_here) else { return Ok(roots) };
        let node = object.node_at(id.version_start);
        roots.main = Some(node);
        roots.nodes.push(node);
        // The first recorded life had this id until an import showed earlier lives.
        let recorded = object.recorded_node_at(id.version_start);
        if id.version_start == Time::MIN && recorded != node && object.is_first_version(recorded) {
            roots.nodes.push(recorded);
            roots.notes.push(format!(
                "an import shows that id:{id} began anew before the recordings, which have it as id:{recorded}"
            ));
        }
        Ok(roots)
    }

    fn all(&self, target: &Target, condition: Condition) -> Result<Roots> {
        let (conditions, meter) = ([vec![condition]], self.meter.afresh());
        let (mut roots, mut untimely) = (Roots::default(), None);
        let matches = Matches::new(self.reader, self.site, &conditions, None)?;
        let stop = matches.latest_first(self.during.end).visit(
            Position::default(),
            &meter,
            |at, node| {
                // A signal can reach a process that has ended, and nothing comes of it.
                if at.object.active_span(node).intersection(self.during).is_none() {
                    untimely.get_or_insert(node);
                } else if roots.nodes.len() < self.max_nodes.max(1) {
                    // As much again is left for what they lead to.
                    (0..2).for_each(|_| meter.spend_on_node(&at.object));
                    meter.spend(at.object.rendered_bytes());
                    roots.nodes.push(node);
                } else {
                    return Break(());
                }
                Continue(())
            },
        )?;
        roots.nodes.extend(untimely.filter(|_| roots.nodes.is_empty()));
        roots.nodes.sort_unstable();
        roots.limit = stop.map(|(_, limit)| limit.unwrap_or(Limit::MaxNodes));
        if let (&[only], None) = (&roots.nodes[..], roots.limit) {
            roots.main = Some(only);
        }
        roots.notes.extend(roots.limit.map(|_| { let count = roots.nodes.len();
        let imported = if self.site.among == Among::Imports { "imported " } else { "" };
            format!("only the latest {count} {imported}match(es) of {target} were traced; a search lists all")
        }));
        Ok(roots)
    }

    fn one(
        &self,
        target: &Target,
        condition: &Condition,
        recorded: Option<&Roots>,
    ) -> Result<Roots> {
        let Self { reader, site, time, .. } = *self;
        let by_kind = match condition {
            Condition::Path(path) => holders::named_by_kind(reader, path, site, time)?,
            _ => {
                let postings = candidates::postings(reader, condition)?;
                let has_pid =
                    |object: &Object| condition.accepts(object, object.node_at(time), site);
                holders::nearest(reader, &postings, site, time, has_pid)?
            }
        };
        let mut roots = Roots::default();
        let all = by_kind.values().flat_map(|found| &found.objects);
        let mut hosts = BTreeSet::from_iter(all.filter_map(Object::host));
        if let Some(recorded) = recorded {
            roots.host.clone_from(&recorded.host);
            roots.containers.clone_from(&recorded.containers);
        }
        if let Some(host) = &roots.host {
            hosts.remove(&**host);
            if !hosts.is_empty() {
                let list = site::list(hosts.into_iter().map(str::as_bytes));
                roots.notes.push(format!(
                    "{target} is also in imported logs of other hosts ({list}); ask for one with --host"
                ));
            }
        } else if hosts.len() > 1 {
            let list = site::list(hosts.into_iter().map(str::as_bytes));
            return Err(Error::Ambiguous(format!(
                "{target} is on several hosts ({list}); pick one with --host"
            )));
        } else {
            roots.host = hosts.pop_first().map(str::to_owned);
        }
        for (kind, mut found) in by_kind {
            found
                .objects
                .retain(|object| object.host().is_none_or(|it| roots.host.as_deref() == Some(it)));
            roots.has_meant_more |= found.has_more;
            for object in &found.objects {
                roots.meant.extend(self.matching_lives(object, condition));
            }
            add_holders(&mut roots, target, kind, self.pick_each(kind, &found.objects, condition))?;
        }
        roots.main = roots.nodes.first().copied();
        Ok(roots)
    }

    fn matching_lives(&self, object: &Object, condition: &Condition) -> Vec<NodeId> {
        let Condition::Path(path) = condition else { return vec![object.node_at(self.time)] };
        let names = object.all_names().iter().filter(|name| {
            let (container, name) = split_stored_name(&name.path);
            name == path && self.site.has_container(container)
        });
        names.flat_map(|name| object.nodes_in(name.held)).take(MAX_COUNTED).collect()
    }

    /// The node that had a path or a pid, in each container that has had one.
    fn pick_each<'a>(
        &self,
        kind: SourceKind<'_>,
        objects: &'a [Object],
        condition: &Condition,
    ) -> Picked<'a> {
        if let Condition::Path(path) = condition {
            let holders = holders::pick_each(objects, path, self.site, self.time).into_iter();
            return holders
                .map(|(container, it)| (container, Rival::of_file(kind, container, &it)))
                .collect();
        }
        let mut images = BTreeMap::<_, Vec<_>>::new();
        for image in objects {
            let outer = image.program().map(|program| program.pid);
            let is_inner = !matches!(condition, Condition::Pid { pid, .. } if outer == Some(*pid));
            let is_apart = is_inner && self.site.container.is_none();
            images
                .entry(if is_apart { site::container_of(image) } else { &[] })
                .or_default()
                .push(image);
        }
        let pick = |(container, images): (&'a [u8], Vec<&Object>)| {
            let images = images.into_iter().map(|it| Rival::of_process(kind, container, it));
            Some((container, image_at(images, self.time)?))
        };
        images.into_iter().filter_map(pick).collect()
    }
}

/// The holder in each container.
type Picked<'a> = BTreeMap<&'a [u8], Rival>;

/// Only the first kind of source that has a holder can make a target ambiguous.
fn add_holders(
    roots: &mut Roots,
    target: &Target,
    kind: SourceKind<'_>,
    mut picked: Picked<'_>,
) -> Result<()> {
    if BTreeSet::from_iter(picked.values().map(|holder| holder.node)).len() > 1 {
        let list = site::list(picked.keys().copied());
        let why = format!("{target} is in several containers ({list}); pick one with --container");
        if roots.containers.is_empty() {
            return Err(Error::Ambiguous(why));
        }
        roots.notes.push(format!("in {kind}, {why}"));
        picked.retain(|container, _| roots.containers.contains(*container));
    }
    if roots.containers.is_empty() {
        roots.containers = picked.keys().map(|container| container.to_vec()).collect();
    }
    let by_node = BTreeMap::from_iter(picked.into_values().map(|holder| (holder.node, holder)));
    for (node, holder) in by_node {
        roots.holders.push(holder);
        if !roots.nodes.contains(&node) {
            roots.nodes.push(node);
        }
    }
    Ok(())
}

/// The last image to have started by `time`, or else the first.
fn image_at(images: impl Iterator<Item = Rival>, time: Time) -> Option<Rival> {
    let (started, later): (Vec<_>, Vec<_>) = images.partition(|image| image.seen() <= Some(time));
    let order = |image: &Rival| (image.seen(), image.node);
    started.into_iter().max_by_key(order).or_else(|| later.into_iter().min_by_key(order))
}
