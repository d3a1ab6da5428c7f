//! Runs the profile manager on a thread of its own, and carries messages between it and the event loop.
//! A second thread accepts the connections of `backtrail profile` commands.
//!
//! A profile has *relapsed* if too many anomalies have returned it to training. It then reports
//! none, which the log states as a *blind spot*.

use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use backtrail_event::LogWriter;
use backtrail_profile::{ContentId, ProfileDir, Sha256, relapse_blind_spot};

use super::manager::{Finding, KernelProfiles, ProfileManager};
use super::settings::ProfileSettings;
use crate::hasher::FileContent;
use crate::{Error, host};

/// The most relapsed profiles that get a blind spot of their own in the log's header.
const MAX_NAMED_RELAPSES: usize = 10;
/// The most characters of an executable's path in such a blind spot.
const MAX_PATH_CHARS: usize = 200;
const TABLE_FULL_BLIND_SPOT: &str = "the table of profiles was full, so some calls went unprofiled until room was made; raise --max-profiles";
const MIN_SAVE_INTERVAL: Duration = Duration::from_millis(100);

/// Work for the manager's thread.
enum Message {
    Hashed {
        content: ContentId,
        sha256: Sha256,
        path: String,
    },
    /// Asks for a scan of the kernel's table. One is sent with each checkpoint.
    Scan,
    /// A `backtrail profile` command has connected.
    Connection(UnixStream),
    Stop,
}

/// Profiles that have been loaded into the kernel, before their threads are started.
pub struct LoadedProfiles {
    manager: ProfileManager,
    findings: Receiver<Finding>,
    listener: UnixListener,
    save_interval: Duration,
}

/// The event loop's handle to the manager's thread. Dropping it stops the thread.
pub struct ProfileWorker {
    messages: Sender<Message>,
    findings: Receiver<Finding>,
    listener: UnixListener,
    thread: Option<JoinHandle<()>>,
    /// The blind spots that are already in the log. Each is written only once.
    logged_blind_spots: Vec<&'static str>,
}

impl LoadedProfiles {
    /// Opens the profile directory at `path`, and loads its profiles into the kernel.
    pub fn load(
        path: &Path,
        kernel: KernelProfiles,
        settings: &ProfileSettings,
    ) -> Result<Self, Error> {
        let dir_error = |cause| Error::Profiles { dir: path.to_owned(), cause };
        let (findings_sender, findings) = mpsc::channel();
        let dir = ProfileDir::create(path).map_err(dir_error)?;
        let mut manager = ProfileManager::new(dir, kernel, settings.clone(), findings_sender);
        manager.load().map_err(dir_error)?;
        let listener = manager.dir.listen().map_err(dir_error)?;
        let save_interval = settings.save_every.max(MIN_SAVE_INTERVAL);
        Ok(Self { manager, findings, listener, save_interval })
    }

    /// Returns the blind spots for the log's header: the profiles that have relapsed, and a pause.
    pub fn blind_spots(&self) -> Vec<String> {
        let statuses = self.manager.statuses().into_iter();
        let mut relapsed: Vec<String> =
            statuses.filter(|status| status.relapsed).map(|status| status.exe).collect();
        relapsed.sort();
        let mut spots = Vec::new();
        for path in relapsed.iter().take(MAX_NAMED_RELAPSES) {
            let shortened: String = path.chars().take(MAX_PATH_CHARS).collect();
            spots.push(relapse_blind_spot(&shortened));
        }
        if relapsed.len() > MAX_NAMED_RELAPSES {
            spots.push(relapse_blind_spot("further programs"));
        }
        if self.manager.dir.is_paused() {
            spots.push("behaviour profiles were paused when the recording began".to_owned());
        }
        spots
    }

