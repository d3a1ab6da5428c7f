//! Reads a stored checkpoint, and converts the format of release 0.1.0 to named sections.
//!
//! That older layout, format 1, is the postcard tuple `(offset, header, state)`. If `state` begins
//! with the byte 1, version 1 of each remaining section follows, in a fixed order and with nothing
//! between them.
//!
//! A *checkpoint* is the saved state from which the reading of a log resumes. `mod.rs` has its
//! present layout.

use backtrail_event::{Scanner, Sorter};
use backtrail_graph::{Error, Result, SourceWriter, Time};
use serde::de::DeserializeOwned;
use serde_bytes::Bytes;

use super::{CORRUPT, Checkpoint, MAGIC, Section};
use crate::resolve::Resolver;

/// The reason why a source's checkpoint could not be loaded.
pub(crate) enum LoadError {
    /// The store could not be read.
    Store(Error),
    /// The stored bytes are not a checkpoint.
    Parse(Error),
}

impl From<LoadError> for Error {
    fn from(error: LoadError) -> Self {
        match error {
            LoadError::Store(error) | LoadError::Parse(error) => error,
        }
    }
}

impl Checkpoint {
    /// Reads and parses the checkpoint of the writer's source, if the source has one.
    pub fn load(writer: &SourceWriter) -> std::result::Result<Option<Self>, LoadError> {
        let bytes = writer.checkpoint().map_err(LoadError::Store)?;
        bytes.map(|bytes| Self::parse(&bytes).map_err(LoadError::Parse)).transpose()
    }

    /// Parses a checkpoint of either format.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        match bytes.strip_prefix(MAGIC) {
            Some(map) => Ok(Self { sections: postcard::from_bytes(map).map_err(|_| CORRUPT)? }),
            None => Self::from_format_1(bytes),
        }
    }

    fn from_format_1(bytes: &[u8]) -> Result<Self> {
        let (offset, header, state): (u64, &Bytes, &Bytes) =
            postcard::from_bytes(bytes).map_err(|_| CORRUPT)?;
        let mut checkpoint = Self::at_offset(offset);
        checkpoint.put_bytes(Section::HEADER, header.to_vec());
        if let Some(mut input) = state.strip_prefix(&[1]) {
            // If a section cannot be read, the sections before it are still useful.
            let _ = checkpoint.split_format_1(&mut input);
        }
        Ok(checkpoint)
    }

    /// Splits the `state` of format 1 into sections. Returns `None` at the first invalid one.
    fn split_format_1(&mut self, input: &mut &[u8]) -> Option<()> {
        self.split_off::<Scanner>(Section::SCANNER, input)?;
        self.split_off::<Sorter>(Section::SORTER, input)?;
        self.split_off::<Option<Time>>(Section::STATE_LOST_AT, input)?;
        Resolver::split_format_1(self, input)
    }

    /// Moves the bytes of one `T` from the start of `input` into version 1 of `section`.
    pub fn split_off<T: DeserializeOwned>(
        &mut self,
        section: Section,
        input: &mut &[u8],
    ) -> Option<()> {
        let (_, remaining) = postcard::take_from_bytes::<T>(input).ok()?;
        let bytes = input.split_off(..input.len() - remaining.len())?;
        self.put_bytes(Section::new(section.name, 1), bytes.to_vec());
        Some(())
    }
}
