//! Holds the command lines of processes that were running before they came into scope. The recorder
//! reads those in user space, so they arrive apart from the image events that claim them.
//!
//! An *image event* says which program a process runs.

use std::collections::HashMap;

use backtrail_event::{Key, argv_bytes};
use serde::{Deserialize, Serialize};

/// The limit of the table. Entries stay for long only if their processes' image events were lost.
const MAX_BYTES: usize = 16 << 20;
const ENTRY_OVERHEAD_BYTES: usize = 64;

/// One process's command line. Checkpoints store the fields by position.
#[derive(Serialize, Deserialize)]
pub(super) struct Arguments {
    pub argv: Vec<Vec<u8>>,
    pub is_truncated: bool,
}

pub(super) type ArgumentTable = HashMap<Key, Arguments>;

/// The command lines that no image event has claimed yet, by the keys of their processes.
#[derive(Default)]
pub(super) struct UnclaimedArguments {
    table: ArgumentTable,
    bytes: usize,
}

impl UnclaimedArguments {
    /// Adds or replaces a process's command line. If the table is full, the new one is dropped.
    pub fn insert(&mut self, key: Key, argv: &[Vec<u8>], is_truncated: bool) {
        self.remove(key);
        let bytes = self.bytes + ENTRY_OVERHEAD_BYTES + argv_bytes(argv);
        if bytes <= MAX_BYTES {
            self.table.insert(key, Arguments { argv: argv.to_vec(), is_truncated });
            self.bytes = bytes;
        }
    }

    pub fn remove(&mut self, key: Key) -> Option<Arguments> {
        let arguments = self.table.remove(&key)?;
        self.bytes -= ENTRY_OVERHEAD_BYTES + argv_bytes(&arguments.argv);
        Some(arguments)
    }

    pub fn table(&self) -> &ArgumentTable {
        &self.table
    }

    pub fn memory_bytes(&self) -> usize {
        self.bytes
    }
}
