//! Reads a slice back, all of it.

use std::ops::ControlFlow::Continue;

use super::backend::{Row, Table};
use super::keys::{self, Part};
use super::{Graph, Slice};
use crate::{Error, Result};

const KEYS_AT_ONCE: usize = 4096;

impl Graph {
    /// Its pages must have its hash, and every row that they give must be found by its key.
    pub(crate) fn verify_slice(&self, slice: &Slice) -> Result<()> {
        let ((again, rows), manifest) = (self.rebuild_rows(slice)?, self.manifest());
        let (backend, mut is_whole) = (&self.store.backend, again.hash == slice.hash);
        let of = |table| Vec::from_iter(rows.iter().filter(|row| row.table == table));
        let grams = Vec::from_iter(
            of(Table::Pages).into_iter().filter(|row| keys::is_part(&row.key, Part::Trigrams)),
        );
        let stored = backend.parts(
            Part::Trigrams,
            &Vec::from_iter((0..).map(|at| (slice, at)).take(grams.len())),
        )?;
        is_whole &=
            stored.iter().zip(grams).all(|(stored, row)| stored.as_ref() == Some(&row.value));
        let is_checked = |&table: &Table| table != Table::Terms || !slice.is_outdated();
        for table in [Table::Objects, Table::Terms].into_iter().filter(is_checked) {
            for rows in of(table).chunks(KEYS_AT_ONCE) {
                let ranges = Vec::from_iter(rows.iter().map(|row| keys::in_any_slice(&row.key)));
                let mut found = vec![false; rows.len()];
                backend.scan(
                    table,
                    (&manifest, &mut [slice].into_iter()),
                    &ranges,
                    &mut |at, key, value| {
                        let Row { key: own, value: wanted, .. } = rows[at];
                        found[at] |= key == own && value == wanted;
                        Ok(Continue(()))
                    },
                )?;
                is_whole &= found.into_iter().all(|is_found| is_found);
            }
        }
        is_whole.then_some(()).ok_or(Error::Corrupt("a slice does not read back as it was written"))
    }
}
