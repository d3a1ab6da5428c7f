//! Events that may get more records. Those of different events are interleaved, and few logs mark an
//! event's end, so each waits until many have begun after it. A record that comes later still makes a
//! report of its own, which the journal joins to the first.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;

use super::line::Record;
use super::recent::Recent;
use super::{Draft, Fields, When, interpreted};
use crate::{Format, Notice, ParsedEvent};

const MAX_EVENTS: usize = 512;
const MAX_BYTES: usize = 32 << 20;

type Id = (Option<Arc<str>>, u64, Option<u32>);

struct Waiting {
    id: Id,
    draft: Draft,
    bytes: usize,
    is_event: bool,
}

#[derive(Default)]
pub(crate) struct Pending {
    waiting: VecDeque<Waiting>,
    /// Each counts from the first that ever waited.
    places: HashMap<Id, usize>,
    popped: usize,
    recent: Recent,
    bytes: usize,
    /// The hosts that have lost records since their last one. The notice has no time of its own.
    losers: Vec<Option<Arc<str>>>,
}

impl Pending {
    pub fn add(
        &mut self,
        host: Option<Arc<str>>,
        time_ns: u64,
        record: &Record<'_>,
        is_ended: bool,
    ) -> Result<(), &'static str> {
        let id = (host, time_ns, (!record.kind.is_of_daemon()).then_some(record.serial));
        let known = match self.waiting.back() {
            Some(last) if last.id == id => Some(self.waiting.len() - 1),
            _ => self.places.get(&id).map(|place| place - self.popped),
        };
        let place = known.filter(|_| id.2.is_some()).unwrap_or_else(|| self.begin(id));
        let Waiting { draft, bytes, is_event, .. } = &mut self.waiting[place];
        let Record { kind, body, .. } = *record;
        (*bytes, self.bytes) = (*bytes + body.len(), self.bytes + body.len());
        match record.when {
            When::Exact(_) if is_ended => self.recent.take(draft, kind, body)?,
            When::Exact(_) => draft.take(kind, Fields(body), is_ended)?,
            When::Local(_) => {
                draft.take(kind, interpreted::fields(kind, body).into_iter(), is_ended)?
            }
        }
        *is_event = true;
        Ok(())
    }

    fn begin(&mut self, id: Id) -> usize {
        if let Some(at) = self.losers.iter().position(|host| host.is_none() || *host == id.0) {
            self.losers.swap_remove(at);
            self.push_loss(id.0.clone(), id.1);
        }
        self.places.insert(id.clone(), self.popped + self.waiting.len());
        self.waiting.push_back(Waiting {
            draft: Draft::new(id.1, id.2),
            id,
            bytes: 0,
            is_event: false,
        });
        self.waiting.len() - 1
    }

    pub fn add_loss(&mut self, host: Option<Arc<str>>) {
        match self.waiting.iter().rfind(|event| host.is_none() || event.id.0 == host) {
            Some(last) => self.push_loss(last.id.0.clone(), last.id.1),
            None if self.losers.len() < MAX_EVENTS && !self.losers.contains(&host) => {
                self.losers.push(host);
            }
            None => {}
        }
    }

    fn push_loss(&mut self, host: Option<Arc<str>>, time_ns: u64) {
        let mut draft = Draft::new(time_ns, None);
        draft.report.notice = Some(Notice::Lost(None));
        self.waiting.push_back(Waiting {
            id: (host, time_ns, None),
            draft,
            bytes: 0,
            is_event: false,
        });
    }

    /// The oldest, if it has waited long enough.
    pub fn pop(&mut self, is_log_over: bool) -> Option<ParsedEvent> {
        while is_log_over || self.waiting.len() > MAX_EVENTS || self.bytes > MAX_BYTES {
            let Waiting { id, draft, bytes, is_event } = self.waiting.pop_front()?;
            self.places.remove(&id);
            (self.popped, self.bytes) = (self.popped + 1, self.bytes - bytes);
            // One whose records were all skipped leaves a hole in the serials.
            if is_event || draft.report.notice.is_some() {
                let report = draft.finish();
                return Some(ParsedEvent {
                    format: Format::Auditd,
                    host: id.0,
                    event: report,
                    is_primary: is_event,
                });
            }
        }
        None
    }
}
