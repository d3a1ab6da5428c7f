//! The store in one folder, in RocksDB. A commit is one write, and the slices' rows lie together in sorted tables.

mod directory;
mod engine;
mod files;
mod integrity;
mod layout;
mod options;
mod salvage;
mod space;
mod watermark;

use std::ops::ControlFlow::{Break, Continue};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::{iter, slice};

use parking_lot::Mutex;

use self::engine::{Engine, Writes};
use self::options::Family;
pub(crate) use self::salvage::salvage;
pub use self::space::remove_reserve;
use super::backend::{Backend, Commit, Condition, OriginalParts, Purge, Row, Table, Visitor};
use super::keys::{self, Part};
use super::view::View;
use super::{Change, JournalChunk, Level, Manifest, OriginalPart, Slice, SliceId};
use crate::{Error, Result, Span, Time};

const ORIGINALS_PER_WRITE: usize = 2048;
/// A slice is deleted in writes of this many rows, so that a small reserve is enough for each.
const DELETIONS_PER_WRITE: usize = 4096;
const BAD_ORIGINAL: Error = Error::Corrupt("an original");

pub(super) struct RocksBackend {
    engine: Engine,
    view: Arc<View>,
    /// Held while a slice is deleted. It has the first and the last slice whose space retention has yet to reclaim.
    purging: Mutex<Option<(SliceId, SliceId)>>,
}

fn family(slice: &Slice, table: Table) -> Family {
    if slice.is_loose() { Family::Loose } else { table.into() }
}

impl RocksBackend {
    pub fn open(data: &Path, is_writable: bool, view: Arc<View>) -> Result<Self> {
        let engine = if is_writable {
            Engine::open(data, |existing| layout::read_manifest(existing).map(drop))?
        } else {
            Engine::open_read_only(data)?
        };
        *view.manifest.lock() = Arc::new(layout::read_manifest(&engine)?);
        Ok(Self { engine, view, purging: Mutex::default() })
    }

    /// An older manifest that lists a slice has its own count on it.
    fn unread_garbage(&self, is_thorough: bool) -> Option<Slice> {
        let manifest = self.view.manifest();
        let mut due = manifest.garbage.values().filter(|s| is_thorough || s.level < Level::Full);
        due.find(|slice| Arc::strong_count(slice) == 1).map(|slice| Slice::clone(slice))
    }

    /// Deletes a retired slice. Its pages go last, because the other keys are derived from them again after a crash.
    fn delete(
        &self,
        slice: &Slice,
        rows: &[Row],
        make_room: impl Fn() -> Result<()>,
    ) -> Result<()> {
        let (pages, indexes): (Vec<_>, Vec<_>) =
            rows.iter().partition(|row| row.table == Table::Pages);
        let delete = |rows: &[&Row], change: Option<&Change>| {
            let fill = |out: &mut Writes<'_>| {
                rows.iter().for_each(|row| out.set(family(slice, row.table), &row.key, None));
                if let Some(change) = change {
                    layout::write_change(out, change);
                }
            };
            match self.engine.write(fill) {
                Err(Error::DiskFull(_)) => make_room().and_then(|()| self.engine.write(fill)),
                written => written,
            }
        };
        indexes.chunks(DELETIONS_PER_WRITE).try_for_each(|rows| delete(rows, None))?;
        let change = Change::Purged(slice.id);
        delete(&pages, Some(&change))?;
        self.view.apply(Some(&[]), [change]);
        Ok(())
    }

    /// Gives back the space of deleted slices. The pages come first, because they free the most at the least cost.
    fn reclaim(&self, (first, last): (SliceId, SliceId)) -> Result<()> {
        self.engine.flush()?;
        self.engine.compact(Family::Pages, keys::parts(first, last))?;
        self.engine.compact(Family::Pages, keys::starting_with(vec![layout::CHUNK]))?;
        [Family::Loose, Family::Inbox, Family::Originals, Family::Objects, Family::Terms]
            .into_iter()
            .try_for_each(|family| self.engine.compact(family, keys::everything()))
    }
}

impl Backend for RocksBackend {
    fn is_shared(&self) -> bool {
        false
    }

    fn commit(&self, commit: &mut Commit<'_>, condition: &Condition<'_>) -> Result<bool> {
        if !condition(&self.view.manifest())? {
            return Ok(false);
        }
        let mut changes = Vec::from_iter(commit.slice.iter().map(|it| Change::Add(it.0.clone())));
        changes.append(&mut commit.changes);
        self.engine.write(|out| {
            if let Some((slice, rows)) = &commit.slice {
                for row in rows {
                    out.set(family(slice, row.table), &row.key, Some(&row.value));
                }
            }
            if let Some((chunk, bytes)) = &commit.chunk {
                out.set(Family::Pages, &layout::chunk_key(chunk), Some(bytes));
            }
            changes.iter().for_each(|change| layout::write_change(out, change));
            commit.inbox_ops.iter().for_each(|mail| layout::write_inbox_op(out, mail));
        })?;
        let added = commit.slice.as_ref().map_or(&[][..], |(_, rows)| rows);
        self.view.apply(Some(added), changes);
        Ok(true)
    }

    fn sync(&self) -> Result<()> {
        self.engine.sync()
    }

    fn flush(&self) -> Result<()> {
        self.engine.flush()
    }

    fn set_small_write_buffers(&self, is_frugal: bool) -> Result<()> {
        self.engine.set_small_write_buffers(is_frugal)
    }

