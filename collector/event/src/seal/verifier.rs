//! Verifies a seal by recomputing its chains over a log's frames as they arrive.
//!
//! Ingest checkpoints and resumption frames store the verifier with postcard, so the fields of
//! these types must keep their order.
//!
//! A *chain* is the series of one-time keys of one stream of frames. In an *attestation*, each
//! CPU's streams prove that their latest frames were not withheld; the final proof is a stream's
//! *end marker*. A *resumption frame* stands in for frames that were left out.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::chain::derive;
use super::{Attestation, Chain, SecretKey};
use crate::decode::SealMarks;
use crate::frame::{AGENT_STREAM, Frame};
use crate::wire::SealLabel;
use crate::{BootNs, Event, EventKind, Header};

const UNSEALED: &str =
    "the log has no seal; it was recorded without one, or that has been taken off";
const OTHER_KEY: &str = "the log is sealed to another key, or its header has been changed";
const CHANGED: &str = "a CPU's records have been changed, removed or added to";
const REARRANGED: &str = "the header, the agent's records or the order of frames has been changed";
const WITHHELD: &str = "a CPU's latest records have been taken away";
const AFTER_END: &str = "there is data after the end of the log";

/// The first place where a log fails its seal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Breach {
    /// The offset in the log at which the failure was detected.
    pub offset: u64,
    pub reason: Cow<'static, str>,
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (found at byte {})", self.reason, self.offset)
    }
}

/// The result of verifying the frames of a log that have been read so far.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    pub breach: Option<Breach>,
    /// Whether the log has ended, and every CPU stream ends with an authenticated end marker.
    pub has_end_marker: bool,
    /// Everything that the kernel had written by this time is in the log, unchanged.
    pub trusted_until: BootNs,
    /// This is set if a holder of the secret key has left out parts of the log. It is the time
    /// that was trusted at the end of the last such part.
    pub resumes_at: Option<BootNs>,
}

/// The contents of a frame, as the scanner has decoded them.
pub(crate) struct DecodedFrame<'a> {
    /// The records after decompression.
    pub records: &'a [u8],
    pub marks: &'a SealMarks,
    pub events: &'a [Event],
}

#[derive(Clone, Serialize, Deserialize)]
struct CpuStream {
    chain: Chain,
    /// The stream is proved complete up to this time. Only what the kernel signed advances it.
    complete_until: BootNs,
    has_frame_since_attestation: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Verifier {
    pub verdict: Verdict,
    /// The agent's chain, or `None` after a breach.
    agent_chain: Option<Chain>,
    cpu_streams: Vec<CpuStream>,
    has_final_attestation: bool,
    /// Whether every CPU stream responded to the final attestation.
    have_all_streams_ended: bool,
    /// A pre-shared key that is derived from the root. It proves that a resumption frame was made
    /// by someone who could decrypt the root.
    resumption_psk: [u8; 32],
}

impl Verifier {
    pub fn new(header: &Header, key: &SecretKey) -> Self {
        let start = BootNs(header.boot_ns);
        let mut verifier = Self::default();
        verifier.verdict.trusted_until = start;
        let Some(seal) = &header.seal else {
            verifier.fail(0, UNSEALED);
            return verifier;
        };
        let Some(root) = seal.decrypt_root(key) else {
            verifier.fail(0, OTHER_KEY);
            return verifier;
        };
        verifier.cpu_streams = (0..seal.cpu_streams)
            .map(|stream| CpuStream {
                chain: Chain::for_stream(root, stream),
                complete_until: start,
                has_frame_since_attestation: false,
            })
            .collect();
        verifier.agent_chain.insert(Chain::for_stream(root, AGENT_STREAM)).sign(&header.digest);
        let halves = [0, 1].map(|half| derive(root, SealLabel::Resumption, half).to_le_bytes());
        verifier.resumption_psk.copy_from_slice(halves.as_flattened());
        verifier
    }

    /// Records a breach unless there already is one, and ends verification.
    pub fn fail(&mut self, offset: u64, reason: &'static str) {
        let reason = if self.verdict.has_end_marker { AFTER_END } else { reason };
        self.verdict.breach.get_or_insert(Breach { offset, reason: reason.into() });
        self.agent_chain = None;
        self.cpu_streams = Vec::new();
    }

