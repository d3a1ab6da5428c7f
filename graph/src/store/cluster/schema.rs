//! The cluster's tables, and every statement on them. Only the log's partitions are written by several processes.
//!
//! | table     | a partition is                           | and has at most      | it is deleted                 |
//! |-----------|------------------------------------------|----------------------|-------------------------------|
//! | `cells`   | a bucket (`stretch`) of one blob         | 64 cells of 512 KiB  | whole, with its blob          |
//! | `log`     | a segment (`volume`) of one store's log  | 256 entries          | whole, after a snapshot       |
//! | `pieces`  | a bucket (`stretch`) of one stream       | the ends in 4 MiB    | from its start, as it is read |
//! | `drawers` | one process's registry of blobs          | an hour, 20,000 rows | whole                         |
//! | `stores`  | a store's format and its start snapshot  | one row              | never                         |
//!
//! `blobs`, `log`, `pieces` and `registry` explain the first four tables. The names in brackets are
//! those of the columns.

use strum::VariantArray;

/// The name and the definition of each table. `cells` is not compressed, because blobs already are.
pub const TABLES: [(&str, &str); 5] = [
    (
        "cells",
        "(blob blob, stretch int, cell int, bytes blob, PRIMARY KEY ((blob, stretch), cell))
        WITH compression = {'enabled': 'false'}",
    ),
    (
        "log",
        "(store text, volume bigint, number bigint, entry blob, PRIMARY KEY ((store, volume), number))",
    ),
    (
        "pieces",
        "(store text, stream text, stretch bigint, until bigint, bytes blob,
        PRIMARY KEY ((store, stream, stretch), until))",
    ),
    (
        "drawers",
        "(drawer blob, source text, position bigint, blob blob, about blob,
        PRIMARY KEY (drawer, source, position, blob))",
    ),
    ("stores", "(store text PRIMARY KEY, format int, checkpoint blob)"),
];

/// The statements that a session prepares.
#[derive(Clone, Copy, VariantArray)]
pub enum Cql {
    InsertCell,
    SelectCells,
    DeleteCells,
    InsertEntry,
    SelectEntries,
    DeleteEntries,
    InsertMarker,
    InsertPiece,
    SelectPiece,
    DeletePieces,
    InsertRegistryRow,
    SelectRegistry,
    SelectRegistryOfSource,
    DeleteRegistry,
    InsertStore,
    SelectStore,
}

impl Cql {
    pub fn text(self, keyspace: &str) -> String {
        self.template().replace('@', &format!("\"{keyspace}\""))
    }

    /// Returns the statement with `@` in place of the keyspace.
    fn template(self) -> &'static str {
        match self {
            Self::InsertCell => {
                "INSERT INTO @.cells (blob, stretch, cell, bytes) VALUES (?, ?, ?, ?)"
            }
            Self::SelectCells => {
                "SELECT cell, bytes FROM @.cells WHERE blob = ? AND stretch = ? AND cell IN ?"
            }
            Self::DeleteCells => "DELETE FROM @.cells WHERE blob = ? AND stretch = ?",
            Self::InsertEntry => {
                "INSERT INTO @.log (store, volume, number, entry) VALUES (?, ?, ?, ?) IF NOT EXISTS"
            }
            Self::SelectEntries => {
                "SELECT number, entry FROM @.log WHERE store = ? AND volume = ? AND number >= ? LIMIT ?"
            }
            Self::DeleteEntries => {
                "DELETE FROM @.log WHERE store = ? AND volume = ? AND number < ?"
            }
            Self::InsertMarker => {
                "INSERT INTO @.log (store, volume, number, entry) VALUES (?, ?, ?, 0x)"
            }
            Self::InsertPiece => {
                "INSERT INTO @.pieces (store, stream, stretch, until, bytes) VALUES (?, ?, ?, ?, ?)"
            }
            Self::SelectPiece => {
                "SELECT until, bytes FROM @.pieces WHERE store = ? AND stream = ? AND stretch = ? AND until > ? LIMIT 1"
            }
            Self::DeletePieces => {
                "DELETE FROM @.pieces USING TIMESTAMP ? WHERE store = ? AND stream = ? AND stretch = ? AND until <= ?"
            }
            Self::InsertRegistryRow => {
                "INSERT INTO @.drawers (drawer, source, position, blob, about) VALUES (?, ?, ?, ?, ?)"
            }
            Self::SelectRegistry => "SELECT about FROM @.drawers WHERE drawer = ?",
            Self::SelectRegistryOfSource => {
                "SELECT about FROM @.drawers WHERE drawer = ? AND source = ?"
            }
            Self::DeleteRegistry => "DELETE FROM @.drawers WHERE drawer = ?",
            Self::InsertStore => {
                "INSERT INTO @.stores (store, format, checkpoint) VALUES (?, ?, ?) USING TIMESTAMP ?"
            }
            Self::SelectStore => "SELECT format, checkpoint FROM @.stores WHERE store = ?",
        }
    }
}
