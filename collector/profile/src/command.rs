//! The commands of `backtrail profile`, and how they reach the profiles.
//!
//! If a recorder has locked the directory, a command goes to it as JSON over the directory's
//! control socket. Otherwise the command runs on the files. The two ends of the socket may be of
//! different releases, so the JSON names must not change.
//!
//! A profile keeps learning into its *training data*. Once it is *normal*, calls are checked
//! against a copy, its *testing data*. It has *relapsed* if too many anomalies returned it to
//! training.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Listing, Pair, Profile, ProfileDir, ProfileStatus, ProfileStore, State};

/// The time for which a client waits for the recorder's reply.
const REPLY_TIMEOUT: Duration = Duration::from_secs(20);
/// The time for which the recorder waits for each read from a client, and each write to it.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_COMMAND_BYTES: u64 = 16 << 10;
/// A shorter selector is never taken for the start of a hash.
const MIN_HASH_DIGITS: usize = 6;
/// The number of profiles that the error for an ambiguous selector lists.
const MAX_LISTED_MATCHES: usize = 10;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum ProfileChange {
    /// Ends training, so that calls are tested against what has been learned.
    Normalize,
    /// Forgets all that has been learned.
    Reset,
    /// Adds what has been learned since the profile became normal to its testing data.
    Tolerate,
}

#[derive(Serialize, Deserialize)]
pub enum ProfileCommand {
    List,
    /// Pauses all profiles if true, or resumes them if false, and then lists them.
    Pause(bool),
    /// Shows one profile, after applying any change. The text selects the profile by the start of
    /// its hash, or by its executable's path or basename.
    #[serde(rename = "One")]
    Select(String, Option<ProfileChange>),
}

#[derive(Serialize, Deserialize)]
pub enum ProfileReply {
    Listing(Listing),
    #[serde(rename = "One")]
    Selected(ProfileStatus, Vec<Pair>),
}

impl ProfileCommand {
    fn execute(&self, store: &mut impl ProfileStore) -> io::Result<ProfileReply> {
        match self {
            Self::List => sorted_listing(store),
            Self::Pause(is_paused) => {
                store.set_paused(*is_paused)?;
                sorted_listing(store)
            }
            Self::Select(selector, change) => {
                let mut profile = find_profile(store, selector)?;
                if let Some(change) = change {
                    change.apply(&mut profile)?;
                    store.put(&profile)?;
                }
                Ok(ProfileReply::Selected(profile.status(), profile.pairs()))
            }
        }
    }
}

impl ProfileChange {
    fn apply(self, profile: &mut Profile) -> io::Result<()> {
        match self {
            Self::Normalize if profile.state == State::Normal => {}
            Self::Normalize if profile.calls == 0 => {
                return Err(io::Error::other("that profile is empty; run its program first"));
            }
            // A relapsed profile keeps its testing data, because its training data may have just
            // been discarded.
            Self::Normalize => profile.normalize(profile.has_relapsed),
            Self::Tolerate if profile.state != State::Normal && !profile.has_relapsed => {
                return Err(io::Error::other(
                    "that profile has never been normal, so it has had no anomaly",
                ));
            }
            Self::Tolerate => profile.normalize(true),
            Self::Reset => {
                let executable = std::mem::take(&mut profile.executable);
                *profile = Profile { executable, ..Profile::default() };
            }
        }
        Ok(())
    }
}

fn sorted_listing(store: &mut impl ProfileStore) -> io::Result<ProfileReply> {
    let mut listing = store.list()?;
    listing.sort();
    Ok(ProfileReply::Listing(listing))
}

/// Returns the only profile that `selector` matches.
fn find_profile(store: &mut impl ProfileStore, selector: &str) -> io::Result<Profile> {
    let mut matches = store.list()?.profiles;
    matches.retain(|status| {
        status.exe == selector
            || status.exe.rsplit('/').next() == Some(selector)
            || (selector.len() >= MIN_HASH_DIGITS && status.sha256.starts_with(selector))
    });
    if matches.len() > 1 {
        let names: Vec<_> = matches
            .iter()
            .take(MAX_LISTED_MATCHES)
            .map(|status| format!("{} {}", &status.sha256[..12], status.exe))
            .collect();
        return Err(io::Error::other(format!(
            "several profiles fit ({}); give the start of a hash",
            names.join(", ")
        )));
    }
    let sha256 =
        matches.first().and_then(|status| hex::decode(&status.sha256).ok()?.try_into().ok());
    sha256.and_then(|sha256| store.get(&sha256)).ok_or_else(|| {
        io::Error::other(format!(
            "no profile is for {selector:?}; `profile list` shows them, and a script has that of \
             its interpreter"
        ))
    })
}

/// Runs a command on the profiles in `dir`, through the recorder that has locked it if there is one.
/// Returns the reply, and any warnings about the files.
pub fn execute(dir: &Path, command: &ProfileCommand) -> io::Result<(ProfileReply, Vec<String>)> {
    let Ok(mut recorder) = ProfileDir::connect(dir) else {
        let mut files = ProfileDir::open(dir)?;
        let reply = command.execute(&mut files)?;
        return Ok((reply, files.warnings));
    };
    recorder.set_read_timeout(Some(REPLY_TIMEOUT))?;
    recorder.write_all(&serde_json::to_vec(command)?)?;
    recorder.shutdown(Shutdown::Write)?;
    let reply: Result<ProfileReply, String> =
        serde_json::from_reader(io::BufReader::new(recorder))?;
    Ok((reply.map_err(io::Error::other)?, Vec::new()))
}

/// Reads one command from a client of the control socket, and replies. This is the recorder's side
/// of [`execute`].
pub fn serve_connection(mut client: UnixStream, store: &mut impl ProfileStore) -> io::Result<()> {
    client.set_read_timeout(Some(CLIENT_TIMEOUT))?;
    client.set_write_timeout(Some(CLIENT_TIMEOUT))?;
    let command: ProfileCommand =
        serde_json::from_reader(io::BufReader::new((&client).take(MAX_COMMAND_BYTES)))?;
    let reply = command.execute(store).map_err(|error| error.to_string());
    client.write_all(&serde_json::to_vec(&reply)?)
}
