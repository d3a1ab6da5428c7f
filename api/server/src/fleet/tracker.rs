//! The state machine for one agent: what the server knows of it, and the state and gap that follow.
//! It does no I/O, and callers pass in the monotonic time.
//!
//! A *gap* tells answers that the host's records may be missing. A *run* is one start of the agent,
//! and its *spool* is its queue on disk. A host's *owner* is the server that takes its uploads.

use std::time::{Duration, Instant};

use backtrail_catalog::Agent;
use backtrail_graph::{GapCode, Time};
use backtrail_ingest::intake::IngestLag;
use backtrail_protocol::messages::{Hello, LogKind, UploadParams};

use super::status::{AgentHealth, AgentState, AgentStatus, SpoolUsage};
use crate::time::time_between;

/// How long received records may wait to be read before answers show a gap.
const MAX_BACKLOG_AGE: Duration = Duration::from_secs(2);
/// How far this server's view of another server's host may fall behind before answers show a gap.
/// It applies both to that server's unflushed records and to the age of its report.
const MAX_REMOTE_LAG: Duration = Duration::from_secs(6);

/// The server that owns an agent's host. Outside a cluster this is always `Local`.
pub(crate) enum Owner {
    Local,
    /// Another server owns the host, and has reported the agent's health.
    Remote {
        health: AgentHealth,
        reported_at: Instant,
    },
    /// This server does not own the host, and no other has reported that it does.
    Unknown,
}

/// The reason why a host's latest records are missing from answers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct AgentGap {
    pub code: GapCode,
    pub reason: &'static str,
}

/// The decision on a hello, which an agent sends to begin a run.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum HelloVerdict {
    Accept,
    /// The previous run may still be alive, so the agent must try again later.
    Wait,
    /// The hello comes from a copy of the agent's machine.
    FromClone,
}

pub(crate) struct AgentTracker {
    pub agent: Agent,
    pub owner: Owner,
    /// Whether `agent` has changed since it was saved to the catalog.
    pub is_dirty: bool,
    /// The gap that answers currently show for the agent's host.
    pub published_gap: Option<AgentGap>,
    /// When the agent last called. Before its first call, this is when tracking began.
    last_call: Instant,
    /// Whether the agent has called this server since tracking began.
    has_called: bool,
    /// The time since which the agent has had nothing more to send after each upload.
    caught_up_since: Option<Instant>,
    spool: SpoolUsage,
    /// When a run on another machine, or after a reboot, first claimed to follow the current run.
    challenged_since: Option<Instant>,
    /// The intake's count of lost events that has already been added to `agent.lost`.
    counted_lost_events: u64,
}

impl AgentTracker {
    pub fn new(agent: Agent, now: Instant) -> Self {
        Self {
            agent,
            owner: Owner::Local,
            is_dirty: false,
            published_gap: None,
            last_call: now,
            has_called: false,
            caught_up_since: None,
            spool: SpoolUsage::default(),
            challenged_since: None,
            counted_lost_events: 0,
        }
    }

    /// Returns whether this server owns the agent's host.
    pub fn is_local(&self) -> bool {
        matches!(self.owner, Owner::Local)
    }

    /// Makes this server the owner, and starts tracking afresh as after a restart. `lost_events` is
    /// what the intake has counted for the host so far.
    pub fn take_over(&mut self, agent: Agent, lost_events: u64, now: Instant) {
        let agent = Agent { revoked: self.agent.revoked, ..agent };
        *self = Self {
            published_gap: self.published_gap,
            counted_lost_events: lost_events,
            ..Self::new(agent, now)
        };
    }

    /// Copies what the host's owner, another server, knew at `reported_at`.
    pub fn mirror(&mut self, agent: Agent, health: AgentHealth, reported_at: Instant) {
        self.agent = Agent { revoked: self.agent.revoked, ..agent };
        self.last_call = reported_at.checked_sub(health.silence).unwrap_or(self.last_call);
        self.owner = Owner::Remote { health, reported_at };
    }

    /// Decides whether a hello comes from the agent itself or from a clone of its machine.
    ///
    /// A clone has the original's credential. The first run after a reboot looks the same, except
    /// that the previous run never calls again. It takes `timeout` to be sure of that.
    pub fn check_hello(&mut self, hello: &Hello, now: Instant, timeout: Duration) -> HelloVerdict {
        // Two runs share an `instance` only if they used one state directory in one boot.
        let Agent { run, instance, is_stopped, .. } = &self.agent;
        if run.is_empty() || *run == hello.run || *instance == hello.instance {
            return HelloVerdict::Accept;
        }
        if !hello.earlier_runs.contains(run) {
            return HelloVerdict::FromClone;
        }
        if *is_stopped || now - self.last_call > timeout {
            return HelloVerdict::Accept;
        }
        // An old challenge is forgotten, so that calls made long ago do not decide this one.
        self.challenged_since.take_if(|since| now - *since > 4 * timeout);
        let challenged_since = *self.challenged_since.get_or_insert(now);
        if self.last_call > challenged_since { HelloVerdict::FromClone } else { HelloVerdict::Wait }
    }

