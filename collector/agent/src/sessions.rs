//! Records into the spool, and begins a new session whenever the server can no longer verify the running one.

use std::time::{Duration, Instant};

use anyhow::Result;
use backtrail_collector::{Error, Options, Progress, Recorder};
use backtrail_protocol::messages::LogKind;

use crate::spool::{Sealing, Spool};
use crate::tell;

/// A server that keeps closing logs must not keep the agent loading probes.
const MIN_RENEWAL_INTERVAL: Duration = Duration::from_secs(30);

pub struct Sessions<'a> {
    pub recorder: Recorder<'a>,
    /// The options that the recorder was loaded with.
    pub options: Options,
    pub seals_to_server: bool,
}

impl Sessions<'_> {
    /// Records until a signal comes.
    pub fn run(self, spool: &Spool) -> Result<()> {
        let Self { mut recorder, mut options, seals_to_server } = self;
        let mut last_renewal = None::<Instant>;
        loop {
            if let Some(fingerprint) = recorder.header().fingerprint() {
                tell(format_args!("sealed, with the session fingerprint {fingerprint}"));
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
                tell("the server lacks this session's start or its key, so a new session begins");
                last_renewal = Some(Instant::now());
                if seals_to_server {
                    options.seal_to = Some(key);
                }
                Some(options.clone())
            };
            let log = spool.writer(LogKind::Btl, sealing);
            let outcome = match recorder.record_session(log, |it| report(spool, it), next_session) {
                Err(Error::Write(error)) => return Err(error.into()),
                other => other?,
            };
            let Some(successor) = outcome.successor else { return Ok(()) };
            recorder = successor;
        }
    }
}

fn report(spool: &Spool, progress: Progress<'_>) {
    match progress {
        Progress::Ready => tell("recording"),
        Progress::Urgent => spool.press(),
        Progress::Warning(text) => tell(text),
        Progress::Ending => spool.hurry(),
        _ => {}
    }
}
