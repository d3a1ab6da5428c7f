//! Reads slices from their blobs, through caches. Nothing in those ever changes.

use std::ops::Range;
use std::sync::Arc;

use quick_cache::Weighter;
use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};

use super::blobs::{self, Blob, Draft, Name};
use super::run::{self, Block, Guide, Subject};
use super::session::Session;
use crate::store::backend::{Row, Table, Visitor};
use crate::store::keys::{self, Part};
use crate::store::{Slice, SliceId};
use crate::{Error, Result};

const GUIDE_BYTES: u64 = 512 << 20;
const BLOCK_BYTES: u64 = 256 << 20;
const SLICES_AT_ONCE: usize = 128;
const BLOCKS_AT_ONCE: usize = 4096;
const BAD_SLICE: Error = Error::Corrupt("a slice's index");

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Home {
    pub(super) blob: Blob,
    /// The cells of each table's guide.
    guides: [Range<u32>; 3],
}

type Key = (Name, Range<u32>);

#[derive(Clone)]
struct Bytes;

impl Weighter<Key, Arc<Guide>> for Bytes {
    fn weight(&self, key: &Key, guide: &Arc<Guide>) -> u64 {
        (size_of_val(key) + size_of::<Guide>() + guide.bytes_in_memory()) as u64
    }
}

impl Weighter<Key, Arc<Block>> for Bytes {
    fn weight(&self, key: &Key, block: &Arc<Block>) -> u64 {
        (size_of_val(key) + size_of::<Block>() + block.bytes_in_memory()) as u64
    }
}

pub struct Slices {
    guides: Cache<Key, Arc<Guide>, Bytes>,
    blocks: Cache<Key, Arc<Block>, Bytes>,
}

impl Default for Slices {
    fn default() -> Self {
        Self {
            guides: Cache::with_weighter(4096, GUIDE_BYTES, Bytes),
            blocks: Cache::with_weighter(4096, BLOCK_BYTES, Bytes),
        }
    }
}

pub fn draft(rows: &[Row]) -> (Draft, Home) {
    let mut draft = Draft::default();
    let guides = [Table::Pages, Table::Objects, Table::Terms]
        .map(|table| run::write(&mut draft, table, rows));
    let home = Home { blob: draft.blob, guides };
    (draft, home)
}

/// One for each key. Those that the cache lacks are fetched together.
fn fetch<T>(
    session: &Session,
    cache: &Cache<Key, Arc<T>, Bytes>,
    keys: &[Key],
    parse: impl Fn(Vec<u8>) -> Option<T>,
) -> Result<Vec<Arc<T>>>
where
    Bytes: Weighter<Key, Arc<T>>,
{
    let order = |(name, cells): &Key| (*name, cells.start);
    let known = Vec::from_iter(keys.iter().map(|key| cache.get(key)));
    let mut missing =
        Vec::from_iter(keys.iter().zip(&known).filter(|it| it.1.is_none()).map(|it| it.0.clone()));
    missing.sort_unstable_by_key(order);
    missing.dedup();
    let mut fetched = Vec::new();
    for (key, bytes) in missing.iter().zip(blobs::read(session, &missing)?) {
        let new = Arc::new(parse(bytes).ok_or(BAD_SLICE)?);
        cache.insert(key.clone(), new.clone());
        fetched.push(new);
    }
    let new = |key| fetched[missing.partition_point(|other| order(other) < order(key))].clone();
    Ok(keys.iter().zip(known).map(|(key, known)| known.unwrap_or_else(|| new(key))).collect())
}

impl Slices {
    /// Each with the name of its blob.
    fn guides(
        &self,
        session: &Session,
        table: Table,
        slices: &[&Slice],
    ) -> Result<Vec<(Name, Arc<Guide>)>> {
        let key = |slice: &&Slice| {
            slice.location.as_ref().map(|it| (it.blob.name, it.guides[table as usize].clone()))
        };
        let keys = slices.iter().map(key).collect::<Option<Vec<_>>>().ok_or(BAD_SLICE)?;
        let guides =
            fetch(session, &self.guides, &keys, |bytes| postcard::from_bytes(&bytes).ok())?;
        Ok(keys.into_iter().map(|(name, _)| name).zip(guides).collect())
    }

    pub fn parts(
        &self,
        session: &Session,
        part: Part,
        wanted: &[(&Slice, u32)],
    ) -> Result<Vec<Option<Vec<u8>>>> {
        let guides =
            self.guides(session, Table::Pages, &Vec::from_iter(wanted.iter().map(|it| it.0)))?;
        let range = |&(_, number): &(_, u32)| {
            keys::part(SliceId(0), part, number)..keys::part(SliceId(0), part, number + 1)
        };
        let ranges = Vec::from_iter(wanted.iter().map(range));
        let key = |((name, guide), range): (&(Name, Arc<Guide>), _)| {
            Some((*name, guide.blocks(range).next()?))
        };
        let keys =
            guides.iter().zip(&ranges).map(key).collect::<Option<Vec<_>>>().ok_or(BAD_SLICE)?;
        let blocks = fetch(session, &self.blocks, &keys, Block::parse)?;
        let value = |(block, range): (&Arc<Block>, _)| {
            block.rows(range).next().map(|(_, value)| value.to_vec())
        };
        Ok(blocks.iter().zip(&ranges).map(value).collect())
    }

    pub fn scan(
        &self,
        session: &Session,
        (table, among): (Table, &mut dyn Iterator<Item = &Slice>),
        ranges: &[Range<Vec<u8>>],
        visit: &mut Visitor<'_>,
    ) -> Result<()> {
        let subjects =
            Vec::from_iter(ranges.iter().map(|range| keys::only_subject(range).map(Subject::new)));
        let (mut is_open, mut key) = (vec![true; ranges.len()], Vec::new());
        while let slices = Vec::from_iter((&mut *among).take(SLICES_AT_ONCE))
            && !slices.is_empty()
            && is_open.contains(&true)
        {
            let (mut wanted, mut uses) = (Vec::new(), Vec::new());
            for (slice, (name, guide)) in slices.iter().zip(self.guides(session, table, &slices)?) {
                let may_have =
                    |&at: &usize| is_open[at] && subjects[at].is_none_or(|it| guide.may_have(it));
                for at in (0..ranges.len()).filter(may_have) {
                    wanted.extend(guide.blocks(&ranges[at]).map(|cells| (name, cells)));
                    uses.resize(wanted.len(), (slice.id, at));
                }
            }
            for (wanted, uses) in wanted.chunks(BLOCKS_AT_ONCE).zip(uses.chunks(BLOCKS_AT_ONCE)) {
                if !is_open.contains(&true) {
                    break;
                }
                for (block, &(slice, at)) in
                    fetch(session, &self.blocks, wanted, Block::parse)?.iter().zip(uses)
                {
                    let mut rows = block.rows(&ranges[at]);
                    while let Some((stored, value)) = rows.next().filter(|_| is_open[at]) {
                        stored.clone_into(&mut key);
                        keys::set_slice(&mut key, slice);
                        is_open[at] = visit(at, &key, value)?.is_continue();
                    }
                }
            }
        }
        Ok(())
    }
}
