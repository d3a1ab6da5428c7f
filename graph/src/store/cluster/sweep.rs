//! Housekeeping. Each step deletes first and says so in the log afterwards, so any process can do it again.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::Cluster;
use super::blobs::{Draft, Name};
use super::drawers::{self, hour};
use super::ledger::{Drawer, Step, Waste};
use super::log::{Local, json, volume};
use super::schema::Cql;
use super::session::request;
use super::{originals, pieces};
use crate::{Result, Time};

/// For the queries that began before something was retired. A server's take ten minutes at most.
const GRACE_NS: u64 = 15 * 60 * 1_000_000_000;
const WASTE_AT_ONCE: usize = 4096;
/// After so many hours, no commit is still to come for what a drawer lists.
const DRAWER_HOURS: u64 = 3;
/// A checkpoint is due after this many entries, or one for every `SLICES_FOR_ENTRY`.
const MIN_ENTRIES: u64 = 1024;
const SLICES_FOR_ENTRY: usize = 64;

impl Cluster {
    pub(super) fn delete_waste(&self, now: Time) -> Result<()> {
        loop {
            let (first, due) = self.log.look(|ledger, _| {
                let due = ledger
                    .waste
                    .iter()
                    .take_while(|(time, _)| time.0.saturating_add(GRACE_NS) < now.0);
                (ledger.first_waste, Vec::from_iter(due.take(WASTE_AT_ONCE).cloned()))
            });
            if due.is_empty() {
                return Ok(());
            }
            let (mut requests, mut streams) = (Vec::new(), BTreeMap::new());
            for (time, waste) in &due {
                match waste {
                    Waste::Blob(blob) => requests.extend(blob.deletion()),
                    Waste::Pieces(stream, ends) => {
                        let (all, last) = streams.entry(stream).or_insert((ends.clone(), *time));
                        // A stream that has begun again keeps its two lives apart.
                        if ends.start() < all.end() && ends != all {
                            requests.extend(pieces::deletion(&self.log, stream, all, *last));
                            *all = ends.clone();
                        }
                        (*all, *last) = (*all.start()..=*ends.end(), *time);
                    }
                }
            }
            for (stream, (ends, time)) in streams {
                requests.extend(pieces::deletion(&self.log, stream, &ends, time));
            }
            self.log.session.send_all(requests)?;
            self.log.append(&[Step::Swept(first + due.len() as u64)])?;
        }
    }

    /// Those that were written, and whose commit never came.
    pub(super) fn delete_orphans(&self, now: Time) -> Result<()> {
        let is_due =
            |(_, it): &(Name, Drawer)| !it.has_originals && it.hour + DRAWER_HOURS < hour(now);
        let due = Vec::from_iter(
            self.log.look(|ledger, _| ledger.drawers.clone()).into_iter().filter(is_due),
        );
        if due.is_empty() {
            return Ok(());
        }
        let close = |&(name, drawer): &(Name, Drawer)| {
            Step::Drawer(name, Some(Drawer { is_closed: true, ..drawer }))
        };
        self.log.append(&Vec::from_iter(due.iter().map(close)))?;
        let (ledger, manifest) =
            self.log.look(|ledger, manifest| (ledger.clone(), manifest.clone()));
        let waste = ledger
            .waste
            .iter()
            .filter_map(|(_, it)| if let Waste::Blob(blob) = it { Some(blob) } else { None });
        let slices =
            manifest.stored_slices().filter_map(|slice| Some(&slice.location.as_ref()?.blob));
        let others = ledger.kept.values().chain(ledger.checkpoints.iter().map(|it| &it.1));
        let used = HashSet::from_iter(slices.chain(waste).chain(others).map(|blob| blob.name));
        for (name, _) in due {
            let mut filed = drawers::contents(&self.log, &[name], None)?;
            let hours = HashSet::from_iter(
                filed.iter().filter_map(|it| Some(hour(it.original.as_ref()?.arrived))),
            );
            let mut listed = HashSet::default();
            for (drawer, _) in originals::drawers(&self.log, |drawer| hours.contains(&drawer.hour))
            {
                listed.extend(
                    drawers::contents(&self.log, &[drawer], None)?.iter().map(|it| it.blob.name),
                );
            }
            // A drawer whose held parts have moved meanwhile would have seemed empty.
            self.log.refresh()?;
            if originals::drawers(&self.log, |it| hours.contains(&it.hour))
                .iter()
                .any(|it| !ledger.drawers.contains_key(&it.0))
            {
                return Ok(());
            }
            filed.retain(|it| !used.contains(&it.blob.name) && !listed.contains(&it.blob.name));
            self.log.session.send_all(filed.iter().flat_map(|it| it.blob.deletion()).collect())?;
            self.log.session.send(request(Cql::DropDrawer, (name.key(),)))?;
            self.log.append(&[Step::Drawer(name, None)])?;
        }
        Ok(())
    }

    /// If one is due.
    pub(super) fn checkpoint(&self) -> Result<()> {
        let due = self.log.look(|ledger, manifest| {
            let least = MIN_ENTRIES.max((manifest.slices.len() / SLICES_FOR_ENTRY) as u64);
            (ledger.next >= ledger.begun + least).then(|| (ledger.clone(), manifest.clone()))
        });
        let Some((ledger, manifest)) = due else { return Ok(()) };
        let draft = Draft::of(&json(&(&ledger, Vec::from_iter(manifest.stored_changes()))));
        let (number, blob) = (ledger.next, draft.blob);
        let drawers = self.drawers.write(&self.log, vec![(draft, None)])?;
        let is_first = self.log.commit(&mut Local::default(), &mut |now, _| {
            let is_wanted = drawers.iter().all(|&it| now.is_open(it))
                && now.checkpoints.iter().all(|it| it.0 < number);
            Ok(is_wanted.then(|| vec![Step::Checkpoint(number, blob)]))
        })?;
        if is_first {
            self.log.begin_with(Some((number, blob)))?;
            // Those who keep up need no checkpoint, so the log since the one before stays.
            self.log.cut(ledger.first_volume..volume(ledger.begun))?;
            self.log.append(&[Step::Begun(number), Step::Cut(volume(ledger.begun))])?;
        }
        Ok(())
    }
}
