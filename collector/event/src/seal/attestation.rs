//! Attestations, which prove that no CPU stream's latest frames have been withheld.
//!
//! Tags alone cannot show that the end of a stream was removed. So at each checkpoint every stream
//! responds with a value that only the present state of its chain gives.

use serde::{Deserialize, Serialize};

use crate::BootNs;
use crate::wire::SealLabel;

/// The challenge that a checkpoint puts to every CPU stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AttestationRequest {
    pub time: BootNs,
    /// Whether the recording is ending. A stream's response is then its *end marker*.
    pub is_final: bool,
}

impl AttestationRequest {
    /// Returns the label that responses are derived with.
    pub fn label(self) -> SealLabel {
        if self.is_final { SealLabel::Final } else { SealLabel::Present }
    }
}

/// The combined responses to one request, as a record of the agent stores them.
pub(crate) struct Attestation {
    pub request: AttestationRequest,
    /// A bitmap of the streams that responded.
    pub responders: Vec<u8>,
    /// The XOR of the responses.
    pub combined_response: u128,
}

impl Attestation {
    pub fn new(request: AttestationRequest) -> Self {
        Self { request, responders: Vec::new(), combined_response: 0 }
    }

    pub fn add_response(&mut self, stream: u16, response: u128) {
        let byte = usize::from(stream / 8);
        if self.responders.len() <= byte {
            self.responders.resize(byte + 1, 0);
        }
        self.responders[byte] |= 1 << (stream % 8);
        self.combined_response ^= response;
    }

    pub fn has_response_from(&self, stream: usize) -> bool {
        self.responders.get(stream / 8).is_some_and(|bits| bits >> (stream % 8) & 1 == 1)
    }
}
