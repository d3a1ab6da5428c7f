//! Scores how seldom a node's program, remote address or path occurs, on its own host and on the others.
//! A story prefers rare nodes.
//!
//! A *term* is such a value as a key of the store's indexes.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::graph::StoryNode;
use crate::store::Reader;
use crate::store::terms::{Index, address_term};
use crate::{Description, Result};

/// A term that occurs this often on a host gets no score for being rare there.
const COMMON_COUNT: f32 = 256.0;
/// The score of a term that occurs only once on its host.
const HOST_WEIGHT: f32 = 2.0;
/// The further score of a term that occurs on no other host.
const FLEET_WEIGHT: f32 = 1.0;

#[derive(PartialEq, Eq, Hash)]
struct CacheKey<'a> {
    index: u8,
    term: Vec<u8>,
    host: &'a str,
}

pub(super) struct RarityScorer<'a> {
    reader: &'a Reader<'a>,
    host_count: usize,
    cache: HashMap<CacheKey<'a>, f32>,
}

/// Returns the index and the term whose frequency stands for the node's.
fn characteristic_term(node: &StoryNode<'_>) -> Option<(Index, Vec<u8>)> {
    Some(match node.description() {
        Some(Description::Process(program)) => {
            (Index::Exe, program.script.as_ref().unwrap_or(&program.exe).clone())
        }
        Some(Description::Tcp { remote, .. } | Description::Udp { remote, .. }) => {
            (Index::Address, address_term(remote.ip()).into())
        }
        Some(Description::Login { address, .. }) => {
            (Index::Address, address_term((*address)?).into())
        }
        _ => (Index::Path, node.paths().last()?.to_vec()),
    })
}

impl<'a> RarityScorer<'a> {
    pub fn new(reader: &'a Reader<'a>) -> Self {
        let hosts: BTreeSet<_> =
            reader.manifest.sources.values().map(|source| source.host()).collect();
        Self { reader, host_count: hosts.len(), cache: HashMap::default() }
    }

    /// Returns a score that is zero for a common node, and for one whose term cannot be counted.
    pub fn score(&mut self, node: &StoryNode<'a>) -> Result<f32> {
        let Some((index, term)) = characteristic_term(node) else { return Ok(0.0) };
        let host = node.object.host().unwrap_or_default();
        let key = CacheKey { index: index as u8, term, host };
        if let Some(&cached) = self.cache.get(&key) {
            return Ok(cached);
        }
        let score = self.reader.counts_by_host(index, &key.term)?.map_or(0.0, |counts| {
            let on_host =
                counts.get(host).map_or(1.0, |&count| (count as f32).clamp(1.0, COMMON_COUNT));
            let hosts_without = self.host_count.saturating_sub(counts.len()) as f32;
            let other_hosts = (self.host_count.max(2) - 1) as f32;
            HOST_WEIGHT * (1.0 - on_host.log(COMMON_COUNT))
                + FLEET_WEIGHT * hosts_without / other_hosts
        });
        self.cache.insert(key, score);
        Ok(score)
    }
}
