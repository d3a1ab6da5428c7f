//! A chunk of a journal: reports in the order of their stamps, with postcard, and compressed.
//!
//! After each report come its actor, its title and its folder. Each is a number in the chunk's list of
//! those, and is itself written only after the number's first use.

use std::sync::Arc;

use backtrail_graph::{Error, Graph, JournalChunk, Result};
use backtrail_sensors::{Actor, SensorEvent, SharedBytes};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

const COMPRESSION_LEVEL: i32 = 1;
const CORRUPT: Error = Error::Corrupt("a journal");

struct VecFlavor<'a>(&'a mut Vec<u8>);

impl postcard::ser_flavors::Flavor for VecFlavor<'_> {
    type Output = ();

    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    /// Most are numbers of a few bytes, for which a call to copy them costs more than a loop.
    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        match bytes.len() {
            ..=8 => bytes.iter().for_each(|&byte| self.0.push(byte)),
            _ => self.0.extend_from_slice(bytes),
        }
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

fn put(bytes: &mut Vec<u8>, value: &impl Serialize) {
    postcard::serialize_with_flavor(value, VecFlavor(bytes)).expect("a report is plain data");
}

/// `listed` has the numbers of what has been written, by where it is in memory.
fn put_shared(
    bytes: &mut Vec<u8>,
    listed: &mut HashMap<usize, usize>,
    at: usize,
    value: &impl Serialize,
) {
    let next = listed.len();
    let number = *listed.entry(at).or_insert(next);
    put(bytes, &number);
    if number == next {
        put(bytes, value);
    }
}

pub(super) fn encode(reports: &[Box<SensorEvent>]) -> Vec<u8> {
    let (mut bytes, mut actors, mut texts) = Default::default();
    for report in reports {
        put(&mut bytes, report);
        let at = report.actor.as_ref().map_or(0, |actor| Arc::as_ptr(actor).addr());
        put_shared(&mut bytes, &mut actors, at, &report.actor.as_deref());
        for text in [&report.proctitle, &report.cwd] {
            put_shared(&mut bytes, &mut texts, text.as_ptr().addr(), &Bytes::new(text));
        }
    }
    compress(&bytes)
}

pub(super) fn compress(bytes: &[u8]) -> Vec<u8> {
    zstd::bulk::compress(bytes, COMPRESSION_LEVEL).expect("the level is valid")
}

pub(super) struct ChunkReader {
    bytes: Vec<u8>,
    position: usize,
    actors: Vec<Option<Arc<Actor>>>,
    texts: Vec<SharedBytes>,
}

fn take<'a, T: Deserialize<'a>>(bytes: &mut &'a [u8]) -> Result<T> {
    let (value, rest) = postcard::take_from_bytes(bytes).map_err(|_| CORRUPT)?;
    *bytes = rest;
    Ok(value)
}

fn take_shared<'a, T: Deserialize<'a>, S: Clone>(
    bytes: &mut &'a [u8],
    listed: &mut Vec<S>,
    share: impl FnOnce(T) -> S,
) -> Result<S> {
    let number: usize = take(bytes)?;
    if number == listed.len() {
        listed.push(share(take(bytes)?));
    }
    listed.get(number).cloned().ok_or(CORRUPT)
}

impl ChunkReader {
    pub fn open(graph: &Graph, chunk: &JournalChunk) -> Result<Self> {
        Self::decode(&graph.read_chunk(chunk)?)
    }

    pub fn decode(encoded: &[u8]) -> Result<Self> {
        let bytes = zstd::decode_all(encoded).map_err(|_| CORRUPT)?;
        Ok(Self { bytes, position: 0, actors: Vec::new(), texts: Vec::new() })
    }

    pub fn next(&mut self) -> Result<Option<Box<SensorEvent>>> {
        let rest = &mut &self.bytes[self.position..];
        if rest.is_empty() {
            return Ok(None);
        }
        let mut report: Box<SensorEvent> = take(rest)?;
        report.actor = take_shared(rest, &mut self.actors, |actor: Option<_>| actor.map(Arc::new))?;
        for text in [&mut report.proctitle, &mut report.cwd] {
            *text = take_shared(rest, &mut self.texts, |bytes: &[u8]| bytes.into())?;
        }
        self.position = self.bytes.len() - rest.len();
        Ok(Some(report))
    }
}
