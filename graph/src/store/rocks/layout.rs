//! The rows in RocksDB that are not a slice's own: the manifest, journals, the inbox and originals.
//! Numbers in keys are big-endian, and the values of `Manifest` are JSON. A commit writes all its rows in
//! one batch, so a crash leaves all of them or none.
//!
//! | family      | key                 | value                                               |
//! |-------------|---------------------|-----------------------------------------------------|
//! | `Manifest`  | `S` source          | a `Source`                                          |
//! |             | `X` source          | the times that retention has dropped of the source  |
//! |             | `B` host 0 boot     | the wall clock minus the boot clock                 |
//! |             | `M` slice           | a `Slice`                                           |
//! |             | `G` slice           | a retired `Slice` whose rows are yet to be deleted  |
//! |             | `J` time, hash      | a source's key and a `JournalChunk`                 |
//! |             | `D` hash            | a `Loss` that a repair has found                    |
//! |             | `N`, `H`            | the next slice's id; the holds                      |
//! | `Pages`     | `J` time, hash      | the bytes of a journal's chunk                      |
//! | `Inbox`     | `U` stream 0 offset | a piece of what an agent has sent                   |
//! |             | `L` stream          | the stream's label                                  |
//! |             | `K` stream          | the stream's checkpoint                             |
//! | `Originals` | `U` source 0 offset | a part of a sealed log                              |
//! |             | `A` time, that key  | the part's *arrival*: its source and span, as JSON  |
//!
//! In a key, a capital letter is a literal byte, and 0 is a zero byte. `store/backend.rs` explains
//! the kinds of data, and `store/inbox_op.rs` the inbox's terms.

use std::ops::ControlFlow::Continue;
use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_128;

use super::engine::{Engine, Writes};
use super::options::Family;
use crate::store::format::keys;
use crate::store::{Change, InboxOp, JournalChunk, Manifest, Slice};
use crate::{Error, Result, Span, Time};

// The first byte of each kind of key.
const SOURCE: u8 = b'S';
const DROPPED: u8 = b'X';
const CLOCK_OFFSET: u8 = b'B';
const SLICE: u8 = b'M';
const GARBAGE: u8 = b'G';
pub const CHUNK: u8 = b'J';
const NEXT_SLICE: u8 = b'N';
const HOLDS: u8 = b'H';
const LOSS: u8 = b'D';
pub const LABEL: u8 = b'L';
pub const CHECKPOINT: u8 = b'K';

const BAD_MANIFEST: Error = Error::Corrupt("the manifest is malformed");

pub fn prefixed_key(prefix: u8, name: &[u8]) -> Vec<u8> {
    [&[prefix], name].concat()
}

/// Returns the name that `prefixed_key` has put into a key.
pub fn name_in_key(key: &[u8]) -> String {
    String::from_utf8_lossy(&key[1..]).into_owned()
}

pub fn chunk_key(chunk: &JournalChunk) -> Vec<u8> {
    prefixed_key(CHUNK, &chunk.id().to_be_bytes())
}

/// Returns the key of a piece of a stream, or of a part of a source's original.
pub fn piece_key(stream: &str, offset: u64) -> Vec<u8> {
    [b"U", stream.as_bytes(), &[0], &offset.to_be_bytes()].concat()
}

/// Returns the offset in the key of a piece, a part or an arrival.
pub fn offset_of(key: &[u8]) -> u64 {
    key.last_chunk().copied().map_or(0, u64::from_be_bytes)
}

fn arrival_key(time: Time, part_key: &[u8]) -> Vec<u8> {
    [b"A", &time.0.to_be_bytes()[..], part_key].concat()
}

pub fn arrivals_before(time: Time) -> Range<Vec<u8>> {
    arrival_key(Time::MIN, &[])..arrival_key(time, &[])
}

/// Returns the time of an arrival, and the key of its part.
pub fn parse_arrival_key(key: &[u8]) -> Option<(Time, &[u8])> {
    let (time, part_key) = key.get(1..)?.split_first_chunk()?;
    Some((Time(u64::from_be_bytes(*time)), part_key))
}

/// Returns the key of the part's source, and the span of the part's records.
pub fn parse_arrival_value(value: &[u8]) -> Result<(String, Span)> {
    from_json(value)
}

fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("the manifest is plain data")
}

fn from_json<T: DeserializeOwned>(value: &[u8]) -> Result<T> {
    serde_json::from_slice(value).map_err(|_| BAD_MANIFEST)
}

