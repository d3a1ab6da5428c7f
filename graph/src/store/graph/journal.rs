//! Adds to and reads a source's *journal*: the input that its slices are made from, kept so that they can
//! be made again when more comes. A journal is a set of chunks, whose bytes the store does not interpret.
//!
//! A source with a journal counts in `frames` the chunks that its slices were made from. While there are
//! more, answers show a gap. Retention deletes the journal with the first slice that it drops.
//!
//! A *source* is one log, and its *slices* are the batches of its edges and facts. Making those
//! from the journal is a *replay*.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Graph;
use crate::store::backend::Commit;
use crate::store::{Change, JournalChunk, Manifest};
use crate::{Error, ObjectId, Result, Source, Span};

impl Graph {
    /// Adds a chunk to a source's journal, unless it is there already. Stores `source` too, unless the store
    /// has one with its key.
    pub fn add_chunk(
        &self,
        source: &Source,
        span: Span,
        lookup_range: (u64, u64),
        bytes: Vec<u8>,
    ) -> Result<()> {
        self.add_chunk_if(source, span, lookup_range, bytes, |_| true)?;
        Ok(())
    }

    /// Works as `add_chunk` does, but returns false if retention has dropped the journal. No replay would
    /// see the chunk then.
    pub fn extend_journal(
        &self,
        source: &Source,
        span: Span,
        lookup_range: (u64, u64),
        bytes: Vec<u8>,
    ) -> Result<bool> {
        let has_journal = |manifest: &Manifest| manifest.has_whole_journal(&source.key);
        self.add_chunk_if(source, span, lookup_range, bytes, has_journal)
    }

    /// Whether `extend_journal` would take a chunk now.
    pub fn has_whole_journal(&self, source_key: &str) -> bool {
        self.manifest().has_whole_journal(source_key)
    }

    fn add_chunk_if(
        &self,
        source: &Source,
        span: Span,
        lookup_range: (u64, u64),
        bytes: Vec<u8>,
        condition: impl Fn(&Manifest) -> bool,
    ) -> Result<bool> {
        let hash = xxh3_64_with_seed(&bytes, ObjectId::scope(&[&source.key]));
        let mut chunk = JournalChunk { span, lookup_range, hash, sequence: 0 };
        let _write_lock = self.store.write_lock.lock();
        let mut commit = Commit { new_chunk: Some((chunk, bytes)), ..Commit::default() };
        // In a shared store, another process may change the journal before the commit.
        loop {
            let manifest = self.manifest();
            let journal = manifest.journal_of(&source.key);
            if journal.iter().any(|stored| stored.id() == chunk.id()) {
                return Ok(true);
            }
            if !condition(&manifest) {
                return Ok(false);
            }
            let chunk_count = journal.len();
            let has_source = manifest.sources.contains_key(&source.key);
            // While a manifest is in use, a change to it has to copy the journal.
            drop(manifest);
            chunk.sequence = chunk_count as u64 + 1;
            commit.changes = vec![Change::AddChunk(source.key.clone(), chunk)];
            if !has_source {
                commit.changes.push(Change::Source(source.clone()));
            }
            let is_unchanged = |current: &Manifest| {
                current.journal_of(&source.key).len() == chunk_count
                    && current.sources.contains_key(&source.key) == has_source
                    && condition(current)
            };
            if self.commit(&mut commit, is_unchanged)? {
                return Ok(true);
            }
        }
    }

    /// Returns the chunks of a source's journal, earliest first.
    pub fn journal(&self, source_key: &str) -> Vec<JournalChunk> {
        self.chunks_where(source_key, |_| true)
    }

    /// Returns the wanted chunks of a source's journal, earliest first.
    pub fn chunks_where(
        &self,
        source_key: &str,
        is_wanted: impl Fn(&JournalChunk) -> bool,
    ) -> Vec<JournalChunk> {
        let manifest = self.manifest();
        let mut chunks: Vec<_> =
            manifest.journal_of(source_key).iter().copied().filter(is_wanted).collect();
        chunks.sort_unstable();
        chunks
    }

    pub fn read_chunk(&self, chunk: &JournalChunk) -> Result<Vec<u8>> {
        let bytes = self.store.backend.raw_logs.read_chunk(chunk)?;
        bytes.ok_or(Error::Corrupt(
            "part of a journal is missing, unless retention has just dropped it",
        ))
    }

    /// Returns the source with this key, if its journal has chunks that its slices lack.
    pub fn source_needing_replay(&self, source_key: &str) -> Option<Source> {
        let manifest = self.manifest();
        let source = manifest.sources.get(source_key)?;
        manifest.needs_replay(source).then(|| Source::clone(source))
    }

    /// Returns the sources whose journals have chunks that their slices lack.
    pub fn sources_needing_replay(&self) -> Vec<Source> {
        let manifest = self.manifest();
        let sources = manifest.sources.values().filter(|source| manifest.needs_replay(source));
        sources.map(|source| Source::clone(source)).collect()
    }
}
