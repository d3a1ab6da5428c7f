//! The upload thread's loop, which sends the spool to the server one chunk at a time.
//!
//! With nothing to send, the loop sends heartbeats. After a failure it retries with backoff, for as
//! long as the agent runs.
//!
//! The *spool* is the queue of logs on disk, and a *chunk* is the part of one log that an upload
//! carries. A *hello* introduces this run of the agent to the server.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use backtrail_collector::signals;
use backtrail_profile::{ProfileCommand, ProfileReply};
use backtrail_protocol::messages::{
    LogKind, MAX_JSON_BYTES, PROFILES_ROUTE, UPLOAD_ROUTE, UploadAck, UploadParams,
};
use reqwest::StatusCode;
use tracing::{debug, debug_span, info, warn};

use crate::client::{Client, RequestError};
use crate::registration::Registration;
use crate::spool::{Chunk, Spool};

const MIN_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(5);
/// The longest delay that the server can ask for with `Retry-After`.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(300);
// The server chooses the interval between heartbeats, within these bounds.
const MIN_HEARTBEAT_INTERVAL: Duration = Duration::from_millis(100);
const MAX_HEARTBEAT_INTERVAL: Duration = Duration::from_secs(3600);
// The interval between reports of the behaviour profiles doubles from the first bound to the second.
const MIN_PROFILE_INTERVAL: Duration = Duration::from_secs(1);
const MAX_PROFILE_INTERVAL: Duration = Duration::from_secs(60);
const ADDRESS_CHECK_INTERVAL: Duration = Duration::from_secs(60);
const AUDIT_COMPRESSION_LEVEL: i32 = 1;

pub struct Uploader<'a> {
    registration: Registration,
    client: Client,
    spool: &'a Spool,
    /// The last time at which the hello that the server has accepted was found up to date, or
    /// `None` if a hello is due.
    hello_checked_at: Option<Instant>,
    last_upload: Instant,
    heartbeat_interval: Duration,
    profile_reports: Option<ProfileReports>,
}

/// The schedule on which the listing of the host's behaviour profiles is sent.
struct ProfileReports {
    dir: PathBuf,
    last_sent: Instant,
    interval: Duration,
}

enum Progress {
    Running,
    /// The spool is closed and empty, and the server has been told that the agent is stopping.
    Finished,
}

impl<'a> Uploader<'a> {
    pub fn new(
        registration: Registration,
        client: Client,
        spool: &'a Spool,
        profile_dir: Option<PathBuf>,
    ) -> Self {
        Self {
            registration,
            client,
            spool,
            hello_checked_at: None,
            last_upload: Instant::now(),
            heartbeat_interval: MIN_HEARTBEAT_INTERVAL,
            profile_reports: profile_dir.map(|dir| ProfileReports {
                dir,
                last_sent: Instant::now(),
                interval: MIN_PROFILE_INTERVAL,
            }),
        }
    }

    /// Uploads until the spool is closed, and then until it is empty or a request fails. Fails only
    /// if the server refuses the agent's first enrolment.
    pub fn run(mut self) -> Result<()> {
        let _span = debug_span!("upload", run = self.registration.run_id()).entered();
        let mut backoff = MIN_BACKOFF;
        let mut last_warning = None;
        loop {
            let error = match self.upload_next() {
                Ok(Progress::Finished) => return Ok(()),
                Ok(Progress::Running) => {
                    if last_warning.take().is_some() {
                        info!("the server answers again");
                    }
                    backoff = MIN_BACKOFF;
                    continue;
                }
                Err(error) => error,
            };
            if error.is_refusal() && !self.registration.has_credential() {
                bail!("cannot enrol; {}", error.message);
            }
            let RequestError { status, message, retry_after } = error;
            if matches!(status, Some(StatusCode::CONFLICT | StatusCode::UNAUTHORIZED)) {
                self.hello_checked_at = None;
            }
            self.spool.sync();
            if self.spool.is_closed() && retry_after.is_none() {
                return Ok(());
            }
            if last_warning.as_ref() != Some(&message) {
                warn!("{message}; records wait in the spool");
                last_warning = Some(message);
            }
            self.wait_before_retry(
                retry_after.map_or(backoff, |asked| asked.clamp(MIN_BACKOFF, MAX_RETRY_AFTER)),
            );
            backoff = MAX_BACKOFF.min(2 * backoff);
        }
    }

    fn wait_before_retry(&self, delay: Duration) {
        // The jitter keeps a whole fleet from coming back at once.
        let delay = delay.mul_f32(1.0 + fastrand::f32() / 2.0);
        debug!(?delay, "waiting before the next attempt");
        self.spool.sleep_until_closed(delay);
        // A stopping agent retries sooner, but not without any pause.
        if self.spool.is_closed() {
            std::thread::sleep(MIN_BACKOFF);
        }
    }

