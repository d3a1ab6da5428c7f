//! Groups the timeline entries of processes, so that an action that was repeated is told once.

use foldhash::HashMap;

use crate::query::{Node, TimelineEntry};

/// Something that one process did, or was refused, one or more times.
pub struct Action<'a> {
    pub node: &'a Node,
    /// The first of the equal entries.
    pub entry: &'a TimelineEntry,
    pub count: usize,
}

impl<'a> Action<'a> {
    /// Groups the entries that differ only in their time, in the order in which each first occurs.
    pub fn group(entries: impl IntoIterator<Item = (&'a Node, &'a TimelineEntry)>) -> Vec<Self> {
        let mut index_by_key = HashMap::default();
        let mut actions = Vec::<Self>::new();
        for (node, entry) in entries {
            // The images of one process before and after an exec can have the same name.
            let process = (&node.host, node.attributes.pid, &node.label);
            let key = (process, &entry.event, &entry.detail, &entry.error, entry.imported);
            let index = *index_by_key.entry(key).or_insert(actions.len());
            match actions.get_mut(index) {
                Some(action) => action.count += 1,
                None => actions.push(Self { node, entry, count: 1 }),
            }
        }
        actions
    }

    /// Returns words such as `, 3 times`, or nothing for an action that happened once.
    pub fn count_suffix(&self) -> String {
        if self.count == 1 { String::new() } else { format!(", {} times", self.count) }
    }
}
