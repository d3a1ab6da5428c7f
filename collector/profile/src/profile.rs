//! One executable's profile. Its tables are laid out as the kernel has them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// How many ids of calls there are, and how many indexes. Index 0 is none.
pub const CALL_IDS: usize = 1024;
pub const CALL_INDEXES: usize = 120;
const IN_TRAINING: u8 = 1;
const IN_TESTING: u8 = 2;

pub type Sha256 = [u8; 32];
/// A file's key, and the stamp of its content, as the kernel knows them.
pub type ContentId = (u64, u64);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = ProfileState)]
pub enum State {
    #[default]
    Training,
    Frozen,
    Normal,
}

/// What only the agent knows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Executable {
    pub sha256: Sha256,
    /// Where it was last run from.
    pub path: String,
    /// The latest files that had this hash, so that the kernel knows them from their first call.
    pub content_ids: Vec<ContentId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tables {
    /// How many have been given out.
    pub assigned_indexes: u32,
    /// By id: its index, and in which data it is.
    pub index: Vec<u8>,
    pub seen: Vec<u8>,
    /// By the index of a call and then of an earlier one: a bit for each distance between them.
    pub training: Vec<u8>,
    pub testing: Vec<u8>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub executable: Executable,
    pub state: State,
    /// All calls, those since its training data began, and those since its last new pair.
    pub calls: u64,
    pub trained_calls: u64,
    pub calls_since_new_pair: u64,
    /// By the wall clock.
    pub frozen_ns: u64,
    pub anomalies: u32,
    /// Its anomalies have returned it to training.
    pub has_relapsed: bool,
    pub tables: Tables,
}

/// A call, and for each distance an earlier one that it has never followed so, or 0.
pub type UnknownCall = (u16, [u16; 8]);

impl State {
    pub fn name(self) -> &'static str {
        ["training", "frozen", "normal"][self as usize]
    }
}

impl Default for Tables {
    fn default() -> Self {
        let ([index, seen], [train, test]) = (
            [0; 2].map(|it| vec![it; CALL_IDS]),
            [0; 2].map(|it| vec![it; CALL_INDEXES * CALL_INDEXES]),
        );
        Self { assigned_indexes: 0, index, seen, training: train, testing: test }
    }
}

impl Tables {
    pub(crate) fn is_sound(&self) -> bool {
        [&self.index, &self.seen].iter().all(|it| it.len() == CALL_IDS)
            && [&self.training, &self.testing]
                .iter()
                .all(|it| it.len() == CALL_INDEXES * CALL_INDEXES)
            && self.index[0] == 0
            && self.index.iter().all(|&index| usize::from(index) < CALL_INDEXES)
    }

    fn ids(&self) -> impl Iterator<Item = u16> + Clone {
        (0..).zip(&self.index).filter(|(_, index)| **index != 0).map(|(id, _)| id)
    }

    fn place(&self, call: u16, earlier: u16) -> usize {
        let [row, column] = [call, earlier].map(|id| usize::from(self.index[usize::from(id)]));
        row * CALL_INDEXES + column
    }

    /// Each call, an earlier one, and their distances in the training and in the testing data.
    pub fn pairs(&self) -> Vec<(u16, u16, [u8; 2])> {
        let ids = Vec::from_iter(self.ids());
        let all = ids.iter().flat_map(|&call| ids.iter().map(move |&earlier| (call, earlier)));
        let all = all.map(|(call, earlier)| {
            (call, earlier, [&self.training, &self.testing].map(|it| it[self.place(call, earlier)]))
        });
        all.filter(|pair| pair.2 != [0; 2]).collect()
    }

    fn give_index(&mut self, id: u16) {
        if self.index[usize::from(id)] == 0 {
            let taken =
                Some(self.assigned_indexes as usize).filter(|&taken| taken < CALL_INDEXES - 1);
            self.assigned_indexes += u32::from(taken.is_some());
            self.index[usize::from(id)] =
                1 + taken.unwrap_or(usize::from(id) % (CALL_INDEXES - 1)) as u8;
        }
    }

