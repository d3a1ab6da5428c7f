//! What the indexes say may match. Each candidate is then read to make sure.

use super::condition::{Condition, holds};
use crate::Result;
use crate::store::terms::{Index, Postings, address_term, content_term};
use crate::store::{EdgeSides, Reader, SliceId};

/// Text is taken to be found about as quickly as this many objects are read.
const COST_OF_TEXT: usize = 20_000;

/// All that match any of some conditions.
#[derive(Default)]
pub(super) struct Candidates {
    listed: Postings,
    /// Each is parts that one text must all have.
    texts: Vec<Vec<Vec<u8>>>,
    is_everything: bool,
}

impl Candidates {
    pub fn everything() -> Self {
        Self { is_everything: true, ..Self::default() }
    }

    pub fn of(reader: &Reader<'_>, conditions: &[Condition]) -> Result<Self> {
        let mut candidates = Self::default();
        for condition in conditions {
            match condition {
                Condition::PathGlob(glob) | Condition::ExeGlob(glob) => {
                    candidates.texts.push(glob.parts.clone());
                }
                Condition::Argument(text) | Condition::Text(text) => {
                    candidates.texts.push(vec![text.clone()]);
                }
                _ => candidates.listed.merge(postings(reader, condition)?),
            }
        }
        Ok(candidates)
    }

    /// About how many objects have to be read.
    pub fn cost(&self) -> usize {
        let is_narrow = |parts: &Vec<Vec<u8>>| parts.iter().any(|part| part.len() >= 3);
        match self.is_everything || !self.texts.iter().all(is_narrow) {
            true => usize::MAX,
            false => self.listed.encoded_len() + self.texts.len() * COST_OF_TEXT,
        }
    }

    pub fn slices(&self, reader: &Reader<'_>) -> Vec<SliceId> {
        match self.is_everything || !self.texts.is_empty() {
            true => reader.manifest.slices.keys().copied().collect(),
            false => self.listed.slices().collect(),
        }
    }

    /// In order.
    pub fn ordinals(&self, reader: &Reader<'_>, slice: SliceId) -> Result<Vec<u32>> {
        if self.is_everything {
            return Ok((0..reader.slice(slice).objects).collect());
        }
        let mut ordinals = self.listed.ordinals(slice);
        for parts in &self.texts {
            for ordinal in reader.text_candidates(slice, parts)? {
                let mut has_all = false;
                reader.for_each_fact(slice, ordinal, |fact| {
                    fact.detail
                        .for_each_text(|text| has_all |= parts.iter().all(|p| holds(text, p)));
                })?;
                ordinals.extend(has_all.then_some(ordinal));
            }
        }
        ordinals.sort_unstable();
        ordinals.dedup();
        Ok(ordinals)
    }
}

/// Empty for a condition on text.
pub(super) fn postings(reader: &Reader<'_>, condition: &Condition) -> Result<Postings> {
    let mut all = Postings::default();
    let mut add = |index, term: &[u8]| reader.find_term(index, term).map(|found| all.merge(found));
    match condition {
        Condition::Path(path) => add(Index::Path, path)?,
        Condition::Exe(path) => add(Index::Exe, path)?,
        Condition::User(name) => add(Index::User, name)?,
        Condition::RanAs(name) => add(Index::RanAs, name)?,
        Condition::Session(id) => add(Index::Session, &id.to_be_bytes())?,
        Condition::Container(id) => add(Index::Container, id)?,
        Condition::Pid { pid, looks_inside } => {
            add(Index::Pid, &pid.to_be_bytes())?;
            if *looks_inside {
                add(Index::InnerPid, &pid.to_be_bytes())?;
            }
        }
        Condition::Hash(sha256, contents) => {
            add(Index::Hash, sha256)?;
            contents.iter().try_for_each(|&content| add(Index::Content, &content_term(content)))?;
        }
        Condition::Net(subnet, port) => {
            let by_address = subnet.map(|subnet| {
                let [first, last] = [subnet.network(), subnet.broadcast()].map(address_term);
                reader.find_terms_between(Index::Address, &first, &last)
            });
            let by_port = port.map(|port| reader.find_term(Index::Port, &port.to_be_bytes()));
            let both = [by_address.transpose()?, by_port.transpose()?].into_iter().flatten();
            return Ok(both.min_by_key(Postings::encoded_len).unwrap_or_default());
        }
        Condition::Id(id) => {
            let places = reader.occurrences(&[id.object], EdgeSides::Both)?;
            places.iter().flatten().for_each(|&place| all.add_occurrence(place));
        }
        _ => {}
    }
    Ok(all)
}
