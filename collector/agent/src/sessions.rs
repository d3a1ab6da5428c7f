//! Records the kernel's events into the spool, one session after another.
//!
//! A session is one log with one seal. A new session begins whenever the server can no longer
//! verify the running one.
//!
//! The *spool* is the queue on disk from which logs are uploaded. A seal is *deferred* while the
//! server's key is unknown; its *root* secret is then kept, to be encrypted to that key later.

use std::time::{Duration, Instant};

use anyhow::Result;
use backtrail_collector::{Error, Options, Progress, Recorder};
use backtrail_protocol::messages::LogKind;
use tracing::{info, warn};

use crate::spool::{Sealing, Spool};

/// Each session loads the probes anew, so a server that keeps closing logs must not cause many.
const MIN_RENEWAL_INTERVAL: Duration = Duration::from_secs(30);

pub struct SessionRecorder<'a> {
    pub recorder: Recorder<'a>,
    /// The options that the recorder was loaded with.
    pub options: Options,
    /// Whether logs are sealed to the server's key, rather than to a key of the user's or not at
    /// all.
    pub seals_to_server: bool,
}

impl SessionRecorder<'_> {
    /// Records until a signal stops the agent.
    pub fn run(self, spool: &Spool) -> Result<()> {
        let Self { mut recorder, mut options, seals_to_server } = self;
        let mut last_renewal = None::<Instant>;
        loop {
            if let Some(fingerprint) = recorder.header().fingerprint() {
                info!("sealed, with the session fingerprint {fingerprint}");
            }
            let sealing = match (recorder.take_seal_root(), &options.seal_to) {
                (Some(root), _) => Sealing::Deferred(root),
                (None, Some(key)) if seals_to_server => Sealing::ToServer(key.clone()),
                (None, _) => Sealing::Independent,
            };
            let next_session = || {
                if last_renewal.is_some_and(|time| time.elapsed() < MIN_RENEWAL_INTERVAL) {
                    return None;
                }
                let key = spool.key_for_new_session()?;
                warn!("the server lacks this session's start or its key, so a new session begins");
                last_renewal = Some(Instant::now());
                if seals_to_server {
                    options.seal_to = Some(key);
                }
                Some(options.clone())
            };
            let log = spool.writer(LogKind::Btl, sealing);
            let report = |progress: Progress<'_>| handle_progress(spool, progress);
            let outcome = match recorder.record_session(log, report, next_session) {
                Err(Error::Write(error)) => return Err(error.into()),
                other => other?,
            };
            let Some(successor) = outcome.successor else { return Ok(()) };
            recorder = successor;
        }
    }
}

fn handle_progress(spool: &Spool, progress: Progress<'_>) {
    match progress {
        Progress::Ready => info!("recording"),
        Progress::Urgent => spool.mark_urgent(),
        Progress::Ending => spool.mark_stopping(),
        _ => {}
    }
}
