//! Proves that an imported log has every frame of an earlier import, unchanged.
//!
//! Anyone can write a log with another's session id. So an import replaces what an earlier one stored only
//! if it is a longer or a less damaged copy of the same log.

use std::collections::BTreeMap;

use backtrail_event::Header;
use backtrail_graph::FrameDigest;
use sha2::{Digest, Sha256};

/// Nothing can replace the slices of a log with more holes than this, or of more copies that differ.
const MAX_RUNS: usize = 2000;
const MAX_COPIES: usize = 8;

pub(crate) struct Digester {
    /// By lane, the first and the last sequence number of each run of frames.
    runs: BTreeMap<u16, Vec<(u64, u64)>>,
    run_count: usize,
    hash: Sha256,
    /// Each earlier import's digest, and the hash of those of its frames that this log has had.
    earlier: Vec<(FrameDigest, Sha256)>,
}

impl Digester {
    pub fn new(header: &Header, earlier: &[FrameDigest]) -> Self {
        let all = Sha256::new_with_prefix(header.digest);
        let earlier = earlier.iter().map(|digest| (digest.clone(), all.clone())).collect();
        Self { runs: BTreeMap::new(), run_count: 0, hash: all, earlier }
    }

    pub fn add_frame(&mut self, lane: u16, sequence: u64, bytes: &[u8]) {
        for (digest, hash) in &mut self.earlier {
            let after = digest.runs.partition_point(|run| (run.0, run.1) <= (lane, sequence));
            if digest.runs[..after].last().is_some_and(|run| run.0 == lane && sequence <= run.2) {
                hash.update(bytes);
            }
        }
        if self.run_count > MAX_RUNS {
            return;
        }
        self.hash.update(bytes);
        let runs = self.runs.entry(lane).or_default();
        match runs.last_mut() {
            Some((_, last)) if last.checked_add(1) == Some(sequence) => *last = sequence,
            _ => {
                runs.push((sequence, sequence));
                self.run_count += 1;
            }
        }
    }

    /// The digest of the frames so far.
    pub fn digest(&self) -> FrameDigest {
        if self.run_count > MAX_RUNS {
            return FrameDigest::default();
        }
        let runs = self
            .runs
            .iter()
            .flat_map(|(&lane, runs)| runs.iter().map(move |&(first, last)| (lane, first, last)));
        let sha256 = hex::encode(self.hash.clone().finalize());
        FrameDigest { runs: runs.collect(), sha256 }
    }

    /// The digests of a source that has this log's slices beside those of the earlier imports.
    pub fn digests_with_earlier(&self) -> Vec<FrameDigest> {
        let mut all = Vec::from_iter(self.earlier.iter().map(|(digest, _)| digest.clone()));
        let own = self.digest();
        if !all.is_empty() && !all.contains(&own) {
            all.push(own);
        }
        if all.len() > MAX_COPIES { vec![FrameDigest::default()] } else { all }
    }

    /// Whether the log has had every frame of each earlier import. `None` for those of release 0.1.0,
    /// which stored no digests.
    pub fn covers_earlier(&self) -> Option<bool> {
        let is_covered = |(digest, hash): &(FrameDigest, Sha256)| {
            hex::encode(hash.clone().finalize()) == digest.sha256
        };
        (!self.earlier.is_empty()).then(|| self.earlier.iter().all(is_covered))
    }
}
