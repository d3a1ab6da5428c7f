//! A table by key that forgets what has gone unused longest.

use backtrail_event::Key;
use foldhash::HashMap;

pub(super) struct Recent<V> {
    /// Each with the tick of its last use.
    entries: HashMap<Key, (u64, V)>,
    tick: u64,
    limit: usize,
}

impl<V> Recent<V> {
    pub fn new(limit: usize) -> Self {
        Self { entries: HashMap::default(), tick: 0, limit }
    }

    pub fn peek(&self, key: Key) -> Option<&V> {
        self.entries.get(&key).map(|(_, value)| value)
    }

    pub fn get(&mut self, key: Key) -> Option<&mut V> {
        let (used, value) = self.entries.get_mut(&key)?;
        self.tick += 1;
        *used = self.tick;
        Some(value)
    }

    pub fn get_or(&mut self, key: Key, make: impl FnOnce() -> V) -> &mut V {
        self.make_room();
        let (used, value) = self.entries.entry(key).or_insert_with(|| (0, make()));
        self.tick += 1;
        *used = self.tick;
        value
    }

    pub fn insert(&mut self, key: Key, value: V) {
        self.make_room();
        self.tick += 1;
        self.entries.insert(key, (self.tick, value));
    }

    pub fn remove(&mut self, key: Key) -> Option<V> {
        self.entries.remove(&key).map(|(_, value)| value)
    }

    fn make_room(&mut self) {
        if self.entries.len() >= self.limit {
            let mut ticks = Vec::from_iter(self.entries.values().map(|(used, _)| *used));
            let median = *ticks.select_nth_unstable(self.limit / 2).1;
            self.entries.retain(|_, (used, _)| *used >= median);
        }
    }
}
