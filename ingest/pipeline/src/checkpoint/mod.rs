//! A *checkpoint* says how far a log has been read, and holds all that its reader remembers there. It
//! commits together with the slices that were made up to that point.
//!
//! It is a marker and then a map of named sections, each with a version and encoded with postcard. A
//! reader ignores the sections that it does not know. A change to a section's types must raise its
//! version and convert the older one, or an upgrade costs each connected agent a gap.

use std::collections::BTreeMap;

use backtrail_event::{Scanner, Sorter};
use backtrail_graph::{Error, Result, Time};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_bytes::{ByteBuf, Bytes};

use crate::resolve::Resolver;

/// Format 1 begins with a number, and postcard never writes one as these two bytes.
const MAGIC: &[u8] = b"\x80\x00checkpoint 2\n";
const CORRUPT: Error = Error::Corrupt("a checkpoint");

#[derive(Clone, Copy)]
pub(crate) struct Section {
    pub name: &'static str,
    pub version: u32,
}

impl Section {
    /// How many bytes of the transport have been read.
    pub const OFFSET: Self = Self::new("offset", 1);
    /// A recording's header as it came.
    pub const HEADER: Self = Self::new("header", 1);
    /// It has the state of the seal's verification.
    pub const SCANNER: Self = Self::new("scanner", 1);
    pub const SORTER: Self = Self::new("sorter", 1);
    /// The first time at which the pipeline had to forget its tables.
    pub const STATE_LOST_AT: Self = Self::new("forgot", 1);

    pub const fn new(name: &'static str, version: u32) -> Self {
        Self { name, version }
    }
}

#[derive(Default)]
pub(crate) struct Checkpoint {
    sections: BTreeMap<String, (u32, ByteBuf)>,
}

impl Checkpoint {
    pub fn at_offset(offset: u64) -> Self {
        let mut checkpoint = Self::default();
        checkpoint.put(Section::OFFSET, &offset);
        checkpoint
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        match bytes.strip_prefix(MAGIC) {
            Some(rest) => Ok(Self { sections: postcard::from_bytes(rest).map_err(|_| CORRUPT)? }),
            None => Self::from_format_1(bytes),
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_extend(&self.sections, MAGIC.to_vec()).expect("a checkpoint is plain data")
    }

    pub fn offset(&self) -> Result<u64> {
        self.get(Section::OFFSET).ok_or(CORRUPT)
    }

    pub fn put(&mut self, section: Section, value: &impl Serialize) {
        self.put_bytes(section, postcard::to_stdvec(value).expect("a section is plain data"));
    }

    pub fn put_bytes(&mut self, section: Section, bytes: Vec<u8>) {
        self.sections.insert(section.name.to_owned(), (section.version, bytes.into()));
    }

    /// `None` if the section is missing, has another version or cannot be decoded.
    pub fn get<T: DeserializeOwned>(&self, section: Section) -> Option<T> {
        postcard::from_bytes(self.get_bytes(section)?).ok()
    }

    pub fn get_bytes(&self, section: Section) -> Option<&[u8]> {
        let (version, bytes) = self.sections.get(section.name)?;
        (*version == section.version).then_some(bytes)
    }

    /// Format 1 has the first version of each section, one after another with nothing between them.
    fn from_format_1(bytes: &[u8]) -> Result<Self> {
        let (offset, header, state): (u64, &Bytes, &Bytes) =
            postcard::from_bytes(bytes).map_err(|_| CORRUPT)?;
        let mut checkpoint = Self::at_offset(offset);
        checkpoint.put_bytes(Section::HEADER, header.to_vec());
        if let Some(mut rest) = state.strip_prefix(&[1]) {
            // If a section cannot be read, those before it are still of use.
            let _ = checkpoint.split_format_1(&mut rest);
        }
        Ok(checkpoint)
    }

    fn split_format_1(&mut self, rest: &mut &[u8]) -> Option<()> {
        self.split_off::<Scanner>(Section::SCANNER, rest)?;
        self.split_off::<Sorter>(Section::SORTER, rest)?;
        self.split_off::<Option<Time>>(Section::STATE_LOST_AT, rest)?;
        Resolver::split_format_1(self, rest)
    }

    /// Moves the bytes of one `T` from the start of `rest` into the first version of a section.
    pub fn split_off<T: DeserializeOwned>(
        &mut self,
        section: Section,
        rest: &mut &[u8],
    ) -> Option<()> {
        let (_, after) = postcard::take_from_bytes::<T>(rest).ok()?;
        let bytes = rest.split_off(..rest.len() - after.len())?;
        self.put_bytes(Section::new(section.name, 1), bytes.to_vec());
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_section_or_version_costs_no_other_section() {
        let mut newer = Checkpoint::at_offset(7);
        newer.put(Section::new("from a later release", 1), &"anything");
        newer.put(Section::new(Section::SORTER.name, 99), &"another layout");
        newer.put(Section::STATE_LOST_AT, &Some(Time(5)));
        let read = Checkpoint::parse(&newer.to_bytes()).unwrap();
        assert_eq!(read.offset().unwrap(), 7);
        assert_eq!(read.get(Section::STATE_LOST_AT), Some(Some(Time(5))));
        assert!(read.get_bytes(Section::SORTER).is_none());
    }
}
