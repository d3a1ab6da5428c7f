//! In a cluster, a host's lease goes to the server that its agent calls, or to any if its own has died.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use backtrail_graph::GapCode;
use backtrail_graph::Graph;
use tokio::task::spawn_blocking;

use super::member::Whose;
use super::peers::{Peers, REPORT_EVERY};
use super::{Fleet, Seat};
use crate::Problem;

/// Without a server, before one that its agent has not called takes a host.
const ORPHANED_FOR: Duration = Duration::from_secs(8);
const ORPHANS_IN_ROUND: usize = 16;
/// A question waits so long for another server to store what it has of some hosts.
const STORED_WITHIN: Duration = Duration::from_secs(4);
const POLL: Duration = Duration::from_millis(100);

/// One task at a time adopts or releases a host.
struct Move<'a>(&'a Peers, &'a str);

impl<'a> Move<'a> {
    fn begin(peers: &'a Peers, host: &'a str) -> Option<Self> {
        peers.moving.lock().insert(host.to_owned()).then(|| Self(peers, host))
    }
}

impl Drop for Move<'_> {
    fn drop(&mut self) {
        self.0.moving.lock().remove(self.1);
    }
}

pub(super) fn elsewhere() -> Problem {
    Problem::new(StatusCode::TOO_MANY_REQUESTS, "waiting for another server to hand this host over")
}

impl Fleet {
    pub(super) fn has(&self, host: &str) -> bool {
        self.peers.as_ref().is_none_or(|peers| peers.has(host))
    }

    /// For an agent that is calling. Returns whether its host is this server's by now.
    pub(super) async fn claim(self: &Arc<Self>, seat: &Seat) -> Result<bool, Problem> {
        let Some(peers) = &self.peers else { return Ok(true) };
        let (host, is_own) = {
            let member = seat.member.lock();
            (member.agent.host.clone(), member.is_own())
        };
        // If a renewal is only late, taking all its hosts anew would load the server further.
        let id = peers.id();
        if is_own && peers.leases.lock().get(&host) == Some(&id) {
            return Ok(peers.has(&host));
        }
        peers.wanted.lock().insert(host.clone(), Instant::now());
        // A client that hangs up must not leave it half done.
        let fleet = self.clone();
        tokio::spawn(async move { fleet.adopt(&host).await }).await?
    }

    async fn adopt(&self, host: &str) -> Result<bool, Problem> {
        let Some(peers) = &self.peers else { return Ok(true) };
        let Some(_move) = Move::begin(peers, host) else { return Ok(false) };
        self.disown(peers, host, false).await?;
        let (catalog, id, fence) = (&self.desk.catalog, peers.id(), Graph::host_fence_name(host));
        let (graph, name) = (self.desk.graph.clone(), fence.clone());
        let floor = spawn_blocking(move || graph.fence_number(&name)).await??;
        let Some(number) = catalog.acquire_lease(host, &id, floor).await? else { return Ok(false) };
        let (graph, intake, name) = (self.desk.graph.clone(), self.intake.clone(), host.to_owned());
        let adopted = async {
            let agents = catalog.agents_for_host(host).await?;
            self.seat_newcomers().await?;
            spawn_blocking(move || intake.adopt(&name, graph.raise_fence(&fence, number)?))
                .await??;
            Ok::<_, Problem>(agents)
        };
        let agents = match adopted.await {
            Ok(agents) => agents,
            Err(problem) => {
                return catalog
                    .release_lease(host, &id)
                    .await
                    .map_err(Problem::from)
                    .and(Err(problem));
            }
        };
        for agent in agents {
            let seat = self.seat(agent.clone());
            let member = &mut *seat.member.lock();
            member.adopt(agent, self.intake.ingest_lag(host).lost, Instant::now());
            self.begin_with(member);
        }
        peers.leases.lock().insert(host.to_owned(), id);
        peers.wanted.lock().remove(host);
        Ok(peers.has(host))
    }

