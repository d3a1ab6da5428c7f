//! The pieces of the inbox's streams, in the table `pieces`. They are written outside the log.
//!
//! A piece is keyed by the offset of its end, and a stream has the same bytes at an offset whoever sends
//! them. So a write that comes twice, or late, or from a server that has lost the stream, changes nothing.
//!
//! The *inbox* has the agents' uploads until they are in the graph. A *stream* is one uploaded log,
//! and arrives in consecutive *pieces*.

use std::ops::RangeInclusive;

use super::log::Log;
use super::schema::Cql;
use super::session::{Request, decode_rows};
use crate::store::inbox_op::MAX_PIECE_BYTES;
use crate::{Result, Time};

/// Returns the partition of the piece that ends at `end`.
fn bucket(end: u64) -> i64 {
    (end / MAX_PIECE_BYTES).cast_signed()
}

pub fn write_request(log: &Log, stream: &str, offset: u64, bytes: Vec<u8>) -> Request {
    let end = offset + bytes.len() as u64;
    let values = (log.store.clone(), stream.to_owned(), bucket(end), end.cast_signed(), bytes);
    Request::new(Cql::InsertPiece, values)
}

/// Returns a stream's bytes from `offset` to the first end of a piece after it, if that piece reaches back so far.
pub fn read(log: &Log, stream: &str, offset: u64) -> Result<Option<Vec<u8>>> {
    // No piece is larger than a bucket, so the one at `offset` ends in this bucket or the next.
    for bucket in [bucket(offset), bucket(offset) + 1] {
        let values = (log.store.clone(), stream.to_owned(), bucket, offset.cast_signed());
        let result = log.session.send(Request::new(Cql::SelectPiece, values))?;
        if let Some((end, mut bytes)) = decode_rows::<(i64, Vec<u8>)>(result)?.pop() {
            let start = bytes.len().checked_sub((end.cast_unsigned() - offset) as usize);
            return Ok(start.map(|start| bytes.split_off(start)));
        }
    }
    Ok(None)
}

/// Returns the requests that delete the pieces which end in a range. They delete only what was written by
/// `time`, since a stream may begin again.
pub fn delete_requests(
    log: &Log,
    stream: &str,
    ends: &RangeInclusive<u64>,
    time: Time,
) -> Vec<Request> {
    let timestamp_us = (time.0 / 1000).cast_signed();
    let last_end = ends.end().cast_signed();
    let delete = |bucket| {
        let values = (timestamp_us, log.store.clone(), stream.to_owned(), bucket, last_end);
        Request::new(Cql::DeletePieces, values)
    };
    (bucket(*ends.start())..=bucket(*ends.end())).map(delete).collect()
}
