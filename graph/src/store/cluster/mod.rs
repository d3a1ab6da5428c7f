//! The store on Cassandra or ScyllaDB. `schema` has the tables.
//!
//! Nothing is atomic across partitions there. So all that is large is first written as `blobs` that nobody knows
//! of, and one entry of the `log` then names them, together with the source's cursor. Each process reads the log
//! into a manifest of its own. A slice is one blob, its indexes included.

mod address;
mod blobs;
mod drawers;
mod ledger;
mod log;
mod originals;
mod pieces;
mod run;
mod schema;
mod session;
mod slices;
mod sweep;

use std::iter::successors;
use std::mem::take;
use std::ops::Range;
use std::sync::Arc;

pub use self::address::ClusterAddress;
use self::blobs::Draft;
use self::drawers::{About, Drawers};
use self::ledger::{Step, Waste, bookmark_name, chunk_name};
use self::log::{Local, Log};
use self::session::Session;
pub(crate) use self::slices::Home;
use self::slices::Slices;
use super::backend::{Backend, Commit, Condition, OriginalParts, Table, Visitor};
use super::keys::Part;
use super::view::View;
use super::{Change, InboxOp, JournalChunk, Manifest, OriginalPart, Slice};
use crate::{Error, Result, Time};

pub(super) struct Cluster {
    log: Log,
    drawers: Drawers,
    slices: Slices,
}

/// What a commit writes before its entry, and that entry's steps for it.
#[derive(Default)]
struct Parcel {
    pieces: Vec<session::Request>,
    drafts: Vec<(Draft, Option<About>)>,
    steps: Vec<Step>,
}

impl Parcel {
    fn keep(&mut self, name: String, bytes: Option<&[u8]>) {
        let draft = bytes.map(Draft::of);
        self.steps.push(Step::Keep(name, draft.as_ref().map(|draft| draft.blob)));
        self.drafts.extend(draft.map(|draft| (draft, None)));
    }

    fn add(&mut self, log: &Log, mail: InboxOp<'_>) {
        match mail {
            InboxOp::PutPiece(stream, offset, bytes) => {
                self.pieces.push(pieces::put(log, stream, offset, bytes))
            }
            InboxOp::DeletePieces(stream, starts, end) => {
                let waste =
                    starts.first().map(|&first| Waste::Pieces(stream.to_owned(), first..=end));
                self.steps.extend(waste.map(Step::Discard));
            }
            InboxOp::SetLabel(stream, label) => {
                self.steps.push(Step::Label(stream.to_owned(), label))
            }
            InboxOp::SetCheckpoint(stream, bytes) => {
                self.keep(bookmark_name(stream), bytes.as_deref())
            }
            InboxOp::PutOriginal(OriginalPart { source, offset, span, arrived, bytes }) => {
                let seen = log.look(|ledger, _| ledger.next);
                self.drafts
                    .push((Draft::of(&bytes), Some(About { source, offset, span, arrived, seen })));
            }
        }
    }
}

impl Cluster {
    pub fn open(address: &ClusterAddress, may_make: bool, view: Arc<View>) -> Result<Self> {
        let log =
            Log::open(Session::open(address, may_make)?, address.store.clone(), view, may_make)?;
        Ok(Self { log, drawers: Drawers::default(), slices: Slices::default() })
    }

    fn kept(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let blob = self.log.look(|ledger, _| ledger.kept.get(name).copied());
        blob.map(|blob| blob.read(&self.log.session)).transpose()
    }
}

impl Backend for Cluster {
    fn is_shared(&self) -> bool {
        true
    }

    fn refresh(&self) -> Result<()> {
        self.log.refresh()
    }

