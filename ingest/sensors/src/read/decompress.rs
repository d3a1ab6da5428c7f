//! Undoes gzip and zstd, up to a limit.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::rc::Rc;

const GZIP: &[u8] = b"\x1f\x8b";
const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";
/// Of a frame that holds no data, with which `pzstd` begins.
const ZSTD_SKIPPABLE: &[u8] = b"\x50\x2a\x4d\x18";
const PEEK_BYTES: u64 = 16;
const MAX_BYTES: u64 = 64 << 30;
const MAX_RATIO: u64 = 2000;
const FREE_BYTES: u64 = 256 << 20;

struct Counted<R> {
    input: R,
    bytes: Rc<Cell<u64>>,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.input.read(buffer).inspect(|&len| self.bytes.set(self.bytes.get() + len as u64))
    }
}

struct Limited<R> {
    decoder: R,
    compressed: Rc<Cell<u64>>,
    bytes: u64,
}

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let limit = match self.bytes {
            MAX_BYTES.. => format!("{} GiB", MAX_BYTES >> 30),
            FREE_BYTES.. if self.bytes / MAX_RATIO > self.compressed.get() => {
                format!("{MAX_RATIO} times its size")
            }
            _ => return self.decoder.read(buffer).inspect(|&len| self.bytes += len as u64),
        };
        let message = format!("it decompresses to more than {limit}; decompress it yourself");
        Err(io::Error::new(io::ErrorKind::FileTooLarge, message))
    }
}

/// A pipe may give its first bytes one by one, and a format is told by several.
fn peekable<'a>(mut input: impl Read + 'a) -> io::Result<Box<dyn BufRead + 'a>> {
    let mut start = Vec::new();
    input.by_ref().take(PEEK_BYTES).read_to_end(&mut start)?;
    Ok(Box::new(Cursor::new(start).chain(BufReader::new(input))))
}

/// The first `fill_buf` of the result has enough to tell a format by.
pub fn decompress<'a>(input: impl Read + 'a) -> io::Result<Box<dyn BufRead + 'a>> {
    let compressed = Rc::<Cell<u64>>::default();
    let mut input = peekable(Counted { input, bytes: compressed.clone() })?;
    let start = input.fill_buf()?;
    let decoder: Box<dyn Read> = if start.starts_with(GZIP) {
        Box::new(flate2::bufread::MultiGzDecoder::new(input))
    } else if start.starts_with(ZSTD) || start.starts_with(ZSTD_SKIPPABLE) {
        Box::new(zstd::Decoder::with_buffer(input)?)
    } else {
        return Ok(input);
    };
    peekable(Limited { decoder, compressed, bytes: 0 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decompression_stops_at_64_gib() {
        let compressed = Rc::new(Cell::new(MAX_BYTES));
        let mut input = Limited { decoder: io::repeat(0), compressed, bytes: MAX_BYTES - 1 };
        input.read_exact(&mut [0]).unwrap();
        assert!(input.read_exact(&mut [0]).unwrap_err().to_string().contains("more than 64 GiB"));
    }
}
