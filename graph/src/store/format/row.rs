//! A row of a slice, as `pack` makes it and a backend stores it. `keys` has the layout of each table.

/// The rows of a slice form three tables, because each kind is written and read in a pattern of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Table {
    Pages,
    Objects,
    Terms,
}

/// Rows sort by key first, because an in-memory slice has all its tables in one list.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub key: Vec<u8>,
    pub table: Table,
    pub value: Vec<u8>,
}