    fn purge(&self, how: Purge, rows: &dyn Fn(&Slice) -> Result<Vec<Row>>) -> Result<()> {
        let frees_space = how == Purge::AndFreeSpace;
        loop {
            let mut unreclaimed = self.purging.lock();
            let Some(slice) = self.unread_garbage(how != Purge::SmallSlices) else { break };
            let (first, last) = unreclaimed.unwrap_or((slice.id, slice.id));
            let purged = (first.min(slice.id), last.max(slice.id));
            if frees_space {
                *unreclaimed = Some(purged);
            }
            let make_room = || if frees_space { self.reclaim(purged) } else { Ok(()) };
            self.delete(&slice, &rows(&slice)?, make_room)?;
        }
        let unreclaimed = *self.purging.lock();
        if let Some(purged) = unreclaimed.filter(|_| frees_space) {
            self.reclaim(purged)?;
            *self.purging.lock() = None;
        }
        Ok(())
    }

    fn set_reserve_spendable(&self, is_spendable: bool) {
        self.engine.set_reserve_spendable(is_spendable);
    }

    fn lend_reserve(&self, bytes: u64) {
        if let Some(space) = self.engine.space() {
            space.lend(bytes);
        }
    }

    fn refill_reserve(&self) {
        if let Some(space) = self.engine.space() {
            space.refill();
        }
    }

    fn check_writable(&self) -> Result<()> {
        self.engine.check_writable()
    }

    fn verify_checksums(&self) -> Result<()> {
        self.engine.verify_checksums()
    }

    fn parts(&self, part: Part, wanted: &[(&Slice, u32)]) -> Result<Vec<Option<Vec<u8>>>> {
        let get = |&(slice, number): &(&Slice, u32)| {
            self.engine.get(family(slice, Table::Pages), &keys::part(slice.id, part, number))
        };
        wanted.iter().map(get).collect()
    }

    fn scan(
        &self,
        table: Table,
        (manifest, _): (&Manifest, &mut dyn Iterator<Item = &Slice>),
        ranges: &[Range<Vec<u8>>],
        visit: &mut Visitor<'_>,
    ) -> Result<()> {
        let mut families =
            iter::once(table.into()).chain((manifest.loose_count > 0).then_some(Family::Loose));
        families.try_for_each(|family| self.engine.scan(family, ranges, visit))
    }

    fn chunk(&self, chunk: &JournalChunk) -> Result<Option<Vec<u8>>> {
        self.engine.get(Family::Pages, &layout::chunk_key(chunk))
    }

    fn piece(&self, stream: &str, offset: u64) -> Result<Option<Vec<u8>>> {
        self.engine.get(Family::Inbox, &layout::piece_key(stream, offset))
    }

    fn checkpoint(&self, stream: &str) -> Result<Option<Vec<u8>>> {
        self.engine.get(Family::Inbox, &layout::prefixed_key(layout::CHECKPOINT, stream.as_bytes()))
    }

    fn labels(&self) -> Result<Vec<(String, Vec<u8>)>> {
        let (mut labels, range) = (Vec::new(), keys::starting_with(vec![layout::LABEL]));
        self.engine.scan(Family::Inbox, &[range], &mut |_, key, label| {
            labels.push((String::from_utf8_lossy(&key[1..]).into_owned(), label.to_vec()));
            Ok(Continue(()))
        })?;
        Ok(labels)
    }

    fn original(self: Arc<Self>, source: &str) -> Result<OriginalParts> {
        let mut range = layout::piece_key(source, 0)..layout::piece_key(source, u64::MAX);
        Ok(Box::new(iter::from_fn(move || {
            let mut found = None;
            let scanned = self.engine.scan(
                Family::Originals,
                slice::from_ref(&range),
                &mut |_, key, bytes| {
                    found = Some((key.to_vec(), bytes.to_vec()));
                    Ok(Break(()))
                },
            );
            let part = found.map(|(key, bytes)| {
                range.start = [&key[..], &[0]].concat();
                (layout::offset_of(&key), bytes)
            });
            scanned.map(|()| part).transpose()
        })))
    }

    fn for_each_original(&self, visit: &mut dyn FnMut(OriginalPart) -> Result<()>) -> Result<()> {
        let range = layout::arrival_key(Time::MIN, &[])..layout::arrival_key(Time::MAX, &[]);
        self.engine.scan(Family::Originals, &[range], &mut |_, key, about| {
            let ((source, span), offset) = (layout::from_json(about)?, layout::offset_of(key));
            let (arrived, key) = layout::parse_arrival_key(key).ok_or(BAD_ORIGINAL)?;
            if let Some(bytes) = self.engine.get(Family::Originals, key)? {
                visit(OriginalPart { source, offset, span, arrived, bytes })?;
            }
            Ok(Continue(()))
        })
    }

    fn drop_originals(&self, time: Time) -> Result<()> {
        let manifest = self.view.manifest();
        let mut range = layout::arrival_key(Time::MIN, &[])..layout::arrival_key(time, &[]);
        loop {
            let mut due = Vec::new();
            self.engine.scan(
                Family::Originals,
                slice::from_ref(&range),
                &mut |_, key, about| {
                    let (source, span): (String, Span) = layout::from_json(about)?;
                    due.extend((!manifest.is_original_held(&source, span)).then(|| key.to_vec()));
                    Ok(if due.len() < ORIGINALS_PER_WRITE { Continue(()) } else { Break(()) })
                },
            )?;
            let Some(last) = due.last() else { return Ok(()) };
            range.start.clone_from(last);
            let parts =
                due.iter().map(|key| Ok(layout::parse_arrival_key(key).ok_or(BAD_ORIGINAL)?.1));
            let parts = parts.collect::<Result<Vec<_>>>()?;
            self.engine.write(|out| {
                for key in due.iter().map(Vec::as_slice).chain(parts) {
                    out.set(Family::Originals, key, None);
                }
            })?;
        }
    }

    fn bytes_on_disk(&self) -> Result<u64> {
        self.engine.bytes_on_disk()
    }
}
