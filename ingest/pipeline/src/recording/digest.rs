//! Proves that an imported log contains every frame of an earlier import, unchanged.
//!
//! Anyone can write a log with another log's session id. So an import replaces what an earlier one
//! stored only if it is a longer or a less damaged copy of the same log.
//!
//! A *frame* is a checksummed block of records. Each belongs to a *stream*, such as one CPU's, in
//! which it has a sequence number. A *source* is the store's entry for one log. Its *slices* are
//! the batches of graph data that imports of that log have stored.

use std::collections::BTreeMap;

use backtrail_event::Header;
use backtrail_graph::FrameDigest;
use sha2::{Digest, Sha256};

/// The most runs of consecutive frames that a digest lists. A log with more gets a digest that
/// matches nothing, so no later import can replace its slices.
const MAX_RUNS: usize = 2000;
/// The most differing copies of one log whose digests a source stores. With more, no later import
/// can replace the source's slices.
const MAX_COPIES: usize = 8;

/// Hashes a log's frames as they are read, for its own digest and against those of earlier imports.
pub(crate) struct Digester {
    /// The first and the last sequence number of each run of consecutive frames, by frame stream.
    runs: BTreeMap<u16, Vec<(u64, u64)>>,
    run_count: usize,
    /// The hash of the header and all frames so far.
    hash: Sha256,
    earlier: Vec<EarlierImport>,
}

struct EarlierImport {
    digest: FrameDigest,
    /// The hash of the header and of this log's frames at the positions that `digest` lists.
    hash: Sha256,
}

impl EarlierImport {
    fn has_frame(&self, stream: u16, sequence: u64) -> bool {
        let runs = &self.digest.runs;
        let end = runs
            .partition_point(|&(run_stream, first, _)| (run_stream, first) <= (stream, sequence));
        runs[..end]
            .last()
            .is_some_and(|&(run_stream, _, last)| run_stream == stream && sequence <= last)
    }

    fn is_covered(&self) -> bool {
        hex::encode(self.hash.clone().finalize()) == self.digest.sha256
    }
}

impl Digester {
    pub fn new(header: &Header, earlier: &[FrameDigest]) -> Self {
        let hash = Sha256::new_with_prefix(header.digest);
        let earlier = earlier
            .iter()
            .map(|digest| EarlierImport { digest: digest.clone(), hash: hash.clone() })
            .collect();
        Self { runs: BTreeMap::new(), run_count: 0, hash, earlier }
    }

    pub fn add_frame(&mut self, stream: u16, sequence: u64, bytes: &[u8]) {
        for import in &mut self.earlier {
            if import.has_frame(stream, sequence) {
                import.hash.update(bytes);
            }
        }
        if self.run_count > MAX_RUNS {
            return;
        }
        self.hash.update(bytes);
        let runs = self.runs.entry(stream).or_default();
        match runs.last_mut() {
            Some((_, last)) if last.checked_add(1) == Some(sequence) => *last = sequence,
            _ => {
                runs.push((sequence, sequence));
                self.run_count += 1;
            }
        }
    }

    /// Returns the digest of the frames so far.
    pub fn digest(&self) -> FrameDigest {
        if self.run_count > MAX_RUNS {
            return FrameDigest::default();
        }
        let runs = self.runs.iter().flat_map(|(&stream, runs)| {
            runs.iter().map(move |&(first, last)| (stream, first, last))
        });
        let sha256 = hex::encode(self.hash.clone().finalize());
        FrameDigest { runs: runs.collect(), sha256 }
    }

    /// Returns the digests to store when this log does not replace the earlier imports, so that the
    /// source keeps the slices of both. If the earlier imports have no digests, the result is
    /// empty, because this log's digest alone would not describe their slices.
    pub fn digests_with_earlier(&self) -> Vec<FrameDigest> {
        let mut digests: Vec<_> = self.earlier.iter().map(|import| import.digest.clone()).collect();
        let new = self.digest();
        if !digests.is_empty() && !digests.contains(&new) {
            digests.push(new);
        }
        if digests.len() > MAX_COPIES { vec![FrameDigest::default()] } else { digests }
    }

    /// Returns whether the frames added so far include every frame of each earlier import. Returns
    /// `None` if there are no earlier digests, as with the imports of release 0.1.0.
    pub fn covers_earlier(&self) -> Option<bool> {
        if self.earlier.is_empty() {
            return None;
        }
        Some(self.earlier.iter().all(EarlierImport::is_covered))
    }
}