/// Adds the writes that store a change to the manifest.
pub fn write_change(writes: &mut Writes<'_>, change: &Change) {
    if !change.is_stored() {
        return;
    }
    let mut set = |prefix, name: &[u8], value: Option<Vec<u8>>| {
        writes.set(Family::Manifest, &prefixed_key(prefix, name), value.as_deref());
    };
    match change {
        Change::Source(source) => set(SOURCE, source.key.as_bytes(), Some(to_json(source))),
        Change::Dropped(key, spans) => set(DROPPED, key.as_bytes(), Some(to_json(spans))),
        Change::ClockOffset(boot, offset_ns) => {
            set(CLOCK_OFFSET, boot.as_bytes(), Some(to_json(offset_ns)));
        }
        Change::Holds(holds) => set(HOLDS, b"", Some(to_json(holds))),
        Change::AddLoss(loss) => {
            let value = to_json(loss);
            set(LOSS, &xxh3_128(&value).to_be_bytes(), Some(value));
        }
        Change::Add(slice) => {
            set(SLICE, &slice.id.0.to_be_bytes(), Some(to_json(slice)));
            set(NEXT_SLICE, b"", Some(to_json(&(slice.id.0 + 1))));
        }
        Change::Retire(slice) => {
            set(SLICE, &slice.id.0.to_be_bytes(), None);
            set(GARBAGE, &slice.id.0.to_be_bytes(), Some(to_json(slice)));
        }
        Change::Purged(id) => set(GARBAGE, &id.0.to_be_bytes(), None),
        Change::AddChunk(source_key, chunk) => {
            set(CHUNK, &chunk.id().to_be_bytes(), Some(to_json(&(source_key, chunk))));
        }
        Change::DropJournal(_, chunks) => {
            for key in chunks.iter().map(chunk_key) {
                writes.set(Family::Manifest, &key, None);
                writes.set(Family::Pages, &key, None);
            }
        }
        // A store with one writer needs no fences, and the other changes are never stored.
        Change::Fence(..)
        | Change::PublishSource(_)
        | Change::UnpublishSource(_)
        | Change::Absence(..)
        | Change::Monitor(..) => {}
    }
}

pub fn write_inbox_op(writes: &mut Writes<'_>, op: &InboxOp<'_>) {
    let mut set = |key: Vec<u8>, value: Option<&[u8]>| writes.set(Family::Inbox, &key, value);
    match op {
        InboxOp::PutPiece { stream, offset, bytes } => set(piece_key(stream, *offset), Some(bytes)),
        InboxOp::DeletePieces { stream, starts, .. } => {
            for &offset in starts {
                set(piece_key(stream, offset), None);
            }
        }
        InboxOp::SetLabel(stream, label) => {
            set(prefixed_key(LABEL, stream.as_bytes()), label.as_deref());
        }
        InboxOp::SetCheckpoint(stream, checkpoint) => {
            set(prefixed_key(CHECKPOINT, stream.as_bytes()), checkpoint.as_deref());
        }
        InboxOp::PutOriginal(part) => {
            let part_key = piece_key(&part.source, part.offset);
            let arrival = to_json(&(&part.source, part.span));
            writes.set(Family::Originals, &arrival_key(part.arrived, &part_key), Some(&arrival));
            writes.set(Family::Originals, &part_key, Some(&part.bytes));
        }
    }
}

pub fn read_manifest(engine: &Engine) -> Result<Manifest> {
    let mut manifest = Manifest::default();
    engine.scan(Family::Manifest, &[keys::all_keys()], &mut |_, key, value| {
        read_manifest_row(&mut manifest, key, value).map(Continue)
    })?;
    Ok(manifest)
}

/// Applies one row of `Family::Manifest` to `manifest`. The rows must come in the order of their keys.
pub fn read_manifest_row(manifest: &mut Manifest, key: &[u8], value: &[u8]) -> Result<()> {
    let name = || name_in_key(key);
    match key.first().copied() {
        Some(SOURCE) => manifest.apply(Change::Source(from_json(value)?)),
        Some(DROPPED) => manifest.apply(Change::Dropped(name(), from_json(value)?)),
        Some(CLOCK_OFFSET) => manifest.apply(Change::ClockOffset(name(), from_json(value)?)),
        Some(LOSS) => manifest.apply(Change::AddLoss(from_json(value)?)),
        Some(HOLDS) => manifest.holds = from_json(value)?,
        Some(SLICE) => manifest.apply(Change::Add(from_json(value)?)),
        Some(GARBAGE) => manifest.apply(Change::Retire(Arc::new(from_json::<Slice>(value)?))),
        Some(CHUNK) => {
            let (source_key, chunk) = from_json(value)?;
            manifest.apply(Change::AddChunk(source_key, chunk));
        }
        // This row sorts after the slices, and overrides the id that they imply: the last slice may have been dropped.
        Some(NEXT_SLICE) => manifest.next_slice = from_json(value)?,
        _ => return Err(BAD_MANIFEST),
    }
    Ok(())
}