    fn commit(&self, commit: &mut Commit<'_>, condition: &Condition<'_>) -> Result<bool> {
        let (mut parcel, mut local) = (Parcel::default(), Local::default());
        take(&mut commit.inbox_ops).into_iter().for_each(|mail| parcel.add(&self.log, mail));
        // After the originals have noted how much of the log was seen, so that one who was fenced out by then writes none.
        if !condition(&self.log.view.manifest())? {
            return Ok(false);
        }
        if let Some((slice, rows)) = &mut commit.slice {
            let (draft, home) = slices::draft(rows);
            (slice.location, local.rows) = (Some(home), take(rows));
            parcel.drafts.push((draft, None));
        }
        if let Some((chunk, bytes)) = &commit.chunk {
            parcel.keep(chunk_name(chunk), Some(bytes));
        }
        let stored: Vec<_>;
        (stored, local.changes) =
            take(&mut commit.changes).into_iter().partition(Change::is_stored);
        let Parcel { pieces, drafts, mut steps } = parcel;
        steps.extend(stored.into_iter().map(|change| Step::Change(Box::new(change))));
        self.log.session.send_all(pieces)?;
        let drawers = self.drawers.write(&self.log, drafts)?;
        if steps.is_empty() && drawers.is_empty() && local.changes.is_empty() {
            return Ok(true);
        }
        let is_done = self.log.commit(&mut local, &mut |ledger, manifest| {
            if !drawers.iter().all(|&drawer| ledger.is_open(drawer)) {
                return Err(Error::Unavailable("a write has taken hours".to_owned()));
            }
            let added = commit.slice.as_mut().map(|(slice, _)| {
                let mut ids = successors(Some(ledger.next_slice), |&id| Some(ledger::after(id)));
                slice.id = ids.find(|id| !manifest.slices.contains_key(id)).expect("they go round");
                Step::Change(Box::new(Change::Add(slice.clone())))
            });
            Ok(condition(manifest)?
                .then(|| added.into_iter().chain(steps.iter().cloned()).collect()))
        });
        if let Some((_, rows)) = &mut commit.slice {
            *rows = local.rows;
        }
        is_done
    }

    fn flush(&self) -> Result<()> {
        self.checkpoint()
    }

    fn sweep(&self, now: Time) -> Result<()> {
        self.refresh()?;
        self.delete_waste(now)?;
        self.delete_orphans(now)?;
        self.checkpoint()
    }

    fn parts(&self, part: Part, wanted: &[(&Slice, u32)]) -> Result<Vec<Option<Vec<u8>>>> {
        self.slices.parts(&self.log.session, part, wanted)
    }

    fn scan(
        &self,
        table: Table,
        (_, among): (&Manifest, &mut dyn Iterator<Item = &Slice>),
        ranges: &[Range<Vec<u8>>],
        visit: &mut Visitor<'_>,
    ) -> Result<()> {
        self.slices.scan(&self.log.session, (table, among), ranges, visit)
    }

    fn chunk(&self, chunk: &JournalChunk) -> Result<Option<Vec<u8>>> {
        self.kept(&chunk_name(chunk))
    }

    fn piece(&self, stream: &str, offset: u64) -> Result<Option<Vec<u8>>> {
        pieces::get(&self.log, stream, offset)
    }

    fn checkpoint(&self, stream: &str) -> Result<Option<Vec<u8>>> {
        self.refresh().and_then(|()| self.kept(&bookmark_name(stream)))
    }

    fn labels(&self) -> Result<Vec<(String, Vec<u8>)>> {
        self.refresh().map(|()| self.log.look(|ledger, _| Vec::from_iter(ledger.labels.clone())))
    }

    fn original(self: Arc<Self>, source: &str) -> Result<OriginalParts> {
        self.refresh()?;
        let parts = originals::list(
            &self.log,
            &originals::drawers(&self.log, |it| !it.is_closed),
            Some(source),
        )?;
        Ok(Box::new(
            parts
                .into_iter()
                .map(move |(about, blob)| Ok((about.offset, blob.read(&self.log.session)?))),
        ))
    }

    fn for_each_original(&self, visit: &mut dyn FnMut(OriginalPart) -> Result<()>) -> Result<()> {
        self.refresh()?;
        // A server that has stalled may file its part hours after the one that counts.
        let mut latest = foldhash::HashMap::default();
        for drawers in
            originals::drawers(&self.log, |it| !it.is_closed).chunk_by(|a, b| a.1.hour == b.1.hour)
        {
            for (About { source, offset, span, arrived, seen }, blob) in
                originals::list(&self.log, drawers, None)?
            {
                let known =
                    latest.entry((crate::ObjectId::scope(&[&source]), offset)).or_insert(seen);
                if *known > seen {
                    continue;
                }
                *known = seen;
                visit(OriginalPart {
                    source,
                    offset,
                    span,
                    arrived,
                    bytes: blob.read(&self.log.session)?,
                })?;
            }
        }
        Ok(())
    }

    fn drop_originals(&self, time: Time) -> Result<()> {
        originals::drop_before(&self.log, time)
    }

    fn bytes_on_disk(&self) -> Result<u64> {
        let manifest = self.log.view.manifest();
        Ok(manifest
            .stored_slices()
            .filter_map(|slice| Some(slice.location.as_ref()?.blob.bytes))
            .sum())
    }
}
