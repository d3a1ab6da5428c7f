//! Reads the records of RocksDB's MANIFEST and write-ahead logs, which share one framing.
//!
//! A file is a series of 32 KiB blocks. A record is one or more fragments, none of which crosses a block's end. A
//! fragment has a checksum (4 bytes), a length (2), a type (1) and its payload.

use std::borrow::Cow;

const BLOCK_BYTES: usize = 32 << 10;
const HEADER_BYTES: usize = 7;
const SECTOR_BYTES: usize = 512;
const CHECKSUM_MASK: u32 = 0xa282_ead8;
// The types of fragments.
const FULL: u8 = 1;
const FIRST: u8 = 2;
const MIDDLE: u8 = 3;
const LAST: u8 = 4;

/// Says why the unbroken run of records at the start of a file ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The file ends there, or in a record that was never completed.
    EndOfFile,
    /// Zeros lie between records. A power cut leaves these in data that was not yet synced.
    ZeroedRange,
    /// Bytes have changed in a way that no crash explains.
    Corruption,
}

pub struct Records<'a> {
    /// The records before the first break.
    pub intact: Vec<Cow<'a, [u8]>>,
    /// The offset at which the last of those ends.
    pub intact_bytes: u64,
    pub ending: Ending,
    /// The records that can still be read after the break.
    pub after_break: Vec<Cow<'a, [u8]>>,
}

/// Returns the type and the payload of the fragment at an offset, without checking them.
fn unchecked_fragment(file: &[u8], offset: usize) -> Option<(u8, &[u8])> {
    let block = file.get(offset..next_block(offset).min(file.len()))?;
    let (&[.., low, high, kind], after_header) = block.split_first_chunk::<HEADER_BYTES>()?;
    Some((kind, after_header.get(..usize::from(u16::from_le_bytes([low, high])))?))
}

/// Returns the type and the payload of the fragment at an offset, if it matches its checksum.
fn fragment(file: &[u8], offset: usize) -> Option<(u8, &[u8])> {
    let (kind, payload) = unchecked_fragment(file, offset)?;
    let checksum = crc32c::crc32c_append(crc32c::crc32c(&[kind]), payload);
    // RocksDB stores each CRC rotated and offset in this way.
    let masked = checksum.rotate_right(15).wrapping_add(CHECKSUM_MASK);
    file[offset..].starts_with(&masked.to_le_bytes()).then_some((kind, payload))
}

fn next_block(offset: usize) -> usize {
    (offset / BLOCK_BYTES + 1) * BLOCK_BYTES
}

fn holds_data(kind: u8) -> bool {
    (FULL..=LAST).contains(&kind)
}

/// Judges a fragment that does not match its checksum by what follows it.
fn classify(file: &[u8], offset: usize) -> Ending {
    let has_data =
        |position| unchecked_fragment(file, position).filter(|&(kind, _)| holds_data(kind));
    let next_valid = (offset + 1..file.len())
        .find(|&position| has_data(position).is_some() && fragment(file, position).is_some());
    let end = next_valid.unwrap_or(file.len());
    let mut sector_ends = (offset + 1..=end)
        .filter(|&position| position.is_multiple_of(SECTOR_BYTES) || position == file.len());
    // A sector that was never written ends in zeros.
    let has_zeros = sector_ends.any(|position| {
        file[position.saturating_sub(8).max(offset)..position].iter().all(|&byte| byte == 0)
    });
    let is_complete =
        has_data(offset).is_some_and(|(_, payload)| offset + HEADER_BYTES + payload.len() == end);
    match (next_valid, has_zeros) {
        (Some(_), true) => Ending::ZeroedRange,
        (Some(_), false) => Ending::Corruption,
        (None, false) if is_complete => Ending::Corruption,
        (None, _) => Ending::EndOfFile,
    }
}

/// Reads all the records that can be read, and says why their unbroken run ends.
pub fn read(file: &[u8]) -> Records<'_> {
    let mut intact = Vec::new();
    let mut after_break = Vec::new();
    let mut intact_bytes = 0;
    let mut ending = None;
    let mut unfinished: Option<Vec<u8>> = None;
    let mut offset = 0;
    while offset < file.len() {
        if next_block(offset) - offset < HEADER_BYTES {
            offset = next_block(offset);
            continue;
        }
        let Some((kind, payload)) = fragment(file, offset) else {
            ending.get_or_insert_with(|| classify(file, offset));
            unfinished = None;
            // Reading never resumes at an arbitrary byte, because an upload could contain a forged fragment.
            let declared_end = unchecked_fragment(file, offset)
                .map(|(_, payload)| offset + HEADER_BYTES + payload.len());
            offset = declared_end
                .filter(|&end| fragment(file, end).is_some())
                .unwrap_or(next_block(offset));
            continue;
        };
        offset += HEADER_BYTES + payload.len();
        let record = match (kind, unfinished.take()) {
            (FULL, _) => Cow::Borrowed(payload),
            (FIRST, _) => {
                unfinished = Some(payload.to_vec());
                continue;
            }
            (MIDDLE | LAST, Some(mut record)) => {
                record.extend(payload);
                if kind == MIDDLE {
                    unfinished = Some(record);
                    continue;
                }
                Cow::Owned(record)
            }
            // This is the rest of a lost record, or a newer version's note about the file.
            _ => continue,
        };
        if ending.is_none() {
            intact.push(record);
            intact_bytes = offset as u64;
        } else {
            after_break.push(record);
        }
    }
    Records { intact, intact_bytes, ending: ending.unwrap_or(Ending::EndOfFile), after_break }
}
