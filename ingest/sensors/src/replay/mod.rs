//! Replays one host's sensor events as its kernel ran them, and emits the events that Backtrail's
//! collector would have recorded.
//!
//! `state` is the model of the host: its processes, descriptors, files and connections. `lifecycle`
//! decides which process a sensor event belongs to, and `handler` applies the event to that
//! process. Where the log lacks a call, the replay infers what it can, and `coverage` reports what
//! is missing.
//!
//! A *stamp* is an event's time with a tiebreaker, and its *actor* is what it says about its
//! process. The emitted events name processes and objects by *keys*, which `keys` derives.

mod coverage;
mod handler;
mod keys;
mod lifecycle;
mod state;
mod users;

use backtrail_event::{BootNs, Event};
use serde::{Deserialize, Serialize};

pub use self::coverage::{Coverage, Limitation};
use self::handler::EventHandler;
use self::state::Host;
pub use self::users::SYNTHETIC_UIDS;
use crate::reorder::{Discontinuity, OrderedEvent, ReorderBuffer};
use crate::{Frontier, Notice, Sensor, SensorEvent, shared_rc};

/// The replay of one sensor's events on one host.
///
/// It must be given each sensor event once, in the order of their stamps. The times of the events
/// that it emits count from 1970, and some lie before [`now`](Self::now).
#[derive(Serialize, Deserialize)]
pub struct Replay {
    reorder: ReorderBuffer,
    /// A scratch list for the events that leave `reorder`. It is empty between calls.
    #[serde(skip)]
    released: Vec<OrderedEvent>,
    host: Host,
}

impl Replay {
    pub fn new(sensor: Sensor) -> Self {
        Self { reorder: ReorderBuffer::default(), released: Vec::new(), host: Host::new(sensor) }
    }

    /// Adds a sensor event. Returns the emitted events that are ready, for the caller to drain.
    pub fn push(&mut self, event: Box<SensorEvent>) -> &mut Vec<Event> {
        self.reorder.push(event, &mut self.released);
        self.apply_released();
        &mut self.host.output
    }

    /// Emits some of what is still waiting. After the last sensor event, call this until it returns
    /// `None`.
    pub fn drain(&mut self) -> Option<&mut Vec<Event>> {
        let has_more = self.reorder.pop(&mut self.released) || self.host.retire_one();
        self.apply_released();
        has_more.then_some(&mut self.host.output)
    }

    /// Serializes the replay's state between two sensor events, for a checkpoint.
    pub fn save(&self) -> Vec<u8> {
        shared_rc::scope(|| postcard::to_stdvec(self)).expect("a replay is plain data")
    }

    pub fn restore(saved: &[u8]) -> postcard::Result<Self> {
        shared_rc::scope(|| postcard::from_bytes(saved))
    }

    /// Returns how far the replay has been fed, or `None` before its first sensor event.
    pub fn frontier(&self) -> Option<Frontier> {
        self.reorder.frontier()
    }

    /// Returns the time of the last sensor event that has been applied.
    pub fn now(&self) -> BootNs {
        self.host.clock.now
    }

    pub fn into_coverage(self) -> Coverage {
        self.host.coverage
    }

    fn apply_released(&mut self) {
        for ordered in self.released.drain(..) {
            apply(&mut self.host, &ordered);
        }
    }
}

/// Applies one sensor event to the model of its host.
fn apply(host: &mut Host, ordered: &OrderedEvent) {
    let event = &*ordered.event;
    let previous_time = host.clock.now;
    if ordered.discontinuity == Some(Discontinuity::Reboot) {
        host.reboot();
    }
    host.clock.advance(event.time_ns);
    host.coverage.observe(ordered, previous_time, host.clock.now);
    host.logged_kinds = ordered.host_kinds;
    if event.notice == Some(Notice::RulesChanged) {
        host.rules_version += 1;
    }
    host.seed_keys_from(event);
    host.retire_idle();

    let Some(actor) = &event.actor else {
        host.emit_paths_without_actor(event);
        return;
    };
    let Some(mut process) = host.take_process_of(event, actor) else { return };
    process.add_logged_kinds(ordered.actor_kinds, host.rules_version, actor);
    EventHandler::new(host, &mut process, event, actor).handle(ordered.child_ppid);
    process.last_seen = host.clock.now;
    host.processes.insert(process);
}
