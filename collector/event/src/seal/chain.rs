//! A forward-secure chain of MAC keys, as in XLog (Zhao et al., "Rethinking Tamper-Evident
//! Logging", 2025).
//!
//! Each key signs one message and is then overwritten, so the present state cannot forge earlier
//! messages. `collector/bpf/seal.h` implements the same steps in the kernel.

use serde::{Deserialize, Serialize};
use zeroize::Zeroize;

use super::AttestationRequest;
use super::chaskey::mac;
use crate::wire::SealLabel;

/// Derives a secret from `state`. Secrets with different labels or values are independent.
pub(super) fn derive(state: u128, label: SealLabel, value: u64) -> u128 {
    mac(state, &(u128::from(value) << 64 | label as u128).to_le_bytes())
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Chain {
    /// The secret from which the next key and the next state are derived.
    pub state: u128,
    /// The key that signs the next message.
    pub key: u128,
    /// The XOR of the MACs of all messages so far.
    pub sum: u128,
}

impl Drop for Chain {
    fn drop(&mut self) {
        self.state.zeroize();
        self.key.zeroize();
        self.sum.zeroize();
    }
}

impl Chain {
    /// Returns the first state of a stream's chain.
    pub(super) fn for_stream(root: u128, stream: u16) -> Self {
        let mut chain =
            Self { state: derive(root, SealLabel::Stream, stream.into()), key: 0, sum: 0 };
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

    /// Ends a frame and returns its tag, which is the sum under a one-time mask.
    pub fn close_frame(&mut self) -> u128 {
        let masked = self.sum ^ derive(self.state, SealLabel::Mask, 0);
        self.advance();
        masked
    }

    /// Returns the response that proves that the chain has advanced no further than this.
    pub fn attest(&self, request: AttestationRequest) -> u128 {
        derive(self.state, request.label(), request.time.0)
    }
}
