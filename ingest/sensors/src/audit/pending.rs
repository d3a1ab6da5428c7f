//! Groups the records of a text log into events.
//!
//! The records of different events are interleaved, and few logs mark an event's end, so each event
//! waits until many others have begun after it. A record that comes later still becomes an event of
//! its own, which the journal merges with the first.
//!
//! The *journal* is where the store keeps a host's events. A *serial* is the kernel's running
//! number for an event.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;

use super::line::Record;
use super::parse_cache::ParseCache;
use super::{EventBuilder, Fields, SkipReason, Timestamp, interpreted};
use crate::{Format, Notice, ParsedEvent};

/// The oldest event is released once more events or bytes than this are waiting.
const MAX_PENDING_EVENTS: usize = 512;
const MAX_PENDING_BYTES: usize = 32 << 20;

/// What all the records of one event have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
struct EventId {
    host: Option<Arc<str>>,
    time_ns: u64,
    /// `None` for the daemon's records and for loss notices, each of which stands alone.
    serial: Option<u32>,
}

struct PendingEvent {
    id: EventId,
    builder: EventBuilder,
    bytes: usize,
    /// Whether any record was added without being skipped.
    has_records: bool,
}

impl PendingEvent {
    fn new(id: EventId) -> Self {
        let builder = EventBuilder::new(id.time_ns, id.serial);
        Self { id, builder, bytes: 0, has_records: false }
    }
}

/// The events that may still get more records.
#[derive(Default)]
pub(crate) struct PendingEvents {
    queue: VecDeque<PendingEvent>,
    /// The index of each event in `queue`, plus `popped_count`.
    sequence_by_id: HashMap<EventId, usize>,
    popped_count: usize,
    cache: ParseCache,
    bytes: usize,
    /// The hosts that have reported a loss while none of their events was waiting. A loss message
    /// has no time of its own, so it takes that of the host's next event. `None` matches any host.
    hosts_with_undated_loss: Vec<Option<Arc<str>>>,
}

impl PendingEvents {
    /// Adds a record to its event. Unless its line `is_terminated`, it may lack its last bytes.
    pub fn add_record(
        &mut self,
        host: Option<Arc<str>>,
        time_ns: u64,
        record: &Record<'_>,
        is_terminated: bool,
    ) -> Result<(), SkipReason> {
        let Record { record_type, body, .. } = *record;
        let serial = if record_type.is_from_daemon() { None } else { Some(record.serial) };
        let id = EventId { host, time_ns, serial };
        let index = self.find(&id).unwrap_or_else(|| self.begin_event(id));
        let pending = &mut self.queue[index];
        pending.bytes += body.len();
        self.bytes += body.len();

        let builder = &mut pending.builder;
        match record.timestamp {
            Timestamp::Epoch(_) if is_terminated => {
                self.cache.add_record(builder, record_type, body)?;
            }
            Timestamp::Epoch(_) => builder.add_record(record_type, Fields::new(body), false)?,
            Timestamp::Local(_) => {
                let fields = interpreted::split_fields(record_type, body);
                builder.add_record(record_type, fields.into_iter(), is_terminated)?;
            }
        }
        pending.has_records = true;
        Ok(())
    }

    /// Adds a notice that `host` has lost records, at the time of a neighbouring event.
    pub fn add_loss(&mut self, host: Option<Arc<str>>) {
        let latest = self.queue.iter().rfind(|pending| host.is_none() || pending.id.host == host);
        if let Some(latest) = latest {
            self.push_loss(latest.id.host.clone(), latest.id.time_ns);
        } else if self.hosts_with_undated_loss.len() < MAX_PENDING_EVENTS
            && !self.hosts_with_undated_loss.contains(&host)
        {
            self.hosts_with_undated_loss.push(host);
        }
    }

    /// Returns the oldest event, if it has waited long enough or the log has ended.
    pub fn pop(&mut self, has_log_ended: bool) -> Option<ParsedEvent> {
        while has_log_ended
            || self.queue.len() > MAX_PENDING_EVENTS
            || self.bytes > MAX_PENDING_BYTES
        {
            let PendingEvent { id, builder, bytes, has_records } = self.queue.pop_front()?;
            self.sequence_by_id.remove(&id);
            self.popped_count += 1;
            self.bytes -= bytes;
            // An event whose records were all skipped is dropped, and leaves a gap in the serials.
            if has_records || builder.event.notice.is_some() {
                return Some(ParsedEvent {
                    format: Format::Auditd,
                    host: id.host,
                    event: builder.finish(),
                    is_primary: has_records,
                });
            }
        }
        None
    }

    /// Returns the index in `queue` of the event that a record with this id continues.
    fn find(&self, id: &EventId) -> Option<usize> {
        match self.queue.back() {
            _ if id.serial.is_none() => None,
            Some(last) if last.id == *id => Some(self.queue.len() - 1),
            _ => self.sequence_by_id.get(id).map(|sequence| sequence - self.popped_count),
        }
    }

    /// Returns the new event's index in `queue`.
    fn begin_event(&mut self, id: EventId) -> usize {
        let is_match = |host: &Option<Arc<str>>| host.is_none() || *host == id.host;
        if let Some(index) = self.hosts_with_undated_loss.iter().position(is_match) {
            self.hosts_with_undated_loss.swap_remove(index);
            self.push_loss(id.host.clone(), id.time_ns);
        }
        self.sequence_by_id.insert(id.clone(), self.popped_count + self.queue.len());
        self.queue.push_back(PendingEvent::new(id));
        self.queue.len() - 1
    }

    fn push_loss(&mut self, host: Option<Arc<str>>, time_ns: u64) {
        let mut pending = PendingEvent::new(EventId { host, time_ns, serial: None });
        pending.builder.event.notice = Some(Notice::Lost(None));
        self.queue.push_back(pending);
    }
}