    /// Waits until a chunk or a heartbeat is due, and sends it.
    fn upload_next(&mut self) -> Result<Progress, RequestError> {
        self.greet_if_due()?;
        let was_closed = self.spool.is_closed();
        let (chunk, unsent) = self.spool.next_chunk(self.last_upload, self.heartbeat_interval);
        let is_stopping = was_closed && chunk.is_none();
        let received = self.send(chunk.as_ref(), unsent, is_stopping)?;

        let needed_new_session = self.spool.key_for_new_session().is_some();
        if let Some(chunk) = &chunk {
            debug!(
                log = chunk.log_name,
                offset = chunk.offset,
                bytes = chunk.bytes.len(),
                received,
                unsent,
                "sent a chunk"
            );
            self.spool.acknowledge(chunk, received);
        }
        if needed_new_session {
            signals::wake_recorder();
        } else if self.spool.key_for_new_session().is_some() {
            // A server that has lost the log may have a new key too, so a hello must fetch that key
            // before the new session begins.
            self.hello_checked_at = None;
        }
        if !was_closed {
            self.report_profiles_if_due();
        }
        Ok(if is_stopping { Progress::Finished } else { Progress::Running })
    }

    /// Sends a hello if none has been accepted, or if the host's addresses have changed.
    fn greet_if_due(&mut self) -> Result<(), RequestError> {
        if self.hello_checked_at.is_some_and(|time| time.elapsed() <= ADDRESS_CHECK_INTERVAL) {
            return Ok(());
        }
        let was_accepted = self.hello_checked_at.take().is_some();
        let have_addresses_changed = self.registration.refresh_addresses();
        if !was_accepted || have_addresses_changed {
            self.registration.greet(&self.client, self.spool)?;
        }
        self.hello_checked_at = Some(Instant::now());
        Ok(())
    }

    /// Posts a chunk, or a heartbeat if there is none. Returns the reply's [`UploadAck::received`].
    fn send(
        &mut self,
        chunk: Option<&Chunk>,
        unsent: u64,
        is_stopping: bool,
    ) -> Result<Option<u64>, RequestError> {
        let mut params = UploadParams {
            run: self.registration.run_id().to_owned(),
            unsent,
            capacity: self.spool.capacity,
            stopping: is_stopping,
            ..UploadParams::default()
        };
        let mut body = Vec::new();
        if let Some(chunk) = chunk {
            params.log = Some(chunk.log_name.clone());
            params.kind = chunk.kind;
            params.offset = chunk.offset;
            params.last = chunk.is_last;
            params.continuation = chunk.is_continuation;
            params.earlier_run = chunk.is_from_earlier_run;
            body = match chunk.kind {
                LogKind::Btl => chunk.bytes.clone(),
                LogKind::Audit => zstd::bulk::compress(&chunk.bytes, AUDIT_COMPRESSION_LEVEL)
                    .map_err(|error| RequestError::without_reply(error.to_string()))?,
            };
        }
        self.last_upload = Instant::now();
        params.boot_ns = backtrail_collector::now().0;
        let query = serde_html_form::to_string(params).expect("the parameters are plain data");
        let UploadAck { received, heartbeat_ms } = self.client.post(
            &format!("{UPLOAD_ROUTE}?{query}"),
            self.registration.secret(),
            body,
        )?;
        self.heartbeat_interval = Duration::from_millis(heartbeat_ms)
            .clamp(MIN_HEARTBEAT_INTERVAL, MAX_HEARTBEAT_INTERVAL);
        Ok(received)
    }

    /// Sends the listing of the behaviour profiles. The listing is not evidence, so a failure does
    /// not hold up the uploads.
    fn report_profiles_if_due(&mut self) {
        let Some(reports) = &mut self.profile_reports else { return };
        if reports.last_sent.elapsed() <= reports.interval {
            return;
        }
        reports.last_sent = Instant::now();
        reports.interval = MAX_PROFILE_INTERVAL.min(2 * reports.interval);
        let Ok((ProfileReply::Listing(listing), _warnings)) =
            backtrail_profile::execute(&reports.dir, &ProfileCommand::List)
        else {
            return;
        };
        let body = listing.to_json_within(MAX_JSON_BYTES);
        if let Err(error) =
            self.client.post::<bool>(PROFILES_ROUTE, self.registration.secret(), body)
        {
            debug!("cannot send the profiles: {}", error.message);
        }
    }
}
