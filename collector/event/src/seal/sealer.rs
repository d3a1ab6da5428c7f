//! The agent's part of a seal: its own chain, and the CPU streams' responses to attestation requests.
//!
//! The *agent* here is any recorder's user-space side, as opposed to the kernel. A response proves
//! that none of a stream's frames was withheld, and the last one of a recording is its *end
//! marker*.

use std::collections::BTreeMap;

use super::{Attestation, AttestationRequest, Chain};

/// The state that a [`LogWriter`](crate::LogWriter) needs to seal a log.
pub struct Sealer {
    /// The agent's chain. It is boxed so that moving the sealer leaves no copy behind.
    pub(crate) chain: Box<Chain>,
    /// The latest response of each stream, which is valid until that stream's next frame.
    responses: BTreeMap<u16, Response>,
}

struct Response {
    request: AttestationRequest,
    value: u128,
}

impl Sealer {
    pub(super) fn new(chain: Chain) -> Self {
        Self { chain: Box::new(chain), responses: BTreeMap::new() }
    }

    fn has_end_marker(&self, stream: u16) -> bool {
        self.responses.get(&stream).is_some_and(|response| response.request.is_final)
    }

    pub(crate) fn add_response(&mut self, stream: u16, request: AttestationRequest, value: u128) {
        if !self.has_end_marker(stream) {
            self.responses.insert(stream, Response { request, value });
        }
    }

    /// Notes a new frame of the stream, which makes its last response stale. Returns false if the
    /// frame comes after the stream's end marker, and so must be left out of the log.
    pub(crate) fn admit_frame(&mut self, stream: u16) -> bool {
        if self.has_end_marker(stream) {
            return false;
        }
        self.responses.remove(&stream);
        true
    }

    /// Combines the responses to `request` that are still valid.
    pub(crate) fn attestation(&self, request: AttestationRequest) -> Attestation {
        let mut attestation = Attestation::new(request);
        for (&stream, response) in &self.responses {
            if response.request == request {
                attestation.add_response(stream, response.value);
            }
        }
        attestation
    }
}
