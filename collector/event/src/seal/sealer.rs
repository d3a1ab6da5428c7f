//! The agent's part in a seal.

use std::collections::BTreeMap;

use super::{AttestationRequest, Chain};

pub struct Sealer {
    /// Boxed, so that moving it leaves no copy behind.
    pub(crate) chain: Box<Chain>,
    /// By lane. Each holds until that lane's next frame.
    answers: BTreeMap<u16, (AttestationRequest, u128)>,
}

impl Sealer {
    pub(super) fn new(chain: Chain) -> Self {
        Self { chain: Box::new(chain), answers: BTreeMap::new() }
    }

    fn has_ended(&self, lane: u16) -> bool {
        self.answers.get(&lane).is_some_and(|(call, _)| call.is_final)
    }

    pub(crate) fn answer(&mut self, lane: u16, call: AttestationRequest, answer: u128) {
        if !self.has_ended(lane) {
            self.answers.insert(lane, (call, answer));
        }
    }

    /// False for a frame that comes after the end of its lane.
    pub(crate) fn admit(&mut self, lane: u16) -> bool {
        let is_open = !self.has_ended(lane);
        if is_open {
            self.answers.remove(&lane);
        }
        is_open
    }

    /// A bit for each lane whose answer holds, and the sum of those.
    pub(crate) fn roll(&self, call: AttestationRequest) -> (Vec<u8>, u128) {
        let (mut lanes, mut sum) = (Vec::new(), 0);
        for (&lane, (_, answer)) in self.answers.iter().filter(|(_, (asked, _))| *asked == call) {
            lanes.resize(usize::from(lane / 8) + 1, 0);
            lanes[usize::from(lane / 8)] |= 1 << (lane % 8);
            sum ^= answer;
        }
        (lanes, sum)
    }
}
