//! What can be asked of some profiles: of the recorder that has them, in JSON on its socket, or else of their files.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Listing, Pair, Profile, ProfileDir, ProfileStatus, Sha256, State};

const REPLY_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_ORDER_BYTES: u64 = 16 << 10;
const MIN_HASH_DIGITS: usize = 6;
const MAX_CANDIDATES: usize = 10;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum ProfileChange {
    Normalize,
    Reset,
    Tolerate,
}

#[derive(Serialize, Deserialize)]
pub enum ProfileCommand {
    List,
    Pause(bool),
    /// The text is the start of a hash, a path or a file's name.
    Select(String, Option<ProfileChange>),
}

#[derive(Serialize, Deserialize)]
pub enum ProfileReply {
    Listing(Listing),
    Selected(ProfileStatus, Vec<Pair>),
}

/// Where profiles are.
pub trait ProfileStore {
    fn list(&mut self) -> io::Result<Listing>;

    fn get(&mut self, sha256: &Sha256) -> Option<Profile>;

    fn put(&mut self, profile: &Profile) -> io::Result<()>;

    fn set_paused(&mut self, is_paused: bool) -> io::Result<()>;
}

fn find(shelf: &mut impl ProfileStore, text: &str) -> io::Result<Profile> {
    let mut found = shelf.list()?.profiles;
    found.retain(|it| {
        it.exe == text
            || it.exe.rsplit('/').next() == Some(text)
            || (text.len() >= MIN_HASH_DIGITS && it.sha256.starts_with(text))
    });
    if found.len() > 1 {
        let names = Vec::from_iter(
            found.iter().take(MAX_CANDIDATES).map(|it| format!("{} {}", &it.sha256[..12], it.exe)),
        );
        return Err(io::Error::other(format!(
            "several profiles fit ({}); give the start of a hash",
            names.join(", ")
        )));
    }
    let sha256 = found.first().and_then(|it| hex::decode(&it.sha256).ok()?.try_into().ok());
    sha256.and_then(|sha256| shelf.get(&sha256)).ok_or_else(|| {
        io::Error::other(format!("no profile is for {text:?}; `profile list` shows them, and a script has that of its interpreter"))
    })
}

impl ProfileCommand {
    fn execute(&self, shelf: &mut impl ProfileStore) -> io::Result<ProfileReply> {
        let Self::Select(text, change) = self else {
            if let Self::Pause(is_paused) = self {
                shelf.set_paused(*is_paused)?;
            }
            let mut listing = shelf.list()?;
            listing.sort();
            return Ok(ProfileReply::Listing(listing));
        };
        let mut profile = find(shelf, text)?;
        match change {
            Some(ProfileChange::Normalize) if profile.state == State::Normal => {}
            Some(ProfileChange::Normalize) if profile.calls == 0 => {
                return Err(io::Error::other("that profile is empty; run its program first"));
            }
            // Its training data may have just been discarded.
            Some(ProfileChange::Normalize) => profile.normalize(profile.has_relapsed),
            Some(ProfileChange::Tolerate)
                if profile.state != State::Normal && !profile.has_relapsed =>
            {
                return Err(io::Error::other(
                    "that profile has never been normal, so it has had no anomaly",
                ));
            }
            Some(ProfileChange::Tolerate) => profile.normalize(true),
            Some(ProfileChange::Reset) => {
                profile = Profile { executable: profile.executable, ..Profile::default() }
            }
            None => {}
        }
        if change.is_some() {
            shelf.put(&profile)?;
        }
        Ok(ProfileReply::Selected(profile.status(), profile.pairs()))
    }
}

/// Also returns any warnings.
pub fn execute(path: &Path, order: &ProfileCommand) -> io::Result<(ProfileReply, Vec<String>)> {
    let Ok(mut recorder) = ProfileDir::connect(path) else {
        let mut folder = ProfileDir::open(path)?;
        return Ok((order.execute(&mut folder)?, folder.warnings));
    };
    recorder.set_read_timeout(Some(REPLY_TIMEOUT))?;
    recorder.write_all(&serde_json::to_vec(order)?)?;
    recorder.shutdown(Shutdown::Write)?;
    let reply: Result<ProfileReply, String> =
        serde_json::from_reader(io::BufReader::new(recorder))?;
    Ok((reply.map_err(io::Error::other)?, Vec::new()))
}

/// The recorder's side of `ask`.
pub fn serve_connection(mut caller: UnixStream, shelf: &mut impl ProfileStore) -> io::Result<()> {
    caller.set_read_timeout(Some(REPLY_TIMEOUT / 10))?;
    caller.set_write_timeout(Some(REPLY_TIMEOUT / 10))?;
    let order: ProfileCommand =
        serde_json::from_reader(io::BufReader::new((&caller).take(MAX_ORDER_BYTES)))?;
    caller.write_all(&serde_json::to_vec(&order.execute(shelf).map_err(|error| error.to_string()))?)
}
