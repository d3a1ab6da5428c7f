//! The store in one folder, in RocksDB. A commit is one write, and the slices' rows lie together in sorted tables.

mod engine;
mod folder;
mod layout;

use std::ops::ControlFlow::{Break, Continue};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::{iter, slice};

use parking_lot::Mutex;

use self::engine::{Engine, Family};
use super::backend::{Backend, Commit, Condition, Parts, Purge, Row, Table, Visitor};
use super::keys::{self, Part};
use super::view::View;
use super::{Change, Chunk, Level, Manifest, Original, Slice};
use crate::{Error, Result, Span, Time};

const ORIGINALS_AT_ONCE: usize = 2048;
const BAD_ORIGINAL: Error = Error::Corrupt("an original");

pub(super) struct Rocks {
    engine: Engine,
    view: Arc<View>,
    purging: Mutex<()>,
}

fn family(slice: &Slice, table: Table) -> Family {
    if slice.is_loose() { Family::Loose } else { table.into() }
}

impl Rocks {
    pub fn open(data: &Path, is_writable: bool, view: Arc<View>) -> Result<Self> {
        let engine = if is_writable { Engine::open(data) } else { Engine::open_read_only(data) }?;
        *view.manifest.lock() = Arc::new(layout::read_manifest(&engine)?);
        Ok(Self { engine, view, purging: Mutex::default() })
    }

    /// An older manifest that lists a slice has its own count on it.
    fn unread_garbage(&self, is_thorough: bool) -> Option<Slice> {
        let manifest = self.view.manifest();
        let mut due = manifest.garbage.values().filter(|s| is_thorough || s.level < Level::Full);
        due.find(|slice| Arc::strong_count(slice) == 1).map(|slice| Slice::clone(slice))
    }
}

impl Backend for Rocks {
    fn is_shared(&self) -> bool {
        false
    }

    fn commit(&self, commit: &mut Commit<'_>, condition: &Condition<'_>) -> Result<bool> {
        if !condition(&self.view.manifest())? {
            return Ok(false);
        }
        let (mut out, mut changes, mut added) = (self.engine.writes(), Vec::new(), &[][..]);
        if let Some((slice, rows)) = &commit.slice {
            rows.iter()
                .for_each(|row| out.set(family(slice, row.table), &row.key, Some(&row.value)));
            changes.push(Change::Add(slice.clone()));
            added = rows;
        }
        if let Some((chunk, bytes)) = &commit.chunk {
            out.set(Family::Pages, &layout::chunk(chunk), Some(bytes));
        }
        changes.append(&mut commit.changes);
        changes.iter().for_each(|change| layout::write_change(&mut out, change));
        commit.mail.iter().for_each(|mail| layout::write_mail(&mut out, mail));
        out.finish()?;
        self.view.show(Some(added), changes);
        Ok(true)
    }

    fn sync(&self) -> Result<()> {
        self.engine.sync()
    }

    fn settle(&self) -> Result<()> {
        self.engine.settle()
    }

    fn set_frugal(&self, is_frugal: bool) -> Result<()> {
        self.engine.set_frugal(is_frugal)
    }

    fn purge(&self, how: Purge, rows: &dyn Fn(&Slice) -> Result<Vec<Row>>) -> Result<()> {
        let mut purged = None;
        loop {
            let _purging = self.purging.lock();
            let Some(slice) = self.unread_garbage(how != Purge::SmallSlices) else { break };
            let (mut out, change) = (self.engine.writes(), Change::Purged(slice.id));
            rows(&slice)?.iter().for_each(|row| out.set(family(&slice, row.table), &row.key, None));
            layout::write_change(&mut out, &change);
            out.finish()?;
            self.view.show(Some(&[]), [change]);
            let (first, last) = purged.unwrap_or((slice.id, slice.id));
            purged = Some((first.min(slice.id), last.max(slice.id)));
        }
        if let Some((first, last)) = purged.filter(|_| how == Purge::AndFreeSpace) {
            self.engine.settle()?;
            self.engine.reclaim(Family::Pages, keys::parts(first, last));
            self.engine.reclaim(Family::Pages, keys::starting_with(vec![layout::CHUNK]));
            for family in
                [Family::Objects, Family::Terms, Family::Loose, Family::Inbox, Family::Originals]
            {
                self.engine.reclaim(family, keys::everything());
            }
        }
        Ok(())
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
            iter::once(table.into()).chain((manifest.loose > 0).then_some(Family::Loose));
        families.try_for_each(|family| self.engine.scan(family, ranges, visit))
    }

    fn chunk(&self, chunk: &Chunk) -> Result<Option<Vec<u8>>> {
        self.engine.get(Family::Pages, &layout::chunk(chunk))
    }

    fn piece(&self, stream: &str, offset: u64) -> Result<Option<Vec<u8>>> {
        self.engine.get(Family::Inbox, &layout::piece(stream, offset))
    }

    fn bookmark(&self, stream: &str) -> Result<Option<Vec<u8>>> {
        self.engine.get(Family::Inbox, &layout::named(layout::BOOKMARK, stream.as_bytes()))
    }

    fn labels(&self) -> Result<Vec<(String, Vec<u8>)>> {
        let (mut labels, range) = (Vec::new(), keys::starting_with(vec![layout::LABEL]));
        self.engine.scan(Family::Inbox, &[range], &mut |_, key, label| {
            labels.push((String::from_utf8_lossy(&key[1..]).into_owned(), label.to_vec()));
            Ok(Continue(()))
        })?;
        Ok(labels)
    }

    fn original(self: Arc<Self>, source: &str) -> Result<Parts> {
        let mut range = layout::piece(source, 0)..layout::piece(source, u64::MAX);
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

    fn for_each_original(&self, visit: &mut dyn FnMut(Original) -> Result<()>) -> Result<()> {
        let range = layout::arrival(Time::MIN, &[])..layout::arrival(Time::MAX, &[]);
        self.engine.scan(Family::Originals, &[range], &mut |_, key, about| {
            let ((source, span), offset) = (layout::parse(about)?, layout::offset_of(key));
            let (arrived, key) = layout::arrived(key).ok_or(BAD_ORIGINAL)?;
            if let Some(bytes) = self.engine.get(Family::Originals, key)? {
                visit(Original { source, offset, span, arrived, bytes })?;
            }
            Ok(Continue(()))
        })
    }

    fn drop_originals(&self, time: Time) -> Result<()> {
        let manifest = self.view.manifest();
        let mut range = layout::arrival(Time::MIN, &[])..layout::arrival(time, &[]);
        loop {
            let mut due = Vec::new();
            self.engine.scan(
                Family::Originals,
                slice::from_ref(&range),
                &mut |_, key, about| {
                    let (source, span): (String, Span) = layout::parse(about)?;
                    due.extend((!manifest.holds_original(&source, span)).then(|| key.to_vec()));
                    Ok(if due.len() < ORIGINALS_AT_ONCE { Continue(()) } else { Break(()) })
                },
            )?;
            let Some(last) = due.last() else { return Ok(()) };
            range.start.clone_from(last);
            let mut out = self.engine.writes();
            for key in &due {
                out.set(Family::Originals, layout::arrived(key).ok_or(BAD_ORIGINAL)?.1, None);
                out.set(Family::Originals, key, None);
            }
            out.finish()?;
        }
    }

    fn bytes_on_disk(&self) -> Result<u64> {
        self.engine.bytes_on_disk()
    }
}