    /// Makes the run that `hello` announces the agent's current one.
    pub fn accept_hello(&mut self, hello: Hello, now: Instant) {
        let Hello { version, boot, instance, run, addresses, .. } = hello;
        if run != self.agent.run {
            self.caught_up_since = None;
            self.challenged_since = None;
        }
        self.agent = Agent { version, boot, instance, run, addresses, ..self.agent.clone() };
        self.record_call(now);
    }

    fn record_call(&mut self, now: Instant) {
        self.last_call = now;
        self.has_called = true;
        self.is_dirty = true;
        self.agent.last_contact = Time::now();
        self.agent.is_stopped = false;
        self.agent.has_silence_alert = false;
    }

    /// Records that an upload has arrived. An agent that was away for over `timeout` counts as
    /// behind until that upload is stored.
    pub fn begin_upload(&mut self, upload: &UploadParams, now: Instant, timeout: Duration) {
        if upload.unsent > 0 || now - self.last_call > timeout {
            self.caught_up_since = None;
        }
        if upload.log.is_some() {
            self.agent.sends_recordings = upload.kind == LogKind::Btl;
        }
        self.spool = SpoolUsage { unsent_bytes: upload.unsent, capacity_bytes: upload.capacity };
        self.record_call(now);
    }

    /// Records that an upload has become durable, or has been refused.
    pub fn finish_upload(&mut self, upload: &UploadParams, is_stored: bool, now: Instant) {
        if is_stored && upload.unsent == 0 {
            self.caught_up_since.get_or_insert(now);
        } else {
            self.caught_up_since = None;
        }
        self.agent.is_stopped = upload.stopping;
    }

    /// Adds the events that the kernel has lost since the last call of this method.
    pub fn count_lost_events(&mut self, ingest: &IngestLag) {
        let newly_lost = ingest.lost.saturating_sub(self.counted_lost_events);
        self.counted_lost_events = ingest.lost;
        self.agent.lost = self.agent.lost.saturating_add(newly_lost);
        self.is_dirty |= newly_lost > 0;
    }

    /// Returns the time since the agent last called.
    pub fn silence(&self, now: Instant) -> Duration {
        now.saturating_duration_since(self.last_call)
    }

    /// Returns the state by this server's own observations.
    fn state(&self, ingest: &IngestLag, now: Instant, timeout: Duration) -> AgentState {
        let is_all_read = ingest.backlog_bytes == 0;
        // Whatever arrived before the agent caught up must have been read, too.
        let is_prompt = self
            .caught_up_since
            .is_some_and(|since| ingest.backlog_age <= (now - since).min(MAX_BACKLOG_AGE));
        if self.agent.revoked.is_some() && is_all_read {
            AgentState::Revoked
        } else if self.agent.is_stopped && is_all_read {
            AgentState::Stopped
        } else if !self.has_called || self.silence(now) > timeout {
            AgentState::Silent
        } else if is_prompt {
            AgentState::Live
        } else {
            AgentState::Behind
        }
    }

    /// Returns the agent's health. An agent on another server counts as silent unless that server's
    /// report is recent.
    pub fn health(&self, ingest: &IngestLag, now: Instant, timeout: Duration) -> AgentHealth {
        let observed = AgentHealth {
            state: self.state(ingest, now, timeout),
            silence: self.silence(now),
            lag: ingest.lag.max(ingest.backlog_age),
            spool: self.spool,
            backlog_bytes: ingest.backlog_bytes,
            unflushed: ingest.unflushed,
        };
        match self.owner {
            Owner::Local => observed,
            Owner::Remote { health, reported_at } if now - reported_at < MAX_REMOTE_LAG => {
                AgentHealth { unflushed: health.unflushed + (now - reported_at), ..health }
            }
            _ if self.agent.revoked.is_some() => {
                AgentHealth { state: AgentState::Revoked, ..observed }
            }
            _ => AgentHealth { state: AgentState::Silent, ..observed },
        }
    }

    /// Returns the gap that answers should show for the host. A stopped agent that sent recordings
    /// needs none here, because the end of a recording is a gap of its own.
    pub fn gap(&self, health: &AgentHealth) -> Option<AgentGap> {
        let gap = |code, reason| Some(AgentGap { code, reason });
        match health.state {
            AgentState::Behind => gap(GapCode::AgentBehind, "the host's uploads are still behind"),
            AgentState::Silent => {
                gap(GapCode::AgentSilent, "the host's agent has not been heard from")
            }
            AgentState::Stopped if !self.agent.sends_recordings => {
                gap(GapCode::AgentStopped, "the host's agent has been stopped")
            }
            _ if !self.is_local() && health.unflushed > MAX_REMOTE_LAG => gap(
                GapCode::OnAnotherServer,
                "another server has the host's latest records, and has yet to store them",
            ),
            _ => None,
        }
    }

