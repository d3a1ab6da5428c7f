//! Behaviour profiles. A thread of their own keeps them, so that no disk holds the recording up.

mod manager;
mod processes;
mod settings;
mod table;
#[cfg(test)]
mod tests;

use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use backtrail_event::{Anomaly, BootNs, Key, LogWriter};
use backtrail_profile::{ContentId, ProfileDir, Sha256};

use self::manager::ProfileManager;
pub use self::settings::ProfileSettings;
pub(crate) use self::table::ProfileTable;
use crate::probes::Probes;
use crate::{Error, Progress};

/// Of the files that one profile remembers.
pub(crate) const MAX_CONTENTS: usize = 8;
/// Each is a blind spot in the log's header.
const MAX_NAMED_RELAPSES: usize = 10;
const MAX_NAME_CHARS: usize = 200;
const NO_ROOM: &str = "the table of profiles was full, so some calls went unprofiled until room was made; raise --max-profiles";
const SAVE_AT_MOST_EVERY: Duration = Duration::from_millis(100);

enum Message {
    Hashed(ContentId, Sha256, String),
    Look,
    Caller(UnixStream),
    Stop,
}

enum Finding {
    /// In calls that were made before their file was hashed.
    Anomaly(BootNs, Key, Anomaly),
    Warning(String),
    BlindSpot(&'static str),
}

/// Loaded, and with no thread yet.
pub(crate) struct LoadedProfiles {
    keeper: ProfileManager,
    findings: Receiver<Finding>,
    listener: UnixListener,
    save_every: Duration,
}

pub(crate) struct ProfileWorker {
    messages: Sender<Message>,
    findings: Receiver<Finding>,
    listener: UnixListener,
    keeper: Option<JoinHandle<()>>,
    told_spots: Vec<&'static str>,
}

impl LoadedProfiles {
    /// `None` unless profiles are asked for.
    pub fn new(
        probes: &Probes<'_>,
        settings: Option<&ProfileSettings>,
    ) -> Result<Option<Self>, Error> {
        let Some((settings, path)) = settings.and_then(|it| Some((it, it.profiles.as_ref()?)))
        else {
            return Ok(None);
        };
        let (kernel, (found, findings)) = (probes.profiles()?, mpsc::channel());
        let load = || {
            let mut keeper =
                ProfileManager::new(ProfileDir::create(path)?, kernel, settings.clone(), found);
            keeper.load()?;
            io::Result::Ok(Self {
                listener: keeper.folder.listen()?,
                keeper,
                findings,
                save_every: settings.save_every.max(SAVE_AT_MOST_EVERY),
            })
        };
        load().map(Some).map_err(|cause| Error::Profiles { dir: path.clone(), cause })
    }

    pub fn blind_spots(&self) -> Vec<String> {
        let mut relapsed = Vec::from_iter(
            self.keeper.statuses().into_iter().filter(|it| it.relapsed).map(|it| it.exe),
        );
        relapsed.sort();
        let name = |exe: &String| {
            backtrail_profile::relapse_blind_spot(&String::from_iter(
                exe.chars().take(MAX_NAME_CHARS),
            ))
        };
        let mut spots = Vec::from_iter(relapsed.iter().take(MAX_NAMED_RELAPSES).map(name));
        spots.extend(
            (relapsed.len() > MAX_NAMED_RELAPSES)
                .then(|| backtrail_profile::relapse_blind_spot("further programs")),
        );
        spots.extend(
            self.keeper
                .folder
                .is_paused()
                .then(|| "behaviour profiles were paused when the recording began".to_owned()),
        );
        spots
    }

    /// Its threads have the caller's privileges.
    pub fn start(self) -> io::Result<ProfileWorker> {
        let (Self { keeper, findings, listener, save_every }, (messages, received)) =
            (self, mpsc::channel());
        let (callers, forward) = (listener.try_clone()?, messages.clone());
        thread::Builder::new().name("orders".to_owned()).spawn(move || {
            callers
                .incoming()
                .map_while(Result::ok)
                .try_for_each(|caller| forward.send(Message::Caller(caller)).ok())
        })?;
        let keeper = thread::Builder::new()
            .name("profiles".to_owned())
            .spawn(move || keep(keeper, &received, save_every))?;
        Ok(ProfileWorker {
            messages,
            findings,
            listener,
            keeper: Some(keeper),
            told_spots: Vec::new(),
        })
    }
}

fn keep(mut keeper: ProfileManager, messages: &Receiver<Message>, save_every: Duration) {
    let mut saved = Instant::now();
    loop {
        match messages.recv_timeout(save_every.saturating_sub(saved.elapsed())) {
            Ok(Message::Hashed(content, sha256, exe)) => keeper.note_hash(content, sha256, exe),
            Ok(Message::Look) => keeper.look(),
            Ok(Message::Caller(caller)) => {
                drop(backtrail_profile::serve_connection(caller, &mut keeper))
            }
            Ok(Message::Stop) | Err(RecvTimeoutError::Disconnected) => break,
            Err(RecvTimeoutError::Timeout) => {}
        }
        if saved.elapsed() >= save_every {
            keeper.save_all();
            saved = Instant::now();
        }
    }
    keeper.look();
    keeper.tell_of_unnamed(0);
    keeper.save_all();
    keeper.folder.remove_socket();
}

/// It does nothing without profiles.
pub(crate) fn hash_listener(
    profiles: Option<&ProfileWorker>,
) -> impl Fn((Key, u64), Sha256, &[u8]) + Send + use<> {
    let messages = profiles.map(|profiles| profiles.messages.clone());
    move |(key, stamp): (Key, u64), sha256, path: &[u8]| {
        if let Some(messages) = &messages {
            let exe = String::from_utf8_lossy(path).into_owned();
            let _ = messages.send(Message::Hashed((key.0, stamp), sha256, exe));
        }
    }
}

impl ProfileWorker {
    /// Returns once all are saved.
    pub fn stop(&mut self) {
        let _ = self.messages.send(Message::Stop);
        // SAFETY: it only makes `accept` return.
        unsafe { nix::libc::shutdown(self.listener.as_raw_fd(), nix::libc::SHUT_RDWR) };
        if let Some(keeper) = self.keeper.take() {
            let _ = keeper.join();
        }
    }

    /// Passes on what has been found since the last time.
    pub fn tend(
        &mut self,
        probes: &Probes<'_>,
        log: &mut LogWriter<impl Write>,
        report: &mut dyn FnMut(Progress<'_>),
    ) -> io::Result<()> {
        let _ = self.messages.send(Message::Look);
        let no_room = probes.has_unprofiled_calls().then_some(Finding::BlindSpot(NO_ROOM));
        for finding in self.findings.try_iter().chain(no_room) {
            match finding {
                Finding::Anomaly(time, process, anomaly) => {
                    log.add_anomaly(time, process, &anomaly)?
                }
                Finding::Warning(text) => report(Progress::Warning(&text)),
                Finding::BlindSpot(text) if self.told_spots.contains(&text) => {}
                Finding::BlindSpot(text) => {
                    self.told_spots.push(text);
                    report(Progress::Warning(text));
                    log.add_blind_spot(crate::host::now(), text)?;
                }
            }
        }
        Ok(())
    }
}

impl Drop for ProfileWorker {
    fn drop(&mut self) {
        self.stop();
    }
}
