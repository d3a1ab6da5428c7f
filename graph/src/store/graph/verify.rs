//! Checks that a stored slice reads back in full, which a migration does for every slice that it has copied.
//!
//! A *slice* is an immutable batch of edges and facts. Its *pages* hold those, and its other rows
//! are indexes that can be derived from the pages (`format::keys`).

use std::iter;
use std::ops::ControlFlow::Continue;

use super::Graph;
use crate::store::backend::{PackedSlice, PartRef};
use crate::store::format::keys::{self, Part};
use crate::store::format::row::{Row, Table};
use crate::store::{Manifest, Slice};
use crate::{Error, Result};

const KEYS_PER_SCAN: usize = 4096;

impl Graph {
    /// Fails unless the slice's pages have its hash, and each index row that follows from them is found by its key.
    pub(crate) fn verify_slice(&self, slice: &Slice) -> Result<()> {
        let PackedSlice { slice: repacked, rows } = self.rebuild_rows(slice)?;
        let manifest = self.manifest();
        let mut is_intact = repacked.hash == slice.hash;
        is_intact &= self.has_trigram_rows(slice, &rows)?;
        is_intact &= self.has_index_rows(&manifest, slice, Table::Objects, &rows)?;
        // An outdated slice is known to lack some terms.
        if !slice.is_outdated() {
            is_intact &= self.has_index_rows(&manifest, slice, Table::Terms, &rows)?;
        }
        if !is_intact {
            return Err(Error::Corrupt("a slice does not read back as it was written"));
        }
        Ok(())
    }

    /// Whether the store has each trigram row among `rows`.
    fn has_trigram_rows(&self, slice: &Slice, rows: &[Row]) -> Result<bool> {
        let is_trigram_row =
            |row: &&Row| row.table == Table::Pages && keys::is_part(&row.key, Part::Trigrams);
        let expected: Vec<_> = rows.iter().filter(is_trigram_row).collect();
        let wanted: Vec<_> =
            (0..expected.len() as u32).map(|number| PartRef { slice, number }).collect();
        let stored = self.store.backend.rows.read_parts(Part::Trigrams, &wanted)?;
        Ok(stored.iter().zip(expected).all(|(value, row)| value.as_ref() == Some(&row.value)))
    }

    /// Whether a scan finds each row of `table` among `rows`.
    fn has_index_rows(
        &self,
        manifest: &Manifest,
        slice: &Slice,
        table: Table,
        rows: &[Row],
    ) -> Result<bool> {
        let rows: Vec<_> = rows.iter().filter(|row| row.table == table).collect();
        let mut has_all = true;
        for expected in rows.chunks(KEYS_PER_SCAN) {
            let ranges: Vec<_> = expected.iter().map(|row| keys::in_any_slice(&row.key)).collect();
            let mut is_found = vec![false; expected.len()];
            let mut compare = |index: usize, key: &[u8], value: &[u8]| {
                is_found[index] |= key == expected[index].key && value == expected[index].value;
                Ok(Continue(()))
            };
            let backend = &self.store.backend;
            backend.rows.scan(table, manifest, &mut iter::once(slice), &ranges, &mut compare)?;
            has_all &= !is_found.contains(&false);
        }
        Ok(has_all)
    }
}
