//! Reads the header of a `.btl` log and keeps its exact bytes, which checkpoints and originals store.
//!
//! A *checkpoint* is a reader's saved state, and an *original* is a sealed log kept as evidence.

use std::io::{self, Read};

use backtrail_event::{Error, Header};

/// A log's header, and the bytes that it was read from.
pub(crate) struct LogHeader {
    pub fields: Header,
    pub bytes: Vec<u8>,
}

impl LogHeader {
    /// Reads the header, and no more of `input`.
    pub fn read(input: &mut impl Read) -> Result<Self, Error> {
        let mut tee = TeeReader { input, bytes: Vec::new() };
        let (fields, _) = Header::read(&mut tee)?;
        Ok(Self { fields, bytes: tee.bytes })
    }
}

/// A reader that keeps a copy of every byte that it reads from `input`.
struct TeeReader<'a, R> {
    input: &'a mut R,
    bytes: Vec<u8>,
}

impl<R: Read> Read for TeeReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.input.read(buffer)?;
        self.bytes.extend_from_slice(&buffer[..len]);
        Ok(len)
    }
}
