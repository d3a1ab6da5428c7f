//! The tables of a profile, which say at which distances each system call has followed each other one.
//!
//! A profile has two sets of data. The *training* data keeps learning, and the *testing* data is
//! the copy that calls are checked against. The layout is that of `struct profile` in
//! `collector/bpf/wire.h`.

use serde::{Deserialize, Serialize};

/// The number of [call ids](crate::Call).
const CALL_IDS: usize = 1024;
/// The number of rows and of columns in a table of pairs. Index 0 stands for no call.
pub const CALL_INDEXES: usize = 120;
/// The number of preceding calls that each call is paired with.
const MAX_DISTANCE: usize = 8;

// The flags in `Tables::seen`.
const SEEN_IN_TRAINING: u8 = 1;
const SEEN_IN_TESTING: u8 = 2;

/// The id of a call that the testing data does not explain, and for each distance, nearest first,
/// the id of an earlier call that it has never followed at that distance, or 0.
pub type UnknownCall = (u16, [u16; MAX_DISTANCE]);

/// Profile files store the fields by position.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tables {
    /// The number of indexes that have been assigned to calls.
    pub assigned_indexes: u32,
    /// The index of each call id in the tables of pairs, or 0 if the call has not been seen.
    pub index: Vec<u8>,
    /// For each call id, flags that say whether it is in the training data and in the testing data.
    pub seen: Vec<u8>,
    /// The training data: a row for each call and a column for each earlier call. Bit `n` of a cell
    /// is set if the call has followed the earlier one at distance `n + 1`.
    pub training: Vec<u8>,
    /// The testing data, in the same layout as `training`.
    pub testing: Vec<u8>,
}

impl Default for Tables {
    fn default() -> Self {
        Self {
            assigned_indexes: 0,
            index: vec![0; CALL_IDS],
            seen: vec![0; CALL_IDS],
            training: vec![0; CALL_INDEXES * CALL_INDEXES],
            testing: vec![0; CALL_INDEXES * CALL_INDEXES],
        }
    }
}

impl Tables {
    /// Returns whether tables that were read from a file have the right sizes and only valid indexes.
    pub(crate) fn is_valid(&self) -> bool {
        self.index.len() == CALL_IDS
            && self.seen.len() == CALL_IDS
            && self.training.len() == CALL_INDEXES * CALL_INDEXES
            && self.testing.len() == CALL_INDEXES * CALL_INDEXES
            && self.index[0] == 0
            && self.index.iter().all(|&index| usize::from(index) < CALL_INDEXES)
    }

    /// Returns the ids of the calls that have an index.
    fn call_ids(&self) -> impl Iterator<Item = u16> {
        (0..).zip(&self.index).filter(|(_, index)| **index != 0).map(|(id, _)| id)
    }

    /// Returns the position of a pair of call ids in `training` and `testing`.
    fn cell(&self, call: u16, earlier: u16) -> usize {
        let index_of = |id: u16| usize::from(self.index[usize::from(id)]);
        index_of(call) * CALL_INDEXES + index_of(earlier)
    }

    /// Returns every known pair as the call's id, the earlier call's id, and the bits of their
    /// distances in the training data and in the testing data.
    pub fn pairs(&self) -> Vec<(u16, u16, [u8; 2])> {
        let ids: Vec<_> = self.call_ids().collect();
        let mut pairs = Vec::new();
        for &call in &ids {
            for &earlier in &ids {
                let cell = self.cell(call, earlier);
                let distances = [self.training[cell], self.testing[cell]];
                if distances != [0; 2] {
                    pairs.push((call, earlier, distances));
                }
            }
        }
        pairs
    }

    /// Gives a call an index unless it has one. Once all indexes are taken, calls share them.
    fn assign_index(&mut self, id: u16) {
        const USABLE_INDEXES: usize = CALL_INDEXES - 1;
        let id = usize::from(id);
        if self.index[id] != 0 {
            return;
        }
        let assigned = self.assigned_indexes as usize;
        if assigned < USABLE_INDEXES {
            self.index[id] = 1 + assigned as u8;
            self.assigned_indexes += 1;
        } else {
            self.index[id] = 1 + (id % USABLE_INDEXES) as u8;
        }
    }

    /// Adds the training data of `other`, and returns whether any of it was new.
    pub(crate) fn learn_from(&mut self, other: &Self) -> bool {
        let mut has_learned = false;
        for id in other.call_ids() {
            self.assign_index(id);
            let seen_by_other = other.seen[usize::from(id)] & SEEN_IN_TRAINING;
            let seen = &mut self.seen[usize::from(id)];
            has_learned |= seen_by_other & !*seen != 0;
            *seen |= seen_by_other;
        }
        for (call, earlier, [distances, _]) in other.pairs() {
            let cell = self.cell(call, earlier);
            has_learned |= distances & !self.training[cell] != 0;
            self.training[cell] |= distances;
        }
        has_learned
    }

    /// Returns the calls in the training data of `other` that this testing data lacks, either
    /// altogether or in some pair.
    pub(crate) fn unknown_calls_in(&self, other: &Self) -> Vec<UnknownCall> {
        let mut unknown_calls = Vec::new();
        for call in other.call_ids() {
            let mut preceding_calls = [0; MAX_DISTANCE];
            for earlier in other.call_ids() {
                let unknown_distances = other.training[other.cell(call, earlier)]
                    & !self.testing[self.cell(call, earlier)];
                for (bit, preceding) in preceding_calls.iter_mut().enumerate() {
                    if unknown_distances >> bit & 1 == 1 {
                        *preceding = earlier;
                    }
                }
            }
            let is_new_call = other.seen[usize::from(call)] & SEEN_IN_TRAINING != 0
                && self.seen[usize::from(call)] & SEEN_IN_TESTING == 0;
            if is_new_call || preceding_calls != [0; MAX_DISTANCE] {
                unknown_calls.push((call, preceding_calls));
            }
        }
        unknown_calls
    }

    /// Adds the training data to the testing data.
    pub(crate) fn add_training_to_testing(&mut self) {
        for (testing, training) in self.testing.iter_mut().zip(&self.training) {
            *testing |= training;
        }
        for seen in &mut self.seen {
            if *seen & SEEN_IN_TRAINING != 0 {
                *seen |= SEEN_IN_TESTING;
            }
        }
    }

    pub(crate) fn clear_training(&mut self) {
        self.training.fill(0);
        self.seen.iter_mut().for_each(|seen| *seen &= SEEN_IN_TESTING);
    }

    pub(crate) fn clear_testing(&mut self) {
        self.testing.fill(0);
        self.seen.iter_mut().for_each(|seen| *seen &= SEEN_IN_TRAINING);
    }
}
