//! Implements `RawLogs` for RocksDB. Each part of an original has two rows: its bytes, by source and
//! offset, and an *arrival*, by time, through which old parts are found without reading them.
//!
//! An *original* is a sealed log as an agent uploaded it. A *chunk* is part of a journal, which has
//! another sensor's events.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;
use std::{iter, slice};

use super::backend::RocksBackend;
use super::layout;
use super::options::Family;
use crate::store::backend::RawLogs;
use crate::store::{JournalChunk, OriginalPart, OriginalParts};
use crate::{Error, Result, Time};

const ORIGINALS_PER_WRITE: usize = 2048;
const BAD_ARRIVAL: Error = Error::Corrupt("the key of an original is malformed");

impl RawLogs for RocksBackend {
    fn read_chunk(&self, chunk: &JournalChunk) -> Result<Option<Vec<u8>>> {
        self.engine.get(Family::Pages, &layout::chunk_key(chunk))
    }

    /// Each step is a scan of its own, so the iterator holds nothing of RocksDB between two parts.
    fn original_parts(self: Arc<Self>, source: &str) -> Result<OriginalParts> {
        let mut unread = layout::piece_key(source, 0)..layout::piece_key(source, u64::MAX);
        let mut next_part = move || {
            let mut first_row = None;
            self.engine.scan(
                Family::Originals,
                slice::from_ref(&unread),
                &mut |_, key, bytes| {
                    first_row = Some((key.to_vec(), bytes.to_vec()));
                    Ok(Break(()))
                },
            )?;
            let Some((key, bytes)) = first_row else { return Ok(None) };
            // Appending a zero byte gives the smallest key after this one.
            unread.start = [&key[..], &[0]].concat();
            Ok(Some((layout::offset_of(&key), bytes)))
        };
        Ok(Box::new(iter::from_fn(move || next_part().transpose())))
    }

    fn for_each_original(&self, visit: &mut dyn FnMut(OriginalPart) -> Result<()>) -> Result<()> {
        let arrivals = layout::arrivals_before(Time::MAX);
        self.engine.scan(Family::Originals, &[arrivals], &mut |_, key, value| {
            let (source, span) = layout::parse_arrival_value(value)?;
            let (arrived, part_key) = layout::parse_arrival_key(key).ok_or(BAD_ARRIVAL)?;
            if let Some(bytes) = self.engine.get(Family::Originals, part_key)? {
                visit(OriginalPart {
                    source,
                    offset: layout::offset_of(key),
                    span,
                    arrived,
                    bytes,
                })?;
            }
            Ok(Continue(()))
        })
    }

    fn drop_originals(&self, time: Time) -> Result<()> {
        let manifest = self.view.manifest();
        let mut unread = layout::arrivals_before(time);
        loop {
            let mut arrival_keys = Vec::new();
            self.engine.scan(
                Family::Originals,
                slice::from_ref(&unread),
                &mut |_, key, value| {
                    let (source, span) = layout::parse_arrival_value(value)?;
                    if !manifest.is_span_held(&source, span) {
                        arrival_keys.push(key.to_vec());
                    }
                    Ok(if arrival_keys.len() < ORIGINALS_PER_WRITE {
                        Continue(())
                    } else {
                        Break(())
                    })
                },
            )?;
            let Some(last_key) = arrival_keys.last() else { return Ok(()) };
            unread.start.clone_from(last_key);
            let mut part_keys = Vec::new();
            for key in &arrival_keys {
                let (_, part_key) = layout::parse_arrival_key(key).ok_or(BAD_ARRIVAL)?;
                part_keys.push(part_key);
            }
            self.engine.write(|writes| {
                for key in arrival_keys.iter().map(Vec::as_slice).chain(part_keys) {
                    writes.set(Family::Originals, key, None);
                }
            })?;
        }
    }
}
