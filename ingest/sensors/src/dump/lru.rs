//! A bounded map from keys to values. When it is full, it drops the least recently used half.

use backtrail_event::Key;
use foldhash::HashMap;

struct Entry<V> {
    last_used: u64,
    value: V,
}

pub(super) struct LruMap<V> {
    entries: HashMap<Key, Entry<V>>,
    /// A counter that each use advances.
    tick: u64,
    capacity: usize,
}

impl<V> LruMap<V> {
    pub fn new(capacity: usize) -> Self {
        Self { entries: HashMap::default(), tick: 0, capacity }
    }

    /// Returns a value without counting that as a use.
    pub fn peek(&self, key: Key) -> Option<&V> {
        self.entries.get(&key).map(|entry| &entry.value)
    }

    pub fn get_mut(&mut self, key: Key) -> Option<&mut V> {
        let entry = self.entries.get_mut(&key)?;
        self.tick += 1;
        entry.last_used = self.tick;
        Some(&mut entry.value)
    }

    pub fn get_or_insert_with(&mut self, key: Key, create: impl FnOnce() -> V) -> &mut V {
        self.evict_if_full();
        let entry =
            self.entries.entry(key).or_insert_with(|| Entry { last_used: 0, value: create() });
        self.tick += 1;
        entry.last_used = self.tick;
        &mut entry.value
    }

    pub fn insert(&mut self, key: Key, value: V) {
        self.evict_if_full();
        self.tick += 1;
        self.entries.insert(key, Entry { last_used: self.tick, value });
    }

    pub fn remove(&mut self, key: Key) -> Option<V> {
        self.entries.remove(&key).map(|entry| entry.value)
    }

    fn evict_if_full(&mut self) {
        if self.entries.len() >= self.capacity {
            let mut ticks: Vec<_> = self.entries.values().map(|entry| entry.last_used).collect();
            let (_, &mut median, _) = ticks.select_nth_unstable(self.capacity / 2);
            self.entries.retain(|_, entry| entry.last_used >= median);
        }
    }
}
