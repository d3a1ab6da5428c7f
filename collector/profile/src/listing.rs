//! Describes profiles and profiled processes for `backtrail profile` and the REST API. The field
//! names are those of the JSON.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Call, Profile, State};

/// The behaviour profiles of one host, and the processes that are using them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = ProfileListing)]
pub struct Listing {
    /// Whether training and testing are paused.
    pub paused: bool,
    /// The profiles, those with the most anomalies first, and then those with the most calls.
    pub profiles: Vec<ProfileStatus>,
    /// The running processes that have a profile. The list is empty unless a recorder is running.
    pub processes: Vec<ProcessStatus>,
    /// The number of profiles and processes that were left out to limit the size of the lists.
    pub omitted: usize,
}

/// The state and the counters of one executable's behaviour profile.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ProfileStatus {
    /// The SHA-256 of the executable, in hexadecimal.
    pub sha256: String,
    /// The path that the executable was last run from.
    pub exe: String,
    pub state: State,
    /// Whether too many anomalies have returned the profile to training.
    pub relapsed: bool,
    /// The number of system calls that the profile has seen.
    pub calls: u64,
    /// The number of system calls since the profile last learned a new pair of calls.
    pub calls_since_new_pair: u64,
    pub anomalies: u32,
}

/// A running process that has a behaviour profile.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ProcessStatus {
    pub pid: u32,
    pub exe: String,
    /// The state of the process's profile.
    pub state: State,
    pub threads: u32,
    pub calls: u64,
    pub anomalies: u32,
    /// The most anomalies that any one thread has in its locality frame, which is the window of its
    /// latest calls.
    pub in_frame: u32,
}

/// Two system calls, and the distances at which `call` has followed `earlier`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pair {
    pub earlier: String,
    pub call: String,
    /// The distances in the training data, from 1 to 8.
    pub training: Vec<u8>,
    /// The distances in the testing data, from 1 to 8.
    pub testing: Vec<u8>,
}

/// Returns the text of the blind spot for an executable whose profile has returned to training.
pub fn relapse_blind_spot(exe: &str) -> String {
    format!(
        "anomalies of {exe} are no longer found: it had so many that its profile has returned to training"
    )
}

impl Listing {
    pub fn sort(&mut self) {
        self.profiles.sort_by(|a, b| {
            b.anomalies.cmp(&a.anomalies).then(b.calls.cmp(&a.calls)).then(a.sha256.cmp(&b.sha256))
        });
        self.processes.sort_by_key(|process| (std::cmp::Reverse(process.anomalies), process.pid));
    }

    /// Encodes the listing as JSON, dropping the ends of both lists until it has at most `max_bytes`.
    pub fn to_json_within(mut self, max_bytes: usize) -> Vec<u8> {
        loop {
            let json = serde_json::to_vec(&self).expect("a listing is plain data");
            let entries = self.profiles.len() + self.processes.len();
            if json.len() <= max_bytes || entries == 0 {
                return json;
            }
            self.profiles.truncate(self.profiles.len() * 3 / 4);
            self.processes.truncate(self.processes.len() * 3 / 4);
            self.omitted += entries - self.profiles.len() - self.processes.len();
        }
    }
}

impl Profile {
    pub fn status(&self) -> ProfileStatus {
        ProfileStatus {
            sha256: hex::encode(self.executable.sha256),
            exe: self.executable.path.clone(),
            state: self.state,
            relapsed: self.has_relapsed,
            calls: self.calls,
            calls_since_new_pair: self.calls_since_new_pair,
            anomalies: self.anomalies,
        }
    }

    /// Returns the pairs of calls that the profile knows, with the calls' names.
    pub fn pairs(&self) -> Vec<Pair> {
        let distances =
            |bits: u8| (1..=8).filter(|distance| bits >> (distance - 1) & 1 == 1).collect();
        self.tables
            .pairs()
            .into_iter()
            .map(|(call, earlier, [training, testing])| Pair {
                earlier: Call::native(earlier).to_string(),
                call: Call::native(call).to_string(),
                training: distances(training),
                testing: distances(testing),
            })
            .collect()
    }
}
