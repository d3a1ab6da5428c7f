//! One chain of XLog (Zhao et al., "Rethinking Tamper-Evident Logging", 2025). The collector's `seal.h` has the same.

use serde::{Deserialize, Serialize};
use zeroize::Zeroize;

use super::chaskey::mac;
use crate::BootNs;
use crate::wire::SealLabel;

pub(super) fn derive(state: u128, label: SealLabel, value: u64) -> u128 {
    mac(state, &(u128::from(value) << 64 | label as u128).to_le_bytes())
}

/// What a checkpoint asks of every lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AttestationRequest {
    pub time: BootNs,
    pub is_final: bool,
}

impl AttestationRequest {
    pub fn label(self) -> SealLabel {
        if self.is_final { SealLabel::Final } else { SealLabel::Present }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Chain {
    pub state: u128,
    pub key: u128,
    /// Of the tags of all messages so far.
    pub sum: u128,
}

impl Drop for Chain {
    fn drop(&mut self) {
        [&mut self.state, &mut self.key, &mut self.sum].into_iter().for_each(Zeroize::zeroize);
    }
}

impl Chain {
    pub(super) fn for_stream(root: u128, lane: u16) -> Self {
        let mut chain = Self { state: derive(root, SealLabel::Lane, lane.into()), key: 0, sum: 0 };
        chain.advance();
        chain
    }

    fn advance(&mut self) {
        self.key = derive(self.state, SealLabel::Key, 0);
        self.state = derive(self.state, SealLabel::State, 0);
    }

    pub fn sign(&mut self, message: &[u8]) {
        self.sum ^= mac(self.key, message);
        self.advance();
    }

    /// Ends a frame, and returns its masked tag.
    pub fn close_frame(&mut self) -> u128 {
        let masked = self.sum ^ derive(self.state, SealLabel::Mask, 0);
        self.advance();
        masked
    }

    pub fn attest(&self, call: AttestationRequest) -> u128 {
        derive(self.state, call.label(), call.time.0)
    }
}
