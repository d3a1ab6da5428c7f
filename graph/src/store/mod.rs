//! The graph on disk. `keys` has the layout.
//!
//! Rows are only added, and adding one twice changes nothing. An import first stores its source
//! with a gap, and replaces that with the cursor last, so one that crashed is visible in answers
//! and can simply be run again.

mod backend;
mod batch;
mod block;
pub(crate) mod keys;
mod rocks;

use std::ops::ControlFlow::{self, Break, Continue};
use std::path::Path;

pub use batch::Batch;

use self::backend::Backend;
use self::keys::Index;
use self::rocks::Rocks;
use crate::object::Object;
use crate::{Direction, Edge, Error, Fact, ObjectId, Result, Source, Span, Time};

const FORMAT: &[u8] = b"2";

pub struct Graph {
    backend: Box<dyn Backend>,
}

impl Graph {
    /// Opens the store for writing, which one process at a time can, and makes it if need be.
    pub fn open(folder: &Path) -> Result<Self> {
        let graph = Self { backend: Box::new(Rocks::open(folder)?) };
        if !graph.has_format(folder)? {
            graph.backend.write(&[(keys::VERSION.to_vec(), FORMAT.to_vec())])?;
        }
        Ok(graph)
    }

    /// Works beside a writer, and sees what that had made durable by now.
    pub fn open_read_only(folder: &Path) -> Result<Self> {
        let graph = Self { backend: Box::new(Rocks::open_read_only(folder)?) };
        graph.has_format(folder)?;
        Ok(graph)
    }

    fn has_format(&self, folder: &Path) -> Result<bool> {
        match self.get(keys::VERSION.to_vec())? {
            Some(format) if format != FORMAT => Err(Error::Format(folder.to_owned())),
            found => Ok(found.is_some()),
        }
    }

    fn get(&self, key: Vec<u8>) -> Result<Option<Vec<u8>>> {
        let mut found = None;
        self.backend.scan(&[key], &mut |_, rest, value| {
            found = rest.is_empty().then(|| value.to_vec());
            Ok(Break(()))
        })?;
        Ok(found)
    }

    /// Returns how many edges the batch held.
    pub fn write(&self, batch: Batch) -> Result<u64> {
        let (rows, edges) = batch.into_rows();
        self.backend.write(&rows).map(|()| edges)
    }

    pub fn put_source(&self, source: &Source) -> Result<()> {
        let value = serde_json::to_vec(source).expect("a source is plain data");
        self.backend.write(&[(keys::source(&source.id), value)])
    }

    /// Makes all writes so far durable.
    pub fn sync(&self) -> Result<()> {
        self.backend.sync()
    }

    pub fn source(&self, id: &str) -> Result<Option<Source>> {
        self.get(keys::source(id))?.as_deref().map(parse_source).transpose()
    }

    pub fn sources(&self) -> Result<Vec<Source>> {
        let mut sources = Vec::new();
        self.backend.scan(&[keys::SOURCES.to_vec()], &mut |_, _, value| {
            sources.push(parse_source(value)?);
            Ok(Continue(()))
        })?;
        Ok(sources)
    }

    /// What to add to a boot's clock to get a `Time`. The first offer stands, so that a step of
    /// the wall clock between two recordings reorders nothing.
    pub fn clock_offset(&self, host: &str, boot: &str, offer_ns: i128) -> Result<i128> {
        let key = keys::boot(host, boot);
        if let Some(value) = self.get(key.clone())? {
            let bytes = value.try_into().map_err(|_| Error::Corrupt("a clock offset"))?;
            return Ok(i128::from_be_bytes(bytes));
        }
        self.backend.write(&[(key, offer_ns.to_be_bytes().to_vec())]).map(|()| offer_ns)
    }

    pub(crate) fn bytes_on_disk(&self) -> Result<u64> {
        self.backend.bytes_on_disk()
    }

    /// One for each id, with no facts if none are stored.
    pub(crate) fn objects(&self, ids: &[ObjectId]) -> Result<Vec<Object>> {
        let prefixes: Vec<_> = ids.iter().map(|&id| keys::facts(id)).collect();
        let mut facts = vec![Vec::new(); ids.len()];
        self.backend.scan(&prefixes, &mut |index, _, value| {
            facts[index].extend(parse_facts(value)?);
            Ok(Continue(()))
        })?;
        Ok(ids.iter().zip(facts).map(|(&id, facts)| Object::new(id, facts)).collect())
    }

    pub(crate) fn for_each_object(&self, mut visit: impl FnMut(Object)) -> Result<()> {
        let (mut current, mut facts) = (None, Vec::new());
        self.backend.scan(&[keys::FACTS.to_vec()], &mut |_, rest, value| {
            let id = ObjectId(keys::leading_number(rest).ok_or(Error::Corrupt("a fact's key"))?);
            if let Some(done) = current.replace(id).filter(|&done| done != id) {
                visit(Object::new(done, std::mem::take(&mut facts)));
            }
            facts.extend(parse_facts(value)?);
            Ok(Continue(()))
        })?;
        if let Some(id) = current {
            visit(Object::new(id, facts));
        }
        Ok(())
    }

    /// For each object, the edges that lead on from it and overlap `wanted`, in time order.
    pub(crate) fn edges(
        &self,
        ids: &[ObjectId],
        direction: Direction,
        wanted: Span,
    ) -> Result<Vec<Vec<Edge>>> {
        let prefixes: Vec<_> = ids.iter().map(|&id| keys::edges(direction, id)).collect();
        let mut edges = vec![Vec::new(); ids.len()];
        self.backend.scan(&prefixes, &mut |index, rest, value| {
            let start = Time(keys::leading_number(rest).ok_or(Error::Corrupt("a block's key"))?);
            if start > wanted.end {
                return Ok(Break(()));
            }
            block::decode(value, ids[index], direction, start, wanted, &mut edges[index])
                .map(Continue)
                .ok_or(Error::Corrupt("a block of edges"))
        })?;
        for edges in &mut edges {
            block::close(edges, wanted);
            edges.sort();
            edges.dedup();
        }
        Ok(edges)
    }

    /// The objects that have exactly this term.
    pub(crate) fn find(&self, index: Index, term: &[u8]) -> Result<Vec<ObjectId>> {
        let mut found = Vec::new();
        self.scan_index(index, &[term, &[0]].concat(), |rest, object| {
            found.extend(rest.is_empty().then_some(object));
            Continue(())
        })?;
        Ok(found)
    }

    /// Visits the rest of each term that begins with `start`, and its object.
    pub(crate) fn scan_index(
        &self,
        index: Index,
        start: &[u8],
        mut visit: impl FnMut(&[u8], ObjectId) -> ControlFlow<()>,
    ) -> Result<()> {
        // A key that is too short to split is of a shorter term, whose id happens to match.
        self.backend.scan(&[keys::term_prefix(index, start)], &mut |_, rest, _| {
            Ok(keys::split_term(rest).map_or(Continue(()), |(rest, object)| visit(rest, object)))
        })
    }
}

fn parse_source(value: &[u8]) -> Result<Source> {
    serde_json::from_slice(value).map_err(|_| Error::Corrupt("a source"))
}

fn parse_facts(value: &[u8]) -> Result<Vec<Fact>> {
    postcard::from_bytes(value).map_err(|_| Error::Corrupt("an object's facts"))
}
