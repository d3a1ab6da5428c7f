//! From a target to the nodes that a trace starts at.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow::{Break, Continue};

use super::budget::{Limit, Meter};
use super::condition::{self, Condition};
use super::holders::{self, Nearest};
use super::matches::{Matches, Position};
use super::site::{self, Site};
use super::{Target, candidates, no_match};
use crate::object::Object;
use crate::store::Reader;
use crate::text::{escape, split_name, unescape};
use crate::{Error, NodeId, Result, Span, Time};

/// Of one file's lives, for a note.
const MAX_COUNTED: usize = 10_000;

#[derive(Default)]
pub(super) struct Roots {
    pub nodes: Vec<NodeId>,
    /// There may be more matches than this allowed.
    pub limit: Option<Limit>,
    pub notes: Vec<String>,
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
    /// A path or a pid picks the one node that had it; other targets pick all that match.
    pub fn roots(&self, target: &Target) -> Result<Roots> {
        let nothing = || Err(Error::NoMatch(no_match::explain(self, target)?));
        self.find(target)?.map_or_else(nothing, Ok)
    }

    pub fn find(&self, target: &Target) -> Result<Option<Roots>> {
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
                Condition::Path(_) | Condition::Pid { .. } => self.one(target, &condition)?,
                Condition::Id(id) => self.by_id(id)?,
                _ => self.all(target, condition)?,
            };
            if !roots.nodes.is_empty() || roots.limit.is_some() {
                roots.notes.extend(respelt);
                return Ok(Some(roots));
            }
        }
        Ok(None)
    }

    /// A node whose facts were lost still has its edges.
    fn by_id(&self, id: NodeId) -> Result<Roots> {
        let is_stored = candidates::postings(self.reader, &Condition::Id(id))?.bytes() > 0;
        let objects = self.reader.objects(&[id.object])?;
        let found = objects.iter().filter(|object| is_stored && self.site.has(object));
        Ok(Roots {
            nodes: found.map(|object| object.node_at(id.born)).collect(),
            ..Roots::default()
        })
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
                if at.object.activity(node).overlap(self.during).is_none() {
                    untimely.get_or_insert(node);
                } else if roots.nodes.len() < self.max_nodes.max(1) {
                    // As much again is left for what they lead to.
                    (0..2).for_each(|_| meter.spend_on_node(&at.object));
                    meter.spend(at.object.shown_bytes());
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
        roots.notes.extend(roots.limit.map(|_| {
            let count = roots.nodes.len();
            format!("only the latest {count} match(es) of {target} were traced; a search lists all")
        }));
        Ok(roots)
    }

    fn one(&self, target: &Target, condition: &Condition) -> Result<Roots> {
        let Self { reader, site, time, .. } = *self;
        let matches = |object: &Object| {
            let Condition::Path(path) = condition else {
                return usize::from(condition.accepts(object, object.node_at(time), site));
            };
            let names = object.all_names().iter().filter(|name| {
                let (container, name) = split_name(&name.path);
                name == path && site.has_container(container)
            });
            let lives = names.flat_map(|name| object.nodes_in(name.held));
            BTreeSet::from_iter(lives.take(MAX_COUNTED)).len()
        };
        let Nearest { objects, has_more } = match condition {
            Condition::Path(path) => holders::named(reader, path, site, time)?,
            _ => {
                let postings = candidates::postings(reader, condition)?;
                holders::nearest(reader, &postings, site, time, |object| matches(object) > 0)?
            }
        };
        let hosts: BTreeSet<_> = objects.iter().filter_map(Object::host).collect();
        if hosts.len() > 1 {
            let list = site::list(hosts.into_iter().map(str::as_bytes));
            return Err(Error::Ambiguous(format!(
                "{target} is on several hosts ({list}); pick one with --host"
            )));
        }
        let picked = self.pick_each(&objects, condition);
        let distinct: BTreeSet<_> = picked.values().copied().collect();
        if distinct.len() > 1 {
            let list = site::list(picked.into_keys());
            return Err(Error::Ambiguous(format!(
                "{target} is in several containers ({list}); pick one with --container"
            )));
        }
        let others = objects.iter().map(matches).sum::<usize>().saturating_sub(1);
        let notes = Vec::from_iter((others > 0).then(|| {
            let least = if has_more || others >= MAX_COUNTED / 2 { "at least " } else { "" };
            format!("{target} has also meant {least}{others} other node(s), which a search lists")
        }));
        Ok(Roots { nodes: Vec::from_iter(distinct), limit: None, notes })
    }

    /// The node that had a path or a pid, in each container that has had one.
    fn pick_each<'a>(
        &self,
        objects: &'a [Object],
        condition: &Condition,
    ) -> BTreeMap<&'a [u8], NodeId> {
        if let Condition::Path(path) = condition {
            let holders = holders::pick_each(objects, path, self.site, self.time).into_iter();
            return holders.map(|(container, holder)| (container, holder.node)).collect();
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
        let pick =
            |(container, images): (_, Vec<_>)| Some((container, image_at(&images, self.time)?));
        images.into_iter().filter_map(pick).collect()
    }
}

/// The last image to have started by `time`, or else the first.
fn image_at(images: &[&Object], time: Time) -> Option<NodeId> {
    let starts = images.iter().map(|image| {
        let node = image.node_at(Time::MIN);
        (image.started().or(image.description(node).map(|(seen, ..)| seen)), node)
    });
    let last = starts.clone().filter(|&(start, _)| start <= Some(time)).max();
    last.or_else(|| starts.min()).map(|(_, node)| node)
}
