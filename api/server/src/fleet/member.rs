//! What the server knows of one agent, and what follows from that. It does no I/O, and is handed the time.

use std::time::{Duration, Instant};

use backtrail_catalog::Agent;
use backtrail_graph::{GapCode, Time};
use backtrail_ingest::intake::IngestLag;
use backtrail_protocol::messages::{Hello, LogKind, UploadParams};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Records that have come and take longer than this to be read are a gap meanwhile.
const PROMPT: Duration = Duration::from_secs(2);

/// The same for those that another server has read, and has yet to store.
const PROMPT_ELSEWHERE: Duration = Duration::from_secs(6);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum AgentState {
    Live,
    /// It has more to send, or the server more to read.
    Behind,
    Silent,
    /// It has said goodbye.
    Stopped,
    Revoked,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct AgentStatus {
    /// That of its token.
    pub id: String,
    pub host: String,
    pub state: AgentState,
    pub version: String,
    #[schema(value_type = String, format = DateTime)]
    pub enrolled: Time,
    #[schema(value_type = String, format = DateTime)]
    pub last_contact: Time,
    /// How old its newest records were when they could be asked about, or how long it has been silent.
    pub lag_seconds: f64,
    /// Of the kernel's records.
    pub lost: u64,
    /// What waits on the host and can wait there, and what waits on the server.
    pub spool_bytes: u64,
    pub spool_capacity: u64,
    pub backlog_bytes: u64,
    pub addresses: Vec<String>,
    pub cloned_from: Option<String>,
}

/// How an agent is doing, as the server that has its host sees that.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Health {
    state: AgentState,
    silence: Duration,
    lag: Duration,
    spool: (u64, u64),
    backlog_bytes: u64,
    unstored: Duration,
}

pub(super) enum Whose {
    Own,
    /// As another server last told of it, and when that was.
    Others(Option<(Health, Instant)>),
}

pub(super) struct Member {
    pub agent: Agent,
    pub whose: Whose,
    /// The catalog has an older one.
    pub is_changed: bool,
    /// When it last called this server, or else when the server started.
    heard: Instant,
    was_heard: bool,
    /// When it last had nothing more to send, after it had.
    caught_up: Option<Instant>,
    spool: (u64, u64),
    /// Since when a run elsewhere has claimed to follow this one.
    challenged: Option<Instant>,
    /// The gap that answers show.
    pub absence: Option<(GapCode, &'static str)>,
    /// What the intake has counted of its loss, and `agent` has too.
    counted_loss: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Claim {
    Granted,
    /// The run before may still be alive.
    Wait,
    Clone,
}

impl AgentState {
    pub fn name(self) -> &'static str {
        ["live", "behind", "silent", "stopped", "revoked"][self as usize]
    }
}

impl Member {
    pub fn new(agent: Agent, now: Instant) -> Self {
        let (is_changed, was_heard, caught_up, spool, challenged, absence, counted_loss) =
            Default::default();
        Self {
            agent,
            whose: Whose::Own,
            is_changed,
            heard: now,
            was_heard,
            caught_up,
            spool,
            challenged,
            absence,
            counted_loss,
        }
    }

    pub fn is_own(&self) -> bool {
        matches!(self.whose, Whose::Own)
    }

    /// It begins as after a restart. `lost` is what the intake has counted so far.
    pub fn adopt(&mut self, agent: Agent, lost: u64, now: Instant) {
        let agent = Agent { revoked: self.agent.revoked, ..agent };
        *self = Self { absence: self.absence, counted_loss: lost, ..Self::new(agent, now) };
    }

    /// Takes what another server knew at `then`.
    pub fn mirror(&mut self, agent: Agent, health: Health, then: Instant) {
        self.agent = Agent { revoked: self.agent.revoked, ..agent };
        self.heard = then.checked_sub(health.silence).unwrap_or(self.heard);
        self.whose = Whose::Others(Some((health, then)));
    }

    /// A copy of a machine has the original's credential. The next run after a reboot looks the same, but
    /// for that the run before it is never heard again. `patience` is how long that takes to tell.
    pub fn judge(&mut self, hello: &Hello, now: Instant, patience: Duration) -> Claim {
        let Agent { run, instance, is_stopped, .. } = &self.agent;
        if run.is_empty() || *run == hello.run || *instance == hello.instance {
            return Claim::Granted;
        }
        if !hello.earlier_runs.contains(run) {
            return Claim::Clone;
        }
        if *is_stopped || now - self.heard > patience {
            return Claim::Granted;
        }
        self.challenged.take_if(|since| now - *since > 4 * patience);
        if self.heard > *self.challenged.get_or_insert(now) { Claim::Clone } else { Claim::Wait }
    }

