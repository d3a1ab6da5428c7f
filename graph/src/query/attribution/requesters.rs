//! Judges remote addresses. One address is one actor, unless it is a regular such as a proxy.

use std::cell::RefCell;
use std::net::IpAddr;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::evidence::{SECOND_NS, elapsed_ns};
use super::explanation::Action;
use super::habits::{Habit, Novelty};
use super::onset::Moment;
use super::toolkit::Toolkit;
use super::work::Seed;
use crate::{Edge, NodeId, Op, Result, Time, linux};

/// An address's requests belong together if they lie within this time of the one in question.
const ACTOR_MEMORY_NS: u64 = 30 * 86_400 * SECOND_NS;
/// An action that this many addresses have caused is no one's own.
const WIDESPREAD_ADDRESSES: usize = 3;
/// An address with many connections is a regular if the host has known it for this long.
const REGULAR_AGE_NS: u64 = 3600 * SECOND_NS;

/// A request that made a server do something new.
#[derive(Clone, Copy)]
pub(super) struct UnusualRequest {
    pub connection: NodeId,
    /// The server's first input from the connection, and the first new action.
    pub read: Edge,
    pub action: Action,
}

type UnusualRequests = Rc<[UnusualRequest]>;

pub(super) struct Requesters<'a> {
    toolkit: Toolkit<'a>,
    unusual: RefCell<HashMap<(String, IpAddr), UnusualRequests>>,
}

impl<'a> Requesters<'a> {
    pub fn new(toolkit: Toolkit<'a>) -> Self {
        Self { toolkit, unusual: RefCell::default() }
    }

    /// Whether so many addresses have caused this very action that it is part of the service.
    pub fn is_widespread(&self, habit: &Habit) -> Result<bool> {
        if habit.samples().len() < WIDESPREAD_ADDRESSES {
            return Ok(false);
        }
        let mut causes = HashSet::default();
        for &(time, sample) in habit.samples().iter().take(8) {
            if let Some(edge) =
                self.toolkit.evidence.action_at(sample.actor, sample.target, time)?
            {
                let lineage = self.toolkit.lineages.of(Moment::of_output(&edge))?;
                causes.insert(lineage.address().ok_or(lineage.activity()));
            }
        }
        Ok(causes.len() >= WIDESPREAD_ADDRESSES)
    }

    /// Whether an action in a request that began at `start` says something about its client.
    pub fn is_telling(&self, habit: &Habit, start: Time) -> Result<bool> {
        let edge = habit.edge;
        let is_new = match habit.novelty_since(start) {
            Novelty::Usual | Novelty::Varied => false,
            Novelty::New => true,
            // The baseline cannot judge, so only what servers seldom do for a client counts.
            Novelty::Unprecedented => matches!(edge.op, Op::Exec | Op::Fork),
        };
        Ok(is_new && !self.toolkit.is_incidental(&edge)? && !self.is_widespread(habit)?)
    }

    /// Whether an address stands for many clients, as a proxy or a gateway does.
    pub fn is_regular(&self, host: &str, address: IpAddr, time: Time) -> Result<bool> {
        let contacts = self.toolkit.connections.contacts(host, address)?;
        let Some(&(first, _)) = contacts.connections.first().filter(|_| contacts.is_partial) else {
            return Ok(false);
        };
        let recorded_since = self.toolkit.evidence.recorded_since(host);
        let known_ns = elapsed_ns(first, time);
        Ok(known_ns >= REGULAR_AGE_NS
            || known_ns >= 4 * elapsed_ns(recorded_since.unwrap_or(first), first))
    }

    /// Returns an address's unusual requests around `time`, earliest first. Logins are not among them.
    pub fn unusual_requests(
        &self,
        host: &str,
        address: IpAddr,
        time: Time,
    ) -> Result<Vec<UnusualRequest>> {
        if self.is_regular(host, address, time)? {
            return Ok(Vec::new());
        }
        let key = (host.to_owned(), address);
        let known = self.unusual.borrow().get(&key).cloned();
        let requests = match known {
            Some(requests) => requests,
            None => {
                let mut requests = Vec::new();
                for &(_, connection) in
                    &self.toolkit.connections.contacts(host, address)?.connections
                {
                    requests.extend(self.judge(connection)?);
                }
                let requests: Rc<[_]> = requests.into();
                self.unusual.borrow_mut().insert(key, requests.clone());
                requests
            }
        };
        let is_near = |request: &&UnusualRequest| {
            request.read.span.start.0.abs_diff(time.0) < ACTOR_MEMORY_NS
        };
        Ok(requests.iter().filter(is_near).copied().collect())
    }

    /// Returns a connection's request if it was unusual.
    pub fn judge(&self, connection: NodeId) -> Result<Option<UnusualRequest>> {
        let Toolkit { evidence, lineages, habits, work, .. } = self.toolkit;
        let Some(read) = lineages.first_request(connection)? else { return Ok(None) };
        if evidence.is_exhausted()? || evidence.runs(read.effect, linux::is_authenticator)? {
            return Ok(None);
        }
        for step in
            work.of(Seed::Request(read))?.iter().filter(|step| step.edge.cause == step.actor)
        {
            if let Some(habit) = habits.of(&step.edge)?
                && self.is_telling(&habit, read.span.start)?
            {
                return Ok(Some(UnusualRequest {
                    connection,
                    read,
                    action: Action::of_output(&step.edge),
                }));
            }
        }
        Ok(None)
    }
}