    /// Verifies the next frame, whose bytes in the log are `encoded`. The error is the reason for
    /// a breach, which the caller passes to `fail`.
    pub fn check(
        &mut self,
        frame: &Frame<'_>,
        encoded: &[u8],
        decoded: &DecodedFrame<'_>,
    ) -> Result<(), &'static str> {
        if self.verdict.has_end_marker {
            return Err(CHANGED);
        }
        let agent_chain = self.agent_chain.as_mut().ok_or(CHANGED)?;
        let tag = frame.tag.ok_or(CHANGED)?;
        agent_chain.sign(frame.signed_bytes(encoded));
        if frame.stream != AGENT_STREAM {
            self.check_cpu_frame(frame.stream, tag, decoded)
        } else if agent_chain.close_frame() == tag {
            self.check_agent_records(decoded)
        } else {
            Err(REARRANGED)
        }
    }

    /// Signs each event of the frame as the kernel did, and compares the tags.
    fn check_cpu_frame(
        &mut self,
        stream: u16,
        tag: u128,
        decoded: &DecodedFrame<'_>,
    ) -> Result<(), &'static str> {
        if self.has_final_attestation {
            return Err(CHANGED);
        }
        let stream = self.cpu_streams.get_mut(usize::from(stream)).ok_or(CHANGED)?;
        let DecodedFrame { records, marks, events } = decoded;
        let mut start = 0;
        for end in marks.event_starts.iter().copied().skip(1).chain([records.len()]) {
            stream.chain.sign(&records[start..end]);
            start = end;
        }
        if stream.chain.close_frame() != tag {
            return Err(CHANGED);
        }
        stream.complete_until =
            events.iter().map(|event| event.time).fold(stream.complete_until, Ord::max);
        stream.has_frame_since_attestation = true;
        Ok(())
    }

    /// Checks the attestation in a frame of the agent, and that each checkpoint comes with one.
    fn check_agent_records(&mut self, decoded: &DecodedFrame<'_>) -> Result<(), &'static str> {
        let mut attested_time = None;
        if let Some(attestation) = &decoded.marks.attestation {
            self.check_attestation(attestation)?;
            attested_time = Some(attestation.request.time);
        }
        for event in decoded.events {
            match event.kind {
                EventKind::Checkpoint { .. } if attested_time != Some(event.time) => {
                    return Err(WITHHELD);
                }
                EventKind::End { .. } => self.verdict.has_end_marker = self.have_all_streams_ended,
                _ => {}
            }
        }
        Ok(())
    }

    fn check_attestation(&mut self, attestation: &Attestation) -> Result<(), &'static str> {
        let request = attestation.request;
        // The final attestation excuses streams that do not respond, so no other may follow it.
        if std::mem::replace(&mut self.has_final_attestation, request.is_final) {
            return Err(WITHHELD);
        }
        let mut expected_response = 0;
        let mut have_all_responded = true;
        for (index, stream) in self.cpu_streams.iter_mut().enumerate() {
            // A stream that is in use may be unable to respond, but it then has had a frame.
            let was_active = std::mem::take(&mut stream.has_frame_since_attestation);
            if attestation.has_response_from(index) {
                expected_response ^= stream.chain.attest(request);
                stream.complete_until = stream.complete_until.max(request.time);
            } else if was_active || request.is_final {
                have_all_responded = false;
            } else {
                return Err(WITHHELD);
            }
        }
        if expected_response != attestation.combined_response {
            return Err(WITHHELD);
        }
        self.have_all_streams_ended = request.is_final && have_all_responded;
        let complete_until = self
            .cpu_streams
            .iter()
            .map(|stream| stream.complete_until)
            .fold(request.time, Ord::min);
        self.verdict.trusted_until = self.verdict.trusted_until.max(complete_until);
        Ok(())
    }

    /// Returns the payload of a resumption frame, from which the rest of the log can be verified
    /// without the frames so far.
    pub fn encrypted_state(&self, key: &SecretKey) -> Option<Vec<u8>> {
        key.public().encrypt(&postcard::to_stdvec(self).ok()?, Some(&self.resumption_psk))
    }

    /// Replaces this verifier by the one in a resumption frame's payload.
    pub fn resume(&mut self, payload: &[u8], key: Option<&SecretKey>) -> Result<(), &'static str> {
        // A resumption must not clear an earlier breach.
        if self.agent_chain.is_none() {
            return Err(CHANGED);
        }
        let key = key.ok_or(CHANGED)?;
        let state = key.decrypt(payload, Some(&self.resumption_psk)).ok_or(CHANGED)?;
        *self = postcard::from_bytes(&state).map_err(|_| CHANGED)?;
        self.verdict.resumes_at = Some(self.verdict.trusted_until);
        Ok(())
    }
}