    pub fn greet(
        &mut self,
        Hello { version, boot, instance, run, addresses, .. }: Hello,
        now: Instant,
    ) {
        if run != self.agent.run {
            (self.caught_up, self.challenged) = (None, None);
        }
        self.agent = Agent { version, boot, instance, run, addresses, ..self.agent.clone() };
        self.hear(now);
    }

    fn hear(&mut self, now: Instant) {
        (self.heard, self.was_heard, self.is_changed) = (now, true, true);
        (self.agent.last_contact, self.agent.is_stopped, self.agent.has_silence_alert) =
            (Time::now(), false, false);
    }

    /// As a piece comes in.
    pub fn receive(&mut self, piece: &UploadParams, now: Instant, patience: Duration) {
        if piece.unsent > 0 || now - self.heard > patience {
            self.caught_up = None;
        }
        if piece.log.is_some() {
            self.agent.sends_recordings = piece.kind == LogKind::Btl;
        }
        self.spool = (piece.unsent, piece.capacity);
        self.hear(now);
    }

    /// Once it is durable, or has been refused.
    pub fn settle(&mut self, piece: &UploadParams, is_stored: bool, now: Instant) {
        self.caught_up = self.caught_up.or(Some(now)).filter(|_| is_stored && piece.unsent == 0);
        self.agent.is_stopped = piece.stopping;
    }

    pub fn count_loss(&mut self, standing: &IngestLag) {
        let more =
            standing.lost.saturating_sub(std::mem::replace(&mut self.counted_loss, standing.lost));
        self.agent.lost = self.agent.lost.saturating_add(more);
        self.is_changed |= more > 0;
    }

    pub fn silence(&self, now: Instant) -> Duration {
        now.saturating_duration_since(self.heard)
    }

    fn state(&self, standing: &IngestLag, now: Instant, patience: Duration) -> AgentState {
        let allowed = self.caught_up.map(|since| (now - since).min(PROMPT));
        match &self.agent {
            Agent { revoked: Some(_), .. } if standing.backlog_bytes == 0 => AgentState::Revoked,
            Agent { is_stopped: true, .. } if standing.backlog_bytes == 0 => AgentState::Stopped,
            _ if !self.was_heard || self.silence(now) > patience => AgentState::Silent,
            _ if allowed.is_none_or(|allowed| standing.backlog_age > allowed) => AgentState::Behind,
            _ => AgentState::Live,
        }
    }

    pub fn health(&self, standing: &IngestLag, now: Instant, patience: Duration) -> Health {
        let own = Health {
            state: self.state(standing, now, patience),
            silence: self.silence(now),
            lag: standing.lag.max(standing.backlog_age),
            spool: self.spool,
            backlog_bytes: standing.backlog_bytes,
            unstored: standing.unflushed,
        };
        match self.whose {
            Whose::Own => own,
            Whose::Others(Some((told, then))) if now - then < PROMPT_ELSEWHERE => {
                Health { unstored: told.unstored + (now - then), ..told }
            }
            Whose::Others(_) if self.agent.revoked.is_some() => {
                Health { state: AgentState::Revoked, ..own }
            }
            Whose::Others(_) => Health { state: AgentState::Silent, ..own },
        }
    }

    /// Why its host's latest records have not come. The end of a recording is a gap of its own.
    pub fn gap(&self, health: &Health) -> Option<(GapCode, &'static str)> {
        match health.state {
            AgentState::Behind => {
                Some((GapCode::AgentBehind, "the host's uploads are still behind"))
            }
            AgentState::Silent => {
                Some((GapCode::AgentSilent, "the host's agent has not been heard from"))
            }
            AgentState::Stopped if !self.agent.sends_recordings => {
                Some((GapCode::AgentStopped, "the host's agent has been stopped"))
            }
            _ => (!self.is_own() && health.unstored > PROMPT_ELSEWHERE).then_some((
                GapCode::OnAnotherServer,
                "another server has the host's latest records, and has yet to store them",
            )),
        }
    }

