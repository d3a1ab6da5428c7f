//! A source's *journal*: what its slices are made from, kept so that they can be made again when more
//! comes. It is a set of chunks, whose bytes mean nothing to the store.
//!
//! Such a source counts in `frames` the chunks that its slices have. While there are more, answers
//! show a gap. Retention deletes the journal with the first slice that it drops.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::backend::Commit;
use super::{Change, Graph, Manifest};
use crate::{Error, ObjectId, Result, Source, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Chunk {
    pub span: Span,
    /// The lowest and the highest of whatever else its writer looks chunks up by.
    pub numbers: (u64, u64),
    hash: u64,
}

impl Chunk {
    pub(super) fn name(&self) -> u128 {
        u128::from(self.span.start.0) << u64::BITS | u128::from(self.hash)
    }
}

impl Graph {
    /// Stores `source` too, unless the store has one with its id.
    pub fn add_chunk(
        &self,
        source: &Source,
        span: Span,
        numbers: (u64, u64),
        bytes: Vec<u8>,
    ) -> Result<()> {
        self.add_chunk_if(source, (span, numbers, bytes), |_| true).map(drop)
    }

    /// The same, but returns false if retention has dropped the journal. No replay would see the chunk then.
    pub fn extend_journal(
        &self,
        source: &Source,
        span: Span,
        numbers: (u64, u64),
        bytes: Vec<u8>,
    ) -> Result<bool> {
        self.add_chunk_if(source, (span, numbers, bytes), |it| it.has_whole_journal(&source.id))
    }

    /// Whether `extend_journal` would take a chunk now.
    pub fn has_whole_journal(&self, source: &str) -> bool {
        self.manifest().has_whole_journal(source)
    }

    fn add_chunk_if(
        &self,
        source: &Source,
        (span, numbers, bytes): (Span, (u64, u64), Vec<u8>),
        holds: impl Fn(&Manifest) -> bool,
    ) -> Result<bool> {
        let chunk = Chunk {
            span,
            numbers,
            hash: xxh3_64_with_seed(&bytes, ObjectId::scope(&[&source.id])),
        };
        let _writing = self.store.writing.lock();
        let state = |manifest: &Manifest| {
            (
                manifest.journal_of(&source.id).contains(&chunk),
                manifest.sources.contains_key(&source.id),
                holds(manifest),
            )
        };
        let mut commit = Commit { chunk: Some((chunk, bytes)), ..Commit::default() };
        while let seen @ (false, is_known, may_add) = state(&self.manifest()) {
            if !may_add {
                return Ok(false);
            }
            commit.changes = vec![Change::AddChunk(source.id.clone(), chunk)];
            commit.changes.extend((!is_known).then(|| Change::Source(source.clone())));
            if self.commit(&mut commit, |manifest| state(manifest) == seen)? {
                break;
            }
        }
        Ok(true)
    }

    /// Earliest first.
    pub fn journal(&self, source: &str) -> Vec<Chunk> {
        let mut chunks = self.manifest().journal_of(source).to_vec();
        chunks.sort_unstable();
        chunks
    }

    pub fn chunk_bytes(&self, chunk: &Chunk) -> Result<Vec<u8>> {
        let found = self.store.backend.chunk(chunk)?;
        found.ok_or(Error::Corrupt("a journal, unless retention has just dropped it"))
    }

    /// The source, if its journal has chunks that its slices lack.
    pub fn source_behind(&self, id: &str) -> Option<Source> {
        let manifest = self.manifest();
        manifest.sources.get(id).filter(|it| manifest.is_behind(it)).map(|it| Source::clone(it))
    }

    /// The sources whose journals have chunks that their slices lack.
    pub fn sources_behind(&self) -> Vec<Source> {
        let manifest = self.manifest();
        let behind = manifest.sources.values().filter(|source| manifest.is_behind(source));
        behind.map(|source| Source::clone(source)).collect()
    }
}