    /// Answers show a gap before they lose what was only in memory.
    async fn disown(&self, peers: &Peers, host: &str, may_store: bool) -> Result<(), Problem> {
        if peers.leases.lock().remove(host).is_none() {
            return Ok(());
        }
        let mut agents = Vec::new();
        for seat in self.seats_on(host) {
            let member = &mut *seat.member.lock();
            agents.extend(member.is_own().then(|| member.agent.clone()));
            member.whose = Whose::Others(None);
            self.begin_with(member);
        }
        let (intake, name) = (self.intake.clone(), host.to_owned());
        let release = move || {
            if may_store {
                intake.flush_host(&name);
            }
            intake.release(&name);
        };
        spawn_blocking(release).await?;
        if may_store {
            self.desk.catalog.update_agents(&agents).await?;
        }
        Ok(())
    }

    /// `orphans` has since when each host has had no server.
    async fn tend_once(
        &self,
        peers: &Peers,
        orphans: &mut HashMap<String, Instant>,
    ) -> Result<(), Problem> {
        // By host: whether it is this server's, whether another has told of it lately, and its agents' least silence.
        let (mut hosts, now) = (BTreeMap::<String, (bool, bool, Duration)>::new(), Instant::now());
        for seat in self.seats() {
            let member = seat.member.lock();
            let state =
                hosts.entry(member.agent.host.clone()).or_insert((false, false, Duration::MAX));
            state.0 |= member.is_own();
            state.1 |= matches!(member.whose, Whose::Others(Some((_, then))) if now - then < ORPHANED_FOR / 2);
            state.2 = state.2.min(member.silence(now));
        }
        for (host, &(_, _, silence)) in hosts.iter().filter(|(_, state)| state.0) {
            let is_lost = peers.leases.lock().get(host).is_some_and(|id| *id != peers.id());
            // An agent that is still here calls at every heartbeat, and whoever else has its token is a clone.
            let has_moved =
                silence > self.heartbeat() * 3 / 2 && peers.wanted_by_others.lock().contains(host);
            if let Some(_move) = (is_lost || has_moved).then(|| Move::begin(peers, host)).flatten()
            {
                let disowned = self.disown(peers, host, !is_lost).await;
                self.desk.catalog.release_lease(host, &peers.id()).await?;
                disowned?;
            }
        }
        hosts.retain(|_, &mut (is_own, is_told, _)| !is_own && !is_told);
        orphans.retain(|host, _| hosts.contains_key(host));
        let mut due = Vec::from_iter(hosts.into_keys());
        due.retain(|host| now - *orphans.entry(host.clone()).or_insert(now) > ORPHANED_FOR);
        for host in due.iter().take(ORPHANS_IN_ROUND) {
            orphans.remove(host);
            self.adopt(host).await?;
        }
        let graph = self.desk.graph.clone();
        Ok(spawn_blocking(move || graph.refresh()).await??)
    }

    pub async fn tend(self: Arc<Self>) {
        let Some(peers) = &self.peers else { return };
        let (mut orphans, mut told) = Default::default();
        loop {
            let done = self.tend_once(peers, &mut orphans).await;
            self.tell_once(&mut told, done.err().map(|problem| problem.detail));
            tokio::time::sleep(REPORT_EVERY).await;
        }
    }

    /// Asks the servers that have these hosts to store what they have read, and waits a little for that.
    pub async fn freshen(&self, hosts: &[String]) {
        if self.peers.is_none() {
            return;
        }
        hosts.iter().for_each(|host| self.desk.watch(host));
        let mut seats = self.seats();
        let start = Instant::now();
        loop {
            seats.retain(|seat| {
                let member = seat.member.lock();
                matches!(member.absence, Some((GapCode::OnAnotherServer, _)))
                    && hosts.contains(&member.agent.host)
            });
            if seats.is_empty() || start.elapsed() > STORED_WITHIN {
                return;
            }
            tokio::time::sleep(POLL).await;
        }
    }
}
