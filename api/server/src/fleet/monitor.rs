//! The fleet's background workers. They keep gaps current, raise alerts for silent agents, apply
//! revocations, and save the agents' records to the catalog.
//!
//! A *gap* tells answers that a host's records may be missing. An agent is *local* if this server
//! takes its uploads, and the *catalog* is the server's SQL database.

use std::sync::Arc;
use std::time::{Duration, Instant};

use backtrail_alerts::Severity;
use backtrail_ingest::Observer;
use tokio::time::{Interval, MissedTickBehavior};

use super::registry::Fleet;
use crate::Problem;
use crate::telemetry::LifecycleEvent;

/// How often gaps are updated and agents are checked for silence.
const CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// How often the catalog is read for agents that another process has enrolled or revoked.
const RELOAD_INTERVAL: Duration = Duration::from_secs(10);
const SAVE_INTERVAL: Duration = Duration::from_secs(60);

fn interval(period: Duration) -> Interval {
    let mut interval = tokio::time::interval(period);
    interval.set_missed_tick_behavior(MissedTickBehavior::Delay);
    interval
}

impl Fleet {
    /// Updates the hosts' gaps until the future is dropped. This worker does no I/O, so gaps appear
    /// even while the catalog or the graph hangs.
    pub async fn run_gap_updates(self: Arc<Self>) {
        loop {
            for session in self.sessions() {
                let mut tracker = session.tracker.lock();
                if tracker.agent.revoked.is_none() {
                    self.update_gap(&mut tracker);
                }
            }
            tokio::time::sleep(CHECK_INTERVAL).await;
        }
    }

    /// Runs the periodic jobs that need the catalog, until the future is dropped.
    pub async fn run_monitor(self: Arc<Self>) {
        let mut checks = interval(CHECK_INTERVAL);
        let mut reloads = interval(RELOAD_INTERVAL);
        let mut saves = interval(SAVE_INTERVAL);
        loop {
            let result = tokio::select! {
                _ = checks.tick() => self.alert_on_silent_agents().await,
                _ = reloads.tick() => {
                    let loaded = self.load_new_agents().await;
                    let revoked = self.apply_revocations().await;
                    loaded.and(revoked)
                }
                _ = saves.tick() => self.save_changed_agents().await,
            };
            if let Err(problem) = result {
                self.telemetry.report_error(&problem);
            }
        }
    }

    /// Closes the streams of each newly revoked agent, and stops showing a gap for its host.
    pub async fn apply_revocations(&self) -> Result<(), Problem> {
        for (agent_id, revoked_at) in self.catalog.revoked_agents().await? {
            let Some(session) = self.session(&agent_id) else { continue };
            let was_revoked = session.tracker.lock().agent.revoked.replace(revoked_at).is_some();
            if was_revoked {
                continue;
            }
            let host = session.host();
            self.intake.close_streams(&host, &agent_id);
            // Another server may already have enrolled a successor for the host.
            let host_sessions = self.sessions_of_host(&host);
            if host_sessions.iter().all(|session| session.tracker.lock().agent.revoked.is_some()) {
                self.graph.set_monitored(&host, false);
                self.graph.set_absence(&host, None);
            }
            self.telemetry.emit(LifecycleEvent::AgentRevoked, Some(&host));
        }
        Ok(())
    }

    /// Raises one alert for each local agent that has been silent for longer than `silent_after`.
    async fn alert_on_silent_agents(&self) -> Result<(), Problem> {
        let mut newly_silent = Vec::new();
        for session in self.sessions() {
            let tracker = session.tracker.lock();
            if tracker.agent.revoked.is_none()
                && tracker.is_local()
                && !tracker.agent.has_silence_alert
                && tracker.silence(Instant::now()) > self.silent_after
            {
                newly_silent.push((session.clone(), tracker.agent.clone()));
            }
        }
        if newly_silent.is_empty() {
            return Ok(());
        }
        for (session, agent) in &newly_silent {
            let verb = if agent.is_stopped { "was stopped" } else { "has gone silent" };
            let title = format!("The agent on {} {verb}", agent.host);
            self.raise_alert(agent, Severity::High, title).await?;
            self.telemetry.emit(LifecycleEvent::AgentSilent, Some(&agent.host));
            // If the agent has called meanwhile, its next silence needs an alert of its own.
            let mut tracker = session.tracker.lock();
            tracker.agent.has_silence_alert = tracker.agent.last_contact == agent.last_contact;
            tracker.is_dirty = true;
        }
        self.save_changed_agents().await
    }

    /// Saves the local agents that have changed. If that fails, the next call tries them again.
    pub async fn save_changed_agents(&self) -> Result<(), Problem> {
        let mut changed_sessions = Vec::new();
        let mut changed_agents = Vec::new();
        for session in self.sessions() {
            let mut tracker = session.tracker.lock();
            let was_dirty = std::mem::take(&mut tracker.is_dirty);
            if was_dirty && tracker.is_local() {
                changed_sessions.push(session.clone());
                changed_agents.push(tracker.agent.clone());
            }
        }
        if !changed_agents.is_empty()
            && let Err(error) = self.catalog.update_agents(&changed_agents).await
        {
            for session in changed_sessions {
                session.tracker.lock().is_dirty = true;
            }
            return Err(error.into());
        }
        Ok(())
    }
}
