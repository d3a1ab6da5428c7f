//! The fast path for raw audit records.
//!
//! Most of a raw log repeats each process's credentials, working directory and command line. This
//! cache parses each distinct text once, and the events share the result.
//!
//! *Raw* records are as the kernel wrote them, and not interpreted by `ausearch -i`. ENRICHED ones
//! also have fields that auditd has appended. An *actor* is what a record says about its process.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::actor::apply_actor_field;
use super::syscall_record::SyscallRecord;
use super::{EventBuilder, Fields, RecordType, SkipReason};
use crate::{Actor, SharedBytes};

/// A table that has this many entries is emptied.
const MAX_ENTRIES: usize = 4096;
/// Longer records bypass the cache.
const MAX_RECORD_BYTES: usize = 1024;

/// Maps the text of a record to what was parsed from it.
type Table<T> = HashMap<Box<[u8]>, T>;

#[derive(Default)]
pub(super) struct ParseCache {
    actors: Table<Arc<Actor>>,
    texts: Table<SharedBytes>,
    /// An ENRICHED record has its call's name among the actor's fields, so many texts give the same
    /// actor. This set lets them share it.
    distinct_actors: HashSet<Arc<Actor>>,
}

fn get_or_parse<T: Clone>(
    table: &mut Table<T>,
    text: &[u8],
    parse: impl FnOnce() -> Option<T>,
) -> Option<T> {
    if let Some(value) = table.get(text) {
        return Some(value.clone());
    }
    if table.len() == MAX_ENTRIES {
        table.clear();
    }
    let value = parse()?;
    table.insert(text.into(), value.clone());
    Some(value)
}

impl ParseCache {
    /// Has the same effect as [`EventBuilder::add_record`] on a raw record with a terminated line.
    pub fn add_record(
        &mut self,
        builder: &mut EventBuilder,
        record_type: RecordType,
        body: &[u8],
    ) -> Result<(), SkipReason> {
        if body.len() <= MAX_RECORD_BYTES && self.try_add(builder, record_type, body).is_some() {
            return Ok(());
        }
        builder.add_record(record_type, Fields::new(body), true)
    }

    /// Returns `None`, with `builder` unchanged, if the record needs the general parser.
    fn try_add(
        &mut self,
        builder: &mut EventBuilder,
        record_type: RecordType,
        body: &[u8],
    ) -> Option<()> {
        match record_type {
            RecordType::Syscall => {
                let (record, actor_fields) = SyscallRecord::from_kernel_layout(body)?;
                builder.set_call(record, self.actor(actor_fields)?);
            }
            RecordType::Cwd if body.starts_with(b"cwd=") => {
                builder.event.cwd = self.first_value(body)?;
            }
            RecordType::Proctitle if body.starts_with(b"proctitle=") => {
                builder.event.proctitle = self.first_value(body)?;
            }
            _ => return None,
        }
        Some(())
    }

    fn first_value(&mut self, body: &[u8]) -> Option<SharedBytes> {
        get_or_parse(&mut self.texts, body, || {
            let (_, value) = Fields::new(body).next()?;
            Some(value.text()[..].into())
        })
    }

    /// Returns `None` if the fields lack a pid, or are torn and run into another record.
    fn actor(&mut self, fields: &[u8]) -> Option<Arc<Actor>> {
        get_or_parse(&mut self.actors, fields, || {
            let mut actor = Actor::default();
            for (name, value) in Fields::new(fields) {
                if name == b"msg" {
                    return None;
                }
                apply_actor_field(&mut actor, name, value);
            }
            if self.distinct_actors.len() == MAX_ENTRIES {
                self.distinct_actors.clear();
            }
            let shared = self.distinct_actors.get(&actor).cloned();
            let shared = shared.unwrap_or_else(|| Arc::new(actor));
            self.distinct_actors.insert(shared.clone());
            (shared.pid != 0).then_some(shared)
        })
    }
}
