//! What the resolver remembers between events: its size, and its sections of a checkpoint.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use backtrail_event::{Key, argv_bytes};
use backtrail_graph::{Notice, Time};

use super::Resolver;
use super::flows::PendingFlows;
use super::names::SavedNames;
use super::processes::Processes;
use crate::checkpoint::{Checkpoint, Section};

const NAMES: Section = Section::new("names", 1);
const PROCESSES: Section = Section::new("processes", 1);
const ARGUMENTS: Section = Section::new("arguments", 1);
const INSTANT: Section = Section::new("instant", 1);
const FLOWS: Section = Section::new("flows", 1);
const NOTICES: Section = Section::new("notices", 1);
const BLIND_SPOTS: Section = Section::new("blind-spots", 1);
const UNKNOWN_RECORDS: Section = Section::new("unknown-records", 1);

/// Only the arguments of processes whose images were lost stay for long.
const MAX_UNCLAIMED_BYTES: usize = 16 << 20;
const UNCLAIMED_ENTRY_BYTES: usize = 64;

type ArgumentTable = HashMap<Key, (Vec<Vec<u8>>, bool)>;

/// The arguments of older processes, which come after their images, and whether they are cut.
#[derive(Default)]
pub(super) struct UnclaimedArguments {
    table: ArgumentTable,
    bytes: usize,
}

impl UnclaimedArguments {
    pub fn insert(&mut self, key: Key, argv: &[Vec<u8>], is_cut: bool) {
        self.remove(key);
        let bytes = self.bytes + UNCLAIMED_ENTRY_BYTES + argv_bytes(argv);
        if bytes <= MAX_UNCLAIMED_BYTES {
            self.table.insert(key, (argv.to_vec(), is_cut));
            self.bytes = bytes;
        }
    }

    pub fn remove(&mut self, key: Key) -> Option<(Vec<Vec<u8>>, bool)> {
        let (argv, is_cut) = self.table.remove(&key)?;
        self.bytes -= UNCLAIMED_ENTRY_BYTES + argv_bytes(&argv);
        Some((argv, is_cut))
    }
}

impl Resolver {
    /// Estimates the memory of the tables. This looks at every entry.
    pub fn memory_bytes(&self) -> usize {
        self.names.memory_bytes() + self.processes.memory_bytes() + self.arguments.bytes
    }

    /// About how much forks have copied in all, which a few bytes of a log can ask for.
    pub fn copied_bytes(&self) -> usize {
        self.processes.copied_bytes as usize
    }

    /// Forgets the names that are unlikely to be used again. The store must have them all.
    pub fn evict_names(&mut self) {
        self.names.evict();
    }

    /// Forgets some processes whose exits must have been missed. Returns false if there are none.
    pub fn forget_quiet_processes(&mut self) -> bool {
        self.processes.forget_quiet(&mut self.names.batch)
    }

    /// Goes on as if the log began here. Flows that have been published without an end keep none.
    pub fn forget_all(&mut self) {
        let copied_bytes = self.processes.copied_bytes;
        self.processes = Processes::default();
        self.processes.copied_bytes = copied_bytes;
        self.arguments = UnclaimedArguments::default();
        self.pending = PendingFlows::default();
        self.names.clear();
    }

    /// All must have been published.
    pub fn save(&self, checkpoint: &mut Checkpoint) {
        checkpoint.put(NAMES, &self.names.saved());
        checkpoint.put(PROCESSES, &self.processes);
        checkpoint.put(ARGUMENTS, &self.arguments.table);
        checkpoint.put(INSTANT, &self.instant);
        checkpoint.put(FLOWS, &self.pending);
        checkpoint.put(NOTICES, &self.notices);
        checkpoint.put(BLIND_SPOTS, &self.reported_blind_spots);
        checkpoint.put(UNKNOWN_RECORDS, &self.has_unknown_records);
    }

    /// Whether the checkpoint has, in a known version, each section without which a flow may be missed.
    pub fn can_restore(checkpoint: &Checkpoint) -> bool {
        [NAMES, PROCESSES, FLOWS].into_iter().all(|section| checkpoint.get_bytes(section).is_some())
    }

    /// Takes each section that it can read. Returns false if a flow may be missed for want of another.
    pub fn restore(&mut self, checkpoint: &Checkpoint) -> bool {
        self.instant = checkpoint.get(INSTANT).unwrap_or(Time::MIN);
        self.notices = checkpoint.get(NOTICES).unwrap_or_default();
        self.reported_blind_spots = checkpoint.get(BLIND_SPOTS).unwrap_or_default();
        self.has_unknown_records = checkpoint.get(UNKNOWN_RECORDS).unwrap_or_default();
        for (key, (argv, is_cut)) in checkpoint.get::<ArgumentTable>(ARGUMENTS).unwrap_or_default()
        {
            self.arguments.insert(key, &argv, is_cut);
        }
        let restored = [
            checkpoint.get(NAMES).map(|names| self.names.restore(names)),
            checkpoint.get(PROCESSES).map(|processes| self.processes = processes),
            checkpoint.get(FLOWS).map(|pending| self.pending = pending),
        ];
        restored.iter().all(Option::is_some)
    }

    /// Divides the resolver's part of a checkpoint of format 1 into sections.
    pub fn split_format_1(checkpoint: &mut Checkpoint, rest: &mut &[u8]) -> Option<()> {
        checkpoint.split_off::<SavedNames>(NAMES, rest)?;
        checkpoint.split_off::<Processes>(PROCESSES, rest)?;
        checkpoint.split_off::<ArgumentTable>(ARGUMENTS, rest)?;
        checkpoint.split_off::<Time>(INSTANT, rest)?;
        checkpoint.split_off::<PendingFlows>(FLOWS, rest)?;
        checkpoint.split_off::<Arc<Vec<Notice>>>(NOTICES, rest)?;
        checkpoint.split_off::<BTreeSet<String>>(BLIND_SPOTS, rest)
    }
}