    /// Adds another's training data. Returns whether any was new.
    fn learn(&mut self, other: &Self) -> bool {
        let mut is_new = false;
        for id in other.ids() {
            self.give_index(id);
            let (own, theirs) =
                (&mut self.seen[usize::from(id)], other.seen[usize::from(id)] & IN_TRAINING);
            is_new |= theirs & !*own != 0;
            *own |= theirs;
        }
        for (call, earlier, [distances, _]) in other.pairs() {
            let place = self.place(call, earlier);
            is_new |= distances & !self.training[place] != 0;
            self.training[place] |= distances;
        }
        is_new
    }

    /// What of another's training data is not in this testing data, by call.
    fn unknown_in(&self, other: &Self) -> Vec<UnknownCall> {
        let of_call = |call: u16| {
            let mut before = [0; 8];
            for earlier in other.ids() {
                let missed = other.training[other.place(call, earlier)]
                    & !self.testing[self.place(call, earlier)];
                (0..8)
                    .filter(|distance| missed >> distance & 1 == 1)
                    .for_each(|distance| before[distance] = earlier);
            }
            let is_new = other.seen[usize::from(call)] & IN_TRAINING != 0
                && self.seen[usize::from(call)] & IN_TESTING == 0;
            (is_new || before != [0; 8]).then_some((call, before))
        };
        other.ids().filter_map(of_call).collect()
    }
}

impl Profile {
    /// From now on it is tested against all that it has been trained on, and with `keeps`, what it was before.
    pub fn normalize(&mut self, keeps: bool) {
        let Tables { seen, training: train, testing: test, .. } = &mut self.tables;
        test.iter_mut()
            .zip(train)
            .for_each(|(test, train)| *test = *train | if keeps { *test } else { 0 });
        let kept = IN_TRAINING | if keeps { IN_TESTING } else { 0 };
        seen.iter_mut()
            .for_each(|seen| *seen = (*seen & kept) | ((*seen & IN_TRAINING) * IN_TESTING));
        (self.state, self.anomalies, self.has_relapsed) = (State::Normal, 0, false);
        (self.trained_calls, self.calls_since_new_pair) = (0, 0);
    }

    /// As the kernel does.
    pub fn freeze_if_stable(&mut self, percent: u32, now_ns: u64) {
        let [settled, trained] = [self.calls_since_new_pair, self.trained_calls].map(u128::from);
        if self.state == State::Training && 100 * settled > u128::from(percent) * trained {
            (self.state, self.frozen_ns) = (State::Frozen, now_ns);
        }
    }

    /// Takes in the calls that were made before their file was known to be this one's. Only their pairs are
    /// left, so each call that has any new ones is one anomaly. `limits` are how many of those discard the
    /// training data, and how many in all end detection.
    pub fn absorb(&mut self, other: &Self, limits: [u32; 2]) -> Vec<UnknownCall> {
        let unknown = if self.state == State::Normal {
            self.tables.unknown_in(&other.tables)
        } else {
            Vec::new()
        };
        self.calls = self.calls.saturating_add(other.calls);
        self.trained_calls = self.trained_calls.saturating_add(other.calls);
        self.calls_since_new_pair = self.calls_since_new_pair.saturating_add(other.calls);
        if self.tables.learn(&other.tables) {
            self.calls_since_new_pair = 0;
            self.state = if self.state == State::Frozen { State::Training } else { self.state };
        }
        self.anomalies = self.anomalies.saturating_add(unknown.len() as u32);
        if unknown.len() as u32 > limits[0] {
            self.tables.training.fill(0);
            self.tables.seen.iter_mut().for_each(|seen| *seen &= IN_TESTING);
            (self.trained_calls, self.calls_since_new_pair) = (0, 0);
        }
        if !unknown.is_empty() && self.anomalies > limits[1] {
            (self.state, self.has_relapsed, self.calls_since_new_pair) = (State::Training, true, 0);
        }
        unknown
    }
}
