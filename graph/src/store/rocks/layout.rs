//! The keys of all that is not a slice's own. Numbers in them are big-endian.
//!
//! | family      | key                 | value                                   |
//! |-------------|---------------------|-----------------------------------------|
//! | `Manifest`  | `S` source          | a `Source`, as JSON                     |
//! |             | `X` source          | the times that retention dropped of it  |
//! |             | `B` host 0 boot     | wall clock less boot clock              |
//! |             | `M` slice           | a `Slice`                               |
//! |             | `G` slice           | one whose rows are yet to be deleted    |
//! |             | `J` time, hash      | a `JournalChunk` of a journal                  |
//! |             | `D` hash            | a `Loss` that a repair has found        |
//! |             | `N`, `H`            | the next slice's number; the holds      |
//! | `Pages`     | `J` time, hash      | the chunk's bytes                       |
//! | `Inbox`     | `U` stream 0 offset | a piece of what an agent has sent       |
//! |             | `L` stream          | its label                               |
//! |             | `K` stream          | its bookmark                            |
//! | `Originals` | `U` source 0 offset | a part of a sealed log                  |
//! |             | `A` time, that key  | its source and times, as JSON           |

use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_128;

use super::engine::{Engine, Writes};
use super::options::Family;
use crate::store::{Change, InboxOp, JournalChunk, Manifest, Slice, SliceId, keys};
use crate::{Error, Result, Time};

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

pub fn prefixed_key(letter: u8, name: &[u8]) -> Vec<u8> {
    [&[letter], name].concat()
}

pub fn chunk_key(chunk: &JournalChunk) -> Vec<u8> {
    prefixed_key(CHUNK, &chunk.id().to_be_bytes())
}

pub fn piece_key(stream: &str, offset: u64) -> Vec<u8> {
    [b"U", stream.as_bytes(), &[0], &offset.to_be_bytes()].concat()
}

/// Of a piece's key, or an arrival's.
pub fn offset_of(key: &[u8]) -> u64 {
    key.last_chunk().copied().map_or(0, u64::from_be_bytes)
}

pub fn arrival_key(time: Time, key: &[u8]) -> Vec<u8> {
    [b"A", &time.0.to_be_bytes()[..], key].concat()
}

/// The time and the key that an arrival was made from.
pub fn parse_arrival_key(arrival: &[u8]) -> Option<(Time, &[u8])> {
    let (time, key) = arrival.get(1..)?.split_first_chunk()?;
    Some((Time(u64::from_be_bytes(*time)), key))
}

fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("it is plain data")
}

pub fn from_json<T: DeserializeOwned>(value: &[u8]) -> Result<T> {
    serde_json::from_slice(value).map_err(|_| Error::Corrupt("the manifest"))
}

pub fn write_change(out: &mut Writes<'_>, change: &Change) {
    let mut set = |letter, name: &[u8], value: Option<Vec<u8>>| {
        out.set(Family::Manifest, &prefixed_key(letter, name), value.as_deref());
    };
    let name = |id: SliceId| id.0.to_be_bytes();
    match change {
        _ if !change.is_stored() => {}
        Change::Source(source) => set(SOURCE, source.key.as_bytes(), Some(to_json(source))),
        Change::Dropped(id, spans) => set(DROPPED, id.as_bytes(), Some(to_json(spans))),
        Change::ClockOffset(boot, ns) => set(CLOCK_OFFSET, boot.as_bytes(), Some(to_json(ns))),
        Change::Holds(holds) => set(HOLDS, b"", Some(to_json(holds))),
        Change::AddLoss(loss) => {
            let value = to_json(loss);
            set(LOSS, &xxh3_128(&value).to_be_bytes(), Some(value));
        }
        Change::Add(new) => {
            set(SLICE, &name(new.id), Some(to_json(new)));
            set(NEXT_SLICE, b"", Some(to_json(&(new.id.0 + 1))));
        }
        Change::Retire(old) => {
            set(SLICE, &name(old.id), None);
            set(GARBAGE, &name(old.id), Some(to_json(old)));
        }
        Change::Purged(id) => set(GARBAGE, &name(*id), None),
        Change::AddChunk(source, new) => {
            set(CHUNK, &chunk_key(new)[1..], Some(to_json(&(source, new))))
        }
        Change::DropJournal(_, chunks) => {
            for key in chunks.iter().map(chunk_key) {
                [Family::Manifest, Family::Pages]
                    .into_iter()
                    .for_each(|it| out.set(it, &key, None));
            }
        }
        // One writer needs no fences, and the others are never stored.
        Change::Fence(..)
        | Change::PublishSource(_)
        | Change::UnpublishSource(_)
        | Change::Absence(..)
        | Change::Monitor(..) => {}
    }
}

pub fn write_inbox_op(out: &mut Writes<'_>, mail: &InboxOp<'_>) {
    let mut set = |key: Vec<u8>, value: Option<&[u8]>| out.set(Family::Inbox, &key, value);
    match mail {
        InboxOp::PutPiece(stream, offset, bytes) => set(piece_key(stream, *offset), Some(bytes)),
        InboxOp::DeletePieces(stream, starts, _) => {
            starts.iter().for_each(|&at| set(piece_key(stream, at), None))
        }
        InboxOp::SetLabel(stream, value) => {
            set(prefixed_key(LABEL, stream.as_bytes()), value.as_deref())
        }
        InboxOp::SetCheckpoint(stream, value) => {
            set(prefixed_key(CHECKPOINT, stream.as_bytes()), value.as_deref())
        }
        InboxOp::PutOriginal(part) => {
            let (key, about) =
                (piece_key(&part.source, part.offset), to_json(&(&part.source, part.span)));
            out.set(Family::Originals, &arrival_key(part.arrived, &key), Some(&about));
            out.set(Family::Originals, &key, Some(&part.bytes));
        }
    }
}

pub fn read_manifest(engine: &Engine) -> Result<Manifest> {
    let mut manifest = Manifest::default();
    engine.scan(Family::Manifest, &[keys::everything()], &mut |_, key, value| {
        read_manifest_row(&mut manifest, key, value).map(Continue)
    })?;
    Ok(manifest)
}

/// The rows must come in the order of their keys.
pub fn read_manifest_row(manifest: &mut Manifest, key: &[u8], value: &[u8]) -> Result<()> {
    let name = || String::from_utf8_lossy(&key[1..]).into_owned();
    match key.first().copied() {
        Some(SOURCE) => manifest.apply(Change::Source(from_json(value)?)),
        Some(DROPPED) => manifest.apply(Change::Dropped(name(), from_json(value)?)),
        Some(CLOCK_OFFSET) => manifest.apply(Change::ClockOffset(name(), from_json(value)?)),
        Some(LOSS) => manifest.apply(Change::AddLoss(from_json(value)?)),
        Some(HOLDS) => manifest.holds = from_json(value)?,
        Some(SLICE) => manifest.apply(Change::Add(from_json(value)?)),
        Some(GARBAGE) => manifest.apply(Change::Retire(Arc::new(from_json::<Slice>(value)?))),
        Some(CHUNK) => {
            let (source, chunk) = from_json(value)?;
            manifest.apply(Change::AddChunk(source, chunk));
        }
        // It sorts after the slices, of which the last may have been dropped.
        Some(NEXT_SLICE) => manifest.next_slice = from_json(value)?,
        _ => return Err(Error::Corrupt("the manifest")),
    }
    Ok(())
}
