//! Detects and undoes gzip and zstd compression, with limits against decompression bombs.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::rc::Rc;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
/// The magic of a zstd frame that holds no data, with which the output of `pzstd` begins.
const ZSTD_SKIPPABLE_MAGIC: &[u8] = b"\x50\x2a\x4d\x18";
/// This many bytes are enough to recognise any format.
const PEEK_BYTES: u64 = 16;
const MAX_OUTPUT_BYTES: u64 = 64 << 30;
const MAX_RATIO: u64 = 2000;
/// [`MAX_RATIO`] applies only once there is this much output.
const RATIO_EXEMPT_BYTES: u64 = 256 << 20;

/// Counts the bytes that are read, in a cell that can be read while a decoder owns the reader.
struct CountingReader<R> {
    input: R,
    bytes_read: Rc<Cell<u64>>,
}

impl<R: Read> Read for CountingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.input.read(buffer)?;
        self.bytes_read.set(self.bytes_read.get() + len as u64);
        Ok(len)
    }
}

/// Fails with [`io::ErrorKind::FileTooLarge`] once the decoder's output is over a limit.
struct LimitedDecoder<R> {
    decoder: R,
    input_bytes: Rc<Cell<u64>>,
    output_bytes: u64,
}

impl<R: Read> Read for LimitedDecoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.output_bytes >= MAX_OUTPUT_BYTES {
            return Err(too_large(&format!("{} GiB", MAX_OUTPUT_BYTES >> 30)));
        }
        if self.output_bytes >= RATIO_EXEMPT_BYTES
            && self.output_bytes / MAX_RATIO > self.input_bytes.get()
        {
            return Err(too_large(&format!("{MAX_RATIO} times its size")));
        }
        let len = self.decoder.read(buffer)?;
        self.output_bytes += len as u64;
        Ok(len)
    }
}

fn too_large(limit: &str) -> io::Error {
    let message = format!("it decompresses to more than {limit}; decompress it yourself");
    io::Error::new(io::ErrorKind::FileTooLarge, message)
}

/// Buffers `input` so that the first `fill_buf` gives [`PEEK_BYTES`], even from a pipe that
/// delivers them one by one.
fn peekable<'a>(mut input: impl Read + 'a) -> io::Result<Box<dyn BufRead + 'a>> {
    let mut start = Vec::new();
    input.by_ref().take(PEEK_BYTES).read_to_end(&mut start)?;
    Ok(Box::new(Cursor::new(start).chain(BufReader::new(input))))
}

/// Decompresses `input` if it is gzip or zstd, and otherwise passes it through. The first
/// `fill_buf` of the result gives enough bytes to recognise a log's format.
pub fn decompress<'a>(input: impl Read + 'a) -> io::Result<Box<dyn BufRead + 'a>> {
    let input_bytes = Rc::<Cell<u64>>::default();
    let mut input = peekable(CountingReader { input, bytes_read: input_bytes.clone() })?;
    let start = input.fill_buf()?;
    let decoder: Box<dyn Read> = if start.starts_with(GZIP_MAGIC) {
        Box::new(flate2::bufread::MultiGzDecoder::new(input))
    } else if start.starts_with(ZSTD_MAGIC) || start.starts_with(ZSTD_SKIPPABLE_MAGIC) {
        Box::new(zstd::Decoder::with_buffer(input)?)
    } else {
        return Ok(input);
    };
    peekable(LimitedDecoder { decoder, input_bytes, output_bytes: 0 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decompression_stops_at_64_gib() {
        let mut input = LimitedDecoder {
            decoder: io::repeat(0),
            input_bytes: Rc::new(Cell::new(MAX_OUTPUT_BYTES)),
            output_bytes: MAX_OUTPUT_BYTES - 1,
        };
        input.read_exact(&mut [0]).unwrap();
        assert!(input.read_exact(&mut [0]).unwrap_err().to_string().contains("more than 64 GiB"));
    }
}
