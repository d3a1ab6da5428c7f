//! Most of a raw log says again and again who a process is, where, and by what title. That is read once,
//! and shared.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::call::Made;
use super::notices::describe;
use super::{Draft, Fields, Kind};
use crate::{Actor, SharedBytes};

const MAX_ENTRIES: usize = 4096;
const MAX_KEY_BYTES: usize = 1024;

/// By the text that they were read from.
#[derive(Default)]
pub(super) struct Recent {
    actors: HashMap<Box<[u8]>, Arc<Actor>>,
    texts: HashMap<Box<[u8]>, SharedBytes>,
    /// An enriched record has its call's name among the fields of its actor.
    distinct: HashSet<Arc<Actor>>,
}

fn remembered<T: Clone>(
    known: &mut HashMap<Box<[u8]>, T>,
    key: &[u8],
    read: impl FnOnce() -> Option<T>,
) -> Option<T> {
    if let Some(value) = known.get(key) {
        return Some(value.clone());
    }
    if known.len() == MAX_ENTRIES {
        known.clear();
    }
    read().inspect(|value| drop(known.insert(key.into(), value.clone())))
}

impl Recent {
    /// As `Draft::take` does with a line that has its end.
    pub fn take(&mut self, draft: &mut Draft, kind: Kind, body: &[u8]) -> Result<(), &'static str> {
        let is_taken = match kind {
            _ if body.len() > MAX_KEY_BYTES => None,
            Kind::Syscall => Made::of_kernel(body)
                .and_then(|(made, rest)| self.actor(rest).map(|actor| draft.set_call(made, actor))),
            Kind::Cwd => self.text(body, b"cwd=").map(|cwd| draft.report.cwd = cwd),
            Kind::Proctitle => {
                self.text(body, b"proctitle=").map(|title| draft.report.proctitle = title)
            }
            _ => None,
        };
        is_taken.map_or_else(|| draft.take(kind, Fields(body), true), Ok)
    }

    fn text(&mut self, body: &[u8], start: &[u8]) -> Option<SharedBytes> {
        let read = || Some(SharedBytes::from(&Fields(body).next()?.1.text()[..]));
        body.starts_with(start).then(|| remembered(&mut self.texts, body, read))?
    }

    fn actor(&mut self, fields: &[u8]) -> Option<Arc<Actor>> {
        let read = || {
            let mut actor = Actor::default();
            for (name, value) in Fields(fields) {
                if name == b"msg" {
                    return None;
                }
                describe(&mut actor, name, value);
            }
            if self.distinct.len() == MAX_ENTRIES {
                self.distinct.clear();
            }
            let actor = self.distinct.get(&actor).cloned().unwrap_or_else(|| Arc::new(actor));
            self.distinct.insert(actor.clone());
            Some(actor).filter(|actor| actor.pid != 0)
        };
        remembered(&mut self.actors, fields, read)
    }
}
