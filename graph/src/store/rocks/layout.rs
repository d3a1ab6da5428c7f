//! The keys of all that is not a slice's own. Numbers in them are big-endian.
//!
//! | family      | key                 | value                                   |
//! |-------------|---------------------|-----------------------------------------|
//! | `Manifest`  | `S` source          | a `Source`, as JSON                     |
//! |             | `X` source          | the times that retention dropped of it  |
//! |             | `B` host 0 boot     | wall clock less boot clock              |
//! |             | `M` slice           | a `Slice`                               |
//! |             | `G` slice           | one whose rows are yet to be deleted    |
//! |             | `J` time, hash      | a `Chunk` of a journal                  |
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
use crate::store::{Change, Chunk, Mail, Manifest, Slice, SliceId, keys};
use crate::{Error, Result, Time};

const SOURCE: u8 = b'S';
const DROPPED: u8 = b'X';
const BOOT: u8 = b'B';
const SLICE: u8 = b'M';
const GARBAGE: u8 = b'G';
pub const CHUNK: u8 = b'J';
const NEXT_SLICE: u8 = b'N';
const HOLDS: u8 = b'H';
const LOSS: u8 = b'D';
pub const LABEL: u8 = b'L';
pub const BOOKMARK: u8 = b'K';

pub fn named(letter: u8, name: &[u8]) -> Vec<u8> {
    [&[letter], name].concat()
}

pub fn chunk(chunk: &Chunk) -> Vec<u8> {
    named(CHUNK, &chunk.name().to_be_bytes())
}

pub fn piece(stream: &str, offset: u64) -> Vec<u8> {
    [b"U", stream.as_bytes(), &[0], &offset.to_be_bytes()].concat()
}

/// Of a piece's key, or an arrival's.
pub fn offset_of(key: &[u8]) -> u64 {
    key.last_chunk().copied().map_or(0, u64::from_be_bytes)
}

pub fn arrival(time: Time, key: &[u8]) -> Vec<u8> {
    [b"A", &time.0.to_be_bytes()[..], key].concat()
}

/// The time and the key that an arrival was made from.
pub fn arrived(arrival: &[u8]) -> Option<(Time, &[u8])> {
    let (time, key) = arrival.get(1..)?.split_first_chunk()?;
    Some((Time(u64::from_be_bytes(*time)), key))
}

fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("it is plain data")
}

pub fn parse<T: DeserializeOwned>(value: &[u8]) -> Result<T> {
    serde_json::from_slice(value).map_err(|_| Error::Corrupt("the manifest"))
}

pub fn write_change(out: &mut Writes<'_>, change: &Change) {
    let mut set = |letter, name: &[u8], value: Option<Vec<u8>>| {
        out.set(Family::Manifest, &named(letter, name), value.as_deref());
    };
    let name = |id: SliceId| id.0.to_be_bytes();
    match change {
        _ if !change.is_stored() => {}
        Change::Source(source) => set(SOURCE, source.key.as_bytes(), Some(json(source))),
        Change::Dropped(id, spans) => set(DROPPED, id.as_bytes(), Some(json(spans))),
        Change::ClockOffset(boot, ns) => set(BOOT, boot.as_bytes(), Some(json(ns))),
        Change::Holds(holds) => set(HOLDS, b"", Some(json(holds))),
        Change::AddLoss(loss) => {
            let value = json(loss);
            set(LOSS, &xxh3_128(&value).to_be_bytes(), Some(value));
        }
        Change::Add(new) => {
            set(SLICE, &name(new.id), Some(json(new)));
            set(NEXT_SLICE, b"", Some(json(&(new.id.0 + 1))));
        }
        Change::Retire(old) => {
            set(SLICE, &name(old.id), None);
            set(GARBAGE, &name(old.id), Some(json(old)));
        }
        Change::Purged(id) => set(GARBAGE, &name(*id), None),
        Change::AddChunk(source, new) => set(CHUNK, &chunk(new)[1..], Some(json(&(source, new)))),
        Change::DropJournal(_, chunks) => {
            for key in chunks.iter().map(chunk) {
                [Family::Manifest, Family::Pages]
                    .into_iter()
                    .for_each(|it| out.set(it, &key, None));
            }
        }
        // One writer needs no fences, and the others are never stored.
        Change::Fence(..)
        | Change::ShownSource(_)
        | Change::Hide(_)
        | Change::Absence(..)
        | Change::Attend(..) => {}
    }
}

pub fn write_mail(out: &mut Writes<'_>, mail: &Mail<'_>) {
    let mut set = |key: Vec<u8>, value: Option<&[u8]>| out.set(Family::Inbox, &key, value);
    match mail {
        Mail::Piece(stream, offset, bytes) => set(piece(stream, *offset), Some(bytes)),
        Mail::Read(stream, starts, _) => starts.iter().for_each(|&at| set(piece(stream, at), None)),
        Mail::Label(stream, value) => set(named(LABEL, stream.as_bytes()), value.as_deref()),
        Mail::Bookmark(stream, value) => set(named(BOOKMARK, stream.as_bytes()), value.as_deref()),
        Mail::Original(part) => {
            let (key, about) = (piece(&part.source, part.offset), json(&(&part.source, part.span)));
            out.set(Family::Originals, &arrival(part.arrived, &key), Some(&about));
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
        Some(SOURCE) => manifest.apply(Change::Source(parse(value)?)),
        Some(DROPPED) => manifest.apply(Change::Dropped(name(), parse(value)?)),
        Some(BOOT) => manifest.apply(Change::ClockOffset(name(), parse(value)?)),
        Some(LOSS) => manifest.apply(Change::AddLoss(parse(value)?)),
        Some(HOLDS) => manifest.holds = parse(value)?,
        Some(SLICE) => manifest.apply(Change::Add(parse(value)?)),
        Some(GARBAGE) => manifest.apply(Change::Retire(Arc::new(parse::<Slice>(value)?))),
        Some(CHUNK) => {
            let (source, chunk) = parse(value)?;
            manifest.apply(Change::AddChunk(source, chunk));
        }
        // It sorts after the slices, of which the last may have been dropped.
        Some(NEXT_SLICE) => manifest.next_slice = parse(value)?,
        _ => return Err(Error::Corrupt("the manifest")),
    }
    Ok(())
}