    pub fn status(&self, health: &AgentHealth) -> AgentStatus {
        let agent = self.agent.clone();
        let lag = match health.state {
            AgentState::Live | AgentState::Behind => health.lag,
            _ => time_between(agent.last_contact, Time::now()),
        };
        AgentStatus {
            id: agent.id,
            host: agent.host,
            state: health.state,
            version: agent.version,
            enrolled: agent.enrolled,
            last_contact: agent.last_contact,
            lag_seconds: lag.as_millis() as f64 / 1000.0,
            lost: agent.lost,
            spool_bytes: health.spool.unsent_bytes,
            spool_capacity: health.spool.capacity_bytes,
            backlog_bytes: health.backlog_bytes,
            addresses: agent.addresses.iter().map(ToString::to_string).collect(),
            cloned_from: agent.cloned_from,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(10);

    fn hello(instance: &str, run: &str, earlier_runs: &[&str]) -> Hello {
        let earlier_runs = earlier_runs.iter().map(|&run| run.to_owned()).collect();
        Hello { instance: instance.into(), run: run.into(), earlier_runs, ..Hello::default() }
    }

    #[test]
    fn a_reboot_is_told_from_a_clone() {
        use HelloVerdict::{Accept, FromClone, Wait};
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let running = || {
            let mut tracker = AgentTracker::new(Agent::default(), start);
            tracker.accept_hello(hello("here", "1", &[]), start);
            tracker
        };
        assert_eq!(running().check_hello(&hello("here", "2", &[]), at(1), TIMEOUT), Accept);
        assert_eq!(running().check_hello(&hello("there", "2", &["0"]), at(99), TIMEOUT), FromClone);

        let next_run = hello("there", "2", &["1"]);
        let mut rebooted = running();
        assert_eq!(
            [1, 9, 11].map(|seconds| rebooted.check_hello(&next_run, at(seconds), TIMEOUT)),
            [Wait, Wait, Accept]
        );
        let mut cloned = running();
        assert_eq!(cloned.check_hello(&next_run, at(1), TIMEOUT), Wait);
        cloned.begin_upload(&UploadParams::default(), at(2), TIMEOUT);
        assert_eq!(cloned.check_hello(&next_run, at(3), TIMEOUT), FromClone);
    }

    #[test]
    fn a_host_on_another_server_has_a_gap_unless_that_vouches_for_it() {
        let start = Instant::now();
        let gap_after = |tracker: &AgentTracker, seconds| {
            let now = start + Duration::from_secs(seconds);
            let health = tracker.health(&IngestLag::default(), now, TIMEOUT);
            tracker.gap(&health).map(|gap| gap.code)
        };
        let mut on_owner = AgentTracker::new(Agent::default(), start);
        on_owner.begin_upload(&UploadParams::default(), start, TIMEOUT);
        on_owner.finish_upload(&UploadParams::default(), true, start);

        let mut on_peer = AgentTracker::new(Agent::default(), start);
        on_peer.owner = Owner::Unknown;
        let silent = gap_after(&on_peer, 0);
        assert!(silent.is_some());

        let ingest = IngestLag { unflushed: Duration::from_secs(3), ..IngestLag::default() };
        on_peer.mirror(Agent::default(), on_owner.health(&ingest, start, TIMEOUT), start);
        assert_eq!(
            [1, 4, 7].map(|seconds| gap_after(&on_peer, seconds)),
            [None, Some(GapCode::OnAnotherServer), silent]
        );
    }

    #[test]
    fn a_host_is_behind_until_all_that_it_caught_up_with_has_been_read() {
        let start = Instant::now();
        let mut tracker = AgentTracker::new(Agent::default(), Instant::now());
        let state = |tracker: &AgentTracker, now_ms, backlog_age_ms| {
            let backlog_age = Duration::from_millis(backlog_age_ms);
            let ingest = IngestLag { backlog_age, ..IngestLag::default() };
            tracker.state(&ingest, start + Duration::from_millis(now_ms), TIMEOUT)
        };
        assert_eq!(state(&tracker, 1, 0), AgentState::Silent);
        for (unsent, expected) in [(9, AgentState::Behind), (0, AgentState::Live)] {
            let upload = UploadParams { unsent, ..UploadParams::default() };
            tracker.begin_upload(&upload, start, TIMEOUT);
            tracker.finish_upload(&upload, true, start);
            assert_eq!(
                [state(&tracker, 100, 101), state(&tracker, 100, 0)],
                [AgentState::Behind, expected]
            );
        }
        assert_eq!(
            [state(&tracker, 5000, 3000), state(&tracker, 11_000, 0)],
            [AgentState::Behind, AgentState::Silent]
        );
    }
}
