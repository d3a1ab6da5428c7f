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
pub struct JournalChunk {
    pub span: Span,
    /// The lowest and the highest of whatever else its writer looks chunks up by.
    pub lookup_range: (u64, u64),
    hash: u64,
    /// How many chunks the journal had once this one was added. Release 0.1.0 did not count.
    #[serde(default)]
    pub sequence: u64,
}

impl JournalChunk {
    pub(super) fn id(&self) -> u128 {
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
        self.add_chunk_if(source, (span, numbers, bytes), |it| it.has_whole_journal(&source.key))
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
        let hash = xxh3_64_with_seed(&bytes, ObjectId::scope(&[&source.key]));
        let mut chunk = JournalChunk { span, lookup_range: numbers, hash, sequence: 0 };
        let _writing = self.store.writing.lock();
        let mut commit = Commit { chunk: Some((chunk, bytes)), ..Commit::default() };
        loop {
            let seen = self.manifest();
            let journal = seen.journal_of(&source.key);
            if journal.iter().any(|old| old.id() == chunk.id()) {
                return Ok(true);
            }
            if !holds(&seen) {
                return Ok(false);
            }
            let count = journal.len();
            let is_known = seen.sources.contains_key(&source.key);
            // While a manifest is in use, a change to it has to copy the journal.
            drop(seen);
            chunk.sequence = count as u64 + 1;
            commit.changes = vec![Change::AddChunk(source.key.clone(), chunk)];
            if !is_known {
                commit.changes.push(Change::Source(source.clone()));
            }
            let is_unchanged = |now: &Manifest| {
                now.journal_of(&source.key).len() == count
                    && now.sources.contains_key(&source.key) == is_known
                    && holds(now)
            };
            if self.commit(&mut commit, is_unchanged)? {
                return Ok(true);
            }
        }
    }

    /// Earliest first.
    pub fn journal(&self, source: &str) -> Vec<JournalChunk> {
        self.chunks_where(source, |_| true)
    }

    /// Part of a source's journal, earliest first.
    pub fn chunks_where(
        &self,
        source: &str,
        is_wanted: impl Fn(&JournalChunk) -> bool,
    ) -> Vec<JournalChunk> {
        let manifest = self.manifest();
        let all = manifest.journal_of(source).iter().copied();
        let mut chunks = Vec::from_iter(all.filter(is_wanted));
        chunks.sort_unstable();
        chunks
    }

    pub fn read_chunk(&self, chunk: &JournalChunk) -> Result<Vec<u8>> {
        let found = self.store.backend.chunk(chunk)?;
        found.ok_or(Error::Corrupt("a journal, unless retention has just dropped it"))
    }

    /// The source, if its journal has chunks that its slices lack.
    pub fn source_needing_replay(&self, id: &str) -> Option<Source> {
        let manifest = self.manifest();
        manifest.sources.get(id).filter(|it| manifest.needs_replay(it)).map(|it| Source::clone(it))
    }

    /// The sources whose journals have chunks that their slices lack.
    pub fn sources_needing_replay(&self) -> Vec<Source> {
        let manifest = self.manifest();
        let behind = manifest.sources.values().filter(|source| manifest.needs_replay(source));
        behind.map(|source| Source::clone(source)).collect()
    }
}
