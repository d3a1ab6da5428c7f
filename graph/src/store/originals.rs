//! Sealed logs as their agents sent them, in parts. Their bytes mean nothing to the store.

use std::ops::ControlFlow::{Break, Continue};

use super::backend::{Row, Table};
use super::{Graph, keys};
use crate::{Error, Result, Span, Time};

const ROWS_AT_ONCE: usize = 4096;
const BYTES_AT_ONCE: usize = 8 << 20;

pub struct Original<'a> {
    pub source: &'a str,
    pub offset: u64,
    /// The times of its records, by their host's clock.
    pub span: Span,
    pub bytes: Vec<u8>,
}

fn row(key: Vec<u8>, value: Option<Vec<u8>>) -> Row {
    Row { table: Table::Originals, key, value }
}

impl Original<'_> {
    /// It ages by the store's clock, which no host can set.
    pub(super) fn rows(self) -> [Row; 2] {
        let key = keys::piece(self.source, self.offset);
        let about = serde_json::to_vec(&(self.source, self.span)).expect("it is plain data");
        [row(keys::arrival(Time::now(), &key), Some(about)), row(key, Some(self.bytes))]
    }
}

impl Graph {
    /// The first part that is left from `offset` on, and its own offset.
    pub fn original(&self, source: &str, offset: u64) -> Result<Option<(u64, Vec<u8>)>> {
        let (range, mut found) = (keys::piece(source, offset)..keys::piece(source, u64::MAX), None);
        self.0.backend.scan(Table::Originals, &[range], &mut |_, key, bytes| {
            found = key.last_chunk().map(|&offset| (u64::from_be_bytes(offset), bytes.to_vec()));
            Ok(Break(()))
        })?;
        Ok(found)
    }

    /// Drops the parts that came before `time`, unless they are held.
    pub fn expire_originals(&self, time: Time) -> Result<()> {
        let _keeping = self.keeping();
        self.drop_originals(time)
    }

    pub(crate) fn drop_originals(&self, time: Time) -> Result<()> {
        let (manifest, mut range) =
            (self.manifest(), keys::arrival(Time::MIN, &[])..keys::arrival(time, &[]));
        loop {
            let mut rows = Vec::new();
            self.0.backend.scan(
                Table::Originals,
                std::slice::from_ref(&range),
                &mut |_, key, about| {
                    let (source, span): (String, Span) =
                        serde_json::from_slice(about).map_err(|_| Error::Corrupt("an original"))?;
                    let host = manifest.sources.get(&source).map(|source| &source.host);
                    if !manifest
                        .holds
                        .iter()
                        .any(|hold| Some(&hold.host) == host && hold.span().overlap(span).is_some())
                    {
                        rows.extend([keys::arrived(key), key].map(|key| row(key.to_vec(), None)));
                    }
                    Ok(if rows.len() < ROWS_AT_ONCE { Continue(()) } else { Break(()) })
                },
            )?;
            let Some(last) = rows.last() else { return Ok(()) };
            range.start = last.key.clone();
            self.0.backend.write(&rows)?;
        }
    }

    pub(crate) fn copy_originals(&self, to: &Self) -> Result<()> {
        let (mut rows, mut bytes) = (Vec::new(), 0);
        self.0.backend.scan(Table::Originals, &[keys::everything()], &mut |_, key, value| {
            rows.push(row(key.to_vec(), Some(value.to_vec())));
            bytes += key.len() + value.len();
            if bytes > BYTES_AT_ONCE {
                to.0.backend.write(&std::mem::take(&mut rows))?;
                bytes = 0;
            }
            Ok(Continue(()))
        })?;
        to.0.backend.write(&rows)
    }
}