    pub fn status(&self, health: &Health) -> AgentStatus {
        let (agent, state) = (self.agent.clone(), health.state);
        let lag = match state {
            AgentState::Live | AgentState::Behind => health.lag,
            _ => crate::desk::since(agent.last_contact, Time::now()),
        };
        AgentStatus {
            id: agent.id,
            host: agent.host,
            state,
            version: agent.version,
            enrolled: agent.enrolled,
            last_contact: agent.last_contact,
            lag_seconds: lag.as_millis() as f64 / 1000.0,
            lost: agent.lost,
            spool_bytes: health.spool.0,
            spool_capacity: health.spool.1,
            backlog_bytes: health.backlog_bytes,
            addresses: agent.addresses.iter().map(ToString::to_string).collect(),
            cloned_from: agent.cloned_from,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATIENCE: Duration = Duration::from_secs(10);

    fn hello(instance: &str, run: &str, earlier: &[&str]) -> Hello {
        let earlier_runs = earlier.iter().map(|&run| run.to_owned()).collect();
        Hello { instance: instance.into(), run: run.into(), earlier_runs, ..Hello::default() }
    }

    #[test]
    fn a_reboot_is_told_from_a_clone() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let running = || {
            let mut member = Member::new(Agent::default(), start);
            member.greet(hello("here", "1", &[]), start);
            member
        };
        assert_eq!(running().judge(&hello("here", "2", &[]), at(1), PATIENCE), Claim::Granted);
        assert_eq!(running().judge(&hello("there", "2", &["0"]), at(99), PATIENCE), Claim::Clone);
        let (next, mut rebooted, mut cloned) = (hello("there", "2", &["1"]), running(), running());
        assert_eq!(
            [1, 9, 11].map(|time| rebooted.judge(&next, at(time), PATIENCE)),
            [Claim::Wait, Claim::Wait, Claim::Granted]
        );
        assert_eq!(cloned.judge(&next, at(1), PATIENCE), Claim::Wait);
        cloned.receive(&UploadParams::default(), at(2), PATIENCE);
        assert_eq!(cloned.judge(&next, at(3), PATIENCE), Claim::Clone);
    }

    #[test]
    fn a_host_on_another_server_has_a_gap_unless_that_vouches_for_it() {
        let (start, idle) = (Instant::now(), IngestLag::default());
        let (mut theirs, mut ours) =
            (Member::new(Agent::default(), start), Member::new(Agent::default(), start));
        theirs.receive(&UploadParams::default(), start, PATIENCE);
        theirs.settle(&UploadParams::default(), true, start);
        let gap = |member: &Member, seconds| {
            let health = member.health(&idle, start + Duration::from_secs(seconds), PATIENCE);
            member.gap(&health).map(|(code, _)| code)
        };
        ours.whose = Whose::Others(None);
        let silent = gap(&ours, 0);
        let unstored = IngestLag { unflushed: Duration::from_secs(3), ..IngestLag::default() };
        ours.mirror(Agent::default(), theirs.health(&unstored, start, PATIENCE), start);
        assert!(silent.is_some());
        assert_eq!(
            [1, 4, 7].map(|seconds| gap(&ours, seconds)),
            [None, Some(GapCode::OnAnotherServer), silent]
        );
    }

    #[test]
    fn a_host_is_behind_until_all_that_it_caught_up_with_has_been_read() {
        let (start, mut member) = (Instant::now(), Member::new(Agent::default(), Instant::now()));
        let state = |member: &Member, now_ms, waited_ms| {
            let standing =
                IngestLag { backlog_age: Duration::from_millis(waited_ms), ..IngestLag::default() };
            member.state(&standing, start + Duration::from_millis(now_ms), PATIENCE)
        };
        assert_eq!(state(&member, 1, 0), AgentState::Silent);
        for (unsent, expected) in [(9, AgentState::Behind), (0, AgentState::Live)] {
            let piece = UploadParams { unsent, ..UploadParams::default() };
            member.receive(&piece, start, PATIENCE);
            member.settle(&piece, true, start);
            assert_eq!(
                [state(&member, 100, 101), state(&member, 100, 0)],
                [AgentState::Behind, expected]
            );
        }
        assert_eq!(
            [state(&member, 5000, 3000), state(&member, 11_000, 0)],
            [AgentState::Behind, AgentState::Silent]
        );
    }
}
