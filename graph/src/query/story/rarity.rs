//! How seldom a program, an address or a file's name has been seen, on its host and on the others.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::plot::Actor;
use crate::store::Reader;
use crate::store::terms::{Index, address_term};
use crate::{Description, Result};

/// What has been seen this often on a host is as common as anything.
const COMMON: f32 = 256.0;
const ON_HOST: f32 = 2.0;
const IN_FLEET: f32 = 1.0;

pub(super) struct Rarity<'a> {
    reader: &'a Reader<'a>,
    hosts: usize,
    known: HashMap<(u8, Vec<u8>, &'a str), f32>,
}

fn term(actor: &Actor<'_>) -> Option<(Index, Vec<u8>)> {
    Some(match actor.description() {
        Some(Description::Process(program)) => {
            (Index::Exe, program.script.as_ref().unwrap_or(&program.exe).clone())
        }
        Some(Description::Tcp { remote, .. } | Description::Udp { remote, .. }) => {
            (Index::Address, address_term(remote.ip()).into())
        }
        Some(Description::Login { address, .. }) => {
            (Index::Address, address_term((*address)?).into())
        }
        _ => (Index::Path, actor.paths().last()?.to_vec()),
    })
}

impl<'a> Rarity<'a> {
    pub fn new(reader: &'a Reader<'a>) -> Self {
        let hosts =
            BTreeSet::from_iter(reader.manifest.sources.values().map(|source| &source.id.host));
        Self { reader, hosts: hosts.len(), known: HashMap::default() }
    }

    pub fn of(&mut self, actor: &Actor<'a>) -> Result<f32> {
        let Some((index, term)) = term(actor) else { return Ok(0.0) };
        let key = (index as u8, term, actor.object.host().unwrap_or_default());
        if let Some(&known) = self.known.get(&key) {
            return Ok(known);
        }
        let rarity = self.reader.counts_by_host(index, &key.1)?.map_or(0.0, |counts| {
            let here = counts.get(key.2).map_or(1.0, |&count| (count as f32).clamp(1.0, COMMON));
            let lacking = self.hosts.saturating_sub(counts.len()) as f32;
            ON_HOST * (1.0 - here.log(COMMON)) + IN_FLEET * lacking / (self.hosts.max(2) - 1) as f32
        });
        Ok(*self.known.entry(key).or_insert(rarity))
    }
}