    /// Starts the two threads, which have the privileges that the calling thread has now.
    pub fn start(self) -> io::Result<ProfileWorker> {
        let Self { manager, findings, listener, save_interval } = self;
        let (messages, message_receiver) = mpsc::channel();
        let acceptor = listener.try_clone()?;
        let connections = messages.clone();
        thread::Builder::new().name("profile-socket".to_owned()).spawn(move || {
            for stream in acceptor.incoming().map_while(Result::ok) {
                if connections.send(Message::Connection(stream)).is_err() {
                    break;
                }
            }
        })?;
        let thread = thread::Builder::new()
            .name("profiles".to_owned())
            .spawn(move || run_manager(manager, &message_receiver, save_interval))?;
        Ok(ProfileWorker {
            messages,
            findings,
            listener,
            thread: Some(thread),
            logged_blind_spots: Vec::new(),
        })
    }
}

/// The body of the manager's thread.
fn run_manager(mut manager: ProfileManager, messages: &Receiver<Message>, save_interval: Duration) {
    let mut saved_at = Instant::now();
    loop {
        match messages.recv_timeout(save_interval.saturating_sub(saved_at.elapsed())) {
            Ok(Message::Hashed { content, sha256, path }) => {
                manager.add_hash(content, sha256, path)
            }
            Ok(Message::Scan) => manager.scan(),
            Ok(Message::Connection(stream)) => {
                // A broken connection concerns only the command at its other end.
                let _ = backtrail_profile::serve_connection(stream, &mut manager);
            }
            Ok(Message::Stop) | Err(RecvTimeoutError::Disconnected) => break,
            Err(RecvTimeoutError::Timeout) => {}
        }
        if saved_at.elapsed() >= save_interval {
            manager.save_all();
            saved_at = Instant::now();
        }
    }
    manager.scan();
    manager.report_unhashed(0);
    manager.save_all();
    manager.dir.remove_socket();
}

/// Returns the callback by which the file hasher passes each hash on to the manager. Without a worker,
/// the callback does nothing.
pub fn hash_listener(
    worker: Option<&ProfileWorker>,
) -> impl Fn(FileContent, Sha256, &[u8]) + Send + use<> {
    let messages = worker.map(|worker| worker.messages.clone());
    move |file: FileContent, sha256, path: &[u8]| {
        if let Some(messages) = &messages {
            let content = (file.key.0, file.stamp);
            let path = String::from_utf8_lossy(path).into_owned();
            let _ = messages.send(Message::Hashed { content, sha256, path });
        }
    }
}

impl ProfileWorker {
    /// Stops both threads, and returns once all profiles are saved.
    pub fn stop(&mut self) {
        let _ = self.messages.send(Message::Stop);
        // SAFETY: the listener owns this descriptor. Shutting it down only makes `accept` return.
        unsafe { nix::libc::shutdown(self.listener.as_raw_fd(), nix::libc::SHUT_RDWR) };
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }

    /// Asks the manager for another scan, and adds what it has found so far to the log.
    pub fn write_findings(
        &mut self,
        has_unprofiled_calls: bool,
        log: &mut LogWriter<impl Write>,
    ) -> io::Result<()> {
        let _ = self.messages.send(Message::Scan);
        while let Ok(finding) = self.findings.try_recv() {
            match finding {
                Finding::Anomaly { time, process, anomaly } => {
                    log.add_anomaly(time, process, &anomaly)?;
                }
                Finding::BlindSpot(text) => self.write_blind_spot(text, log)?,
            }
        }
        if has_unprofiled_calls {
            self.write_blind_spot(TABLE_FULL_BLIND_SPOT, log)?;
        }
        Ok(())
    }

    fn write_blind_spot(
        &mut self,
        text: &'static str,
        log: &mut LogWriter<impl Write>,
    ) -> io::Result<()> {
        if self.logged_blind_spots.contains(&text) {
            return Ok(());
        }
        self.logged_blind_spots.push(text);
        tracing::warn!("{text}");
        log.add_blind_spot(host::now(), text)
    }
}

impl Drop for ProfileWorker {
    fn drop(&mut self) {
        self.stop();
    }
}
