//! Profiles and processes as they are listed.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Call, Profile, State};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = ProfileListing)]
pub struct Listing {
    pub paused: bool,
    /// Those with the most anomalies first, and then the most used.
    pub profiles: Vec<ProfileStatus>,
    /// Only while a recorder runs.
    pub processes: Vec<ProcessStatus>,
    /// How many of both are left out.
    pub omitted: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ProfileStatus {
    pub sha256: String,
    pub exe: String,
    pub state: State,
    /// Its anomalies have returned it to training.
    pub relapsed: bool,
    pub calls: u64,
    pub calls_since_new_pair: u64,
    pub anomalies: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ProcessStatus {
    pub pid: u32,
    pub exe: String,
    /// That of its profile.
    pub state: State,
    pub threads: u32,
    pub calls: u64,
    pub anomalies: u32,
    /// The most anomalies that any of its threads has in its locality frame.
    pub in_frame: u32,
}

/// At which distances `call` has followed `earlier`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pair {
    pub earlier: String,
    pub call: String,
    pub training: Vec<u8>,
    pub testing: Vec<u8>,
}

/// For a profile that has relapsed.
pub fn relapse_blind_spot(exe: &str) -> String {
    format!(
        "anomalies of {exe} are no longer found: it had so many that its profile has returned to training"
    )
}

impl Listing {
    pub fn sort(&mut self) {
        self.profiles.sort_by(|a, b| {
            (b.anomalies, b.calls, &a.sha256).cmp(&(a.anomalies, a.calls, &b.sha256))
        });
        self.processes.sort_by_key(|process| (std::cmp::Reverse(process.anomalies), process.pid));
    }

    /// Leaves out the last of each list, until it is at most so large as JSON.
    pub fn to_json_within(mut self, bytes: usize) -> Vec<u8> {
        loop {
            let (json, count) = (
                serde_json::to_vec(&self).expect("it is plain data"),
                self.profiles.len() + self.processes.len(),
            );
            if json.len() <= bytes || count == 0 {
                return json;
            }
            self.profiles.truncate(self.profiles.len() * 3 / 4);
            self.processes.truncate(self.processes.len() * 3 / 4);
            self.omitted += count - self.profiles.len() - self.processes.len();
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

    pub fn pairs(&self) -> Vec<Pair> {
        let show = |(call, earlier, both): (u16, u16, [u8; 2])| {
            let [training, testing] = both
                .map(|bits| (1..=8).filter(|distance| bits >> (distance - 1) & 1 == 1).collect());
            Pair {
                earlier: Call::native(earlier).to_string(),
                call: Call::native(call).to_string(),
                training,
                testing,
            }
        };
        self.tables.pairs().into_iter().map(show).collect()
    }
}
