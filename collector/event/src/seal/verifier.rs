//! Runs the chains again over a log's frames, as they come.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::chain::derive;
use super::{Chain, SecretKey};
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

/// Where a seal first fails.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Breach {
    pub offset: u64,
    pub reason: Cow<'static, str>,
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (found at byte {})", self.reason, self.offset)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    pub breach: Option<Breach>,
    /// Every lane has sworn that it has no more.
    pub has_end_marker: bool,
    /// All that the kernel had written by then is there, unchanged.
    pub trusted_until: BootNs,
    /// A holder of the secret key has left out part of the log, last before this time.
    pub resumes_at: Option<BootNs>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Lane {
    chain: Chain,
    /// Only the kernel can move this on.
    whole_until: BootNs,
    /// It has had a frame since the last roll call.
    has_spoken: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Verifier {
    pub verdict: Verdict,
    /// The agent's chain. `None` after a breach.
    own: Option<Chain>,
    lanes: Vec<Lane>,
    /// The last roll call has been made, and every lane has answered it.
    has_last_call: bool,
    is_closed: bool,
    /// Proves that a resumption is by someone who could open the header.
    shared: [u8; 32],
}

impl Verifier {
    pub fn new(header: &Header, key: &SecretKey) -> Self {
        let start = BootNs(header.boot_ns);
        let mut verifier = Self::default();
        verifier.verdict.trusted_until = start;
        let Some((seal, root)) =
            header.seal.as_ref().and_then(|seal| Some((seal, seal.open(key)?)))
        else {
            verifier.fail(0, if header.seal.is_some() { OTHER_KEY } else { UNSEALED });
            return verifier;
        };
        let lane = |lane| Lane {
            chain: Chain::for_stream(root, lane),
            whole_until: start,
            has_spoken: false,
        };
        verifier.lanes = (0..seal.cpu_streams).map(lane).collect();
        verifier.own.insert(Chain::for_stream(root, AGENT_STREAM)).sign(&header.digest);
        let halves = [0, 1].map(|half| derive(root, SealLabel::Resumption, half).to_le_bytes());
        verifier.shared.copy_from_slice(halves.as_flattened());
        verifier
    }

    pub fn fail(&mut self, offset: u64, why: &'static str) {
        let why = if self.verdict.has_end_marker { AFTER_END } else { why };
        self.verdict.breach.get_or_insert(Breach { offset, reason: why.into() });
        (self.own, self.lanes) = (None, Vec::new());
    }

    /// `stored` is the frame's bytes, and the others are what it holds.
    pub fn check(
        &mut self,
        frame: &Frame<'_>,
        stored: &[u8],
        records: &[u8],
        (marks, events): (&SealMarks, &[Event]),
    ) -> Result<(), &'static str> {
        let (Some(own), Some(tag), false) = (&mut self.own, frame.tag, self.verdict.has_end_marker)
        else {
            return Err(CHANGED);
        };
        if frame.stream == AGENT_STREAM {
            own.sign(Frame::covered(stored, false));
            return if own.close_frame() == tag {
                self.take_own(marks, events)
            } else {
                Err(REARRANGED)
            };
        }
        own.sign(Frame::covered(stored, true));
        let lane = self
            .lanes
            .get_mut(usize::from(frame.stream))
            .filter(|_| !self.has_last_call)
            .ok_or(CHANGED)?;
        let mut start = 0;
        for end in marks.event_starts.iter().copied().skip(1).chain([records.len()]) {
            lane.chain.sign(&records[start..end]);
            start = end;
        }
        if lane.chain.close_frame() != tag {
            return Err(CHANGED);
        }
        lane.whole_until = events.iter().map(|event| event.time).fold(lane.whole_until, Ord::max);
        lane.has_spoken = true;
        Ok(())
    }

    fn take_own(&mut self, marks: &SealMarks, events: &[Event]) -> Result<(), &'static str> {
        if let Some((call, present, sum)) = &marks.attestation {
            // The last excuses absent lanes, so there is only one.
            if std::mem::replace(&mut self.has_last_call, call.is_final) {
                return Err(WITHHELD);
            }
            let (mut expected, mut is_complete) = (0, true);
            for (index, lane) in self.lanes.iter_mut().enumerate() {
                let has_spoken = std::mem::take(&mut lane.has_spoken);
                if present.get(index / 8).is_some_and(|bits| bits >> (index % 8) & 1 == 1) {
                    expected ^= lane.chain.attest(*call);
                    lane.whole_until = lane.whole_until.max(call.time);
                } else if has_spoken || call.is_final {
                    is_complete = false;
                } else {
                    return Err(WITHHELD);
                }
            }
            if expected != *sum {
                return Err(WITHHELD);
            }
            self.is_closed = call.is_final && is_complete;
            let whole_until =
                self.lanes.iter().map(|lane| lane.whole_until).fold(call.time, Ord::min);
            self.verdict.trusted_until = self.verdict.trusted_until.max(whole_until);
        }
        for event in events {
            match event.kind {
                EventKind::Checkpoint { .. }
                    if marks
                        .attestation
                        .as_ref()
                        .is_none_or(|(call, ..)| call.time != event.time) =>
                {
                    return Err(WITHHELD);
                }
                EventKind::End { .. } => self.verdict.has_end_marker = self.is_closed,
                _ => {}
            }
        }
        Ok(())
    }

    /// What lets a log be verified from here on, without its frames so far.
    pub fn resumption(&self, key: &SecretKey) -> Option<Vec<u8>> {
        key.public().encrypt(&postcard::to_stdvec(self).ok()?, Some(&self.shared))
    }

    pub fn resume(&mut self, bytes: &[u8], key: Option<&SecretKey>) -> Result<(), &'static str> {
        let plain = key
            .filter(|_| self.own.is_some())
            .and_then(|key| key.decrypt(bytes, Some(&self.shared)));
        *self = plain.and_then(|plain| postcard::from_bytes(&plain).ok()).ok_or(CHANGED)?;
        self.verdict.resumes_at = Some(self.verdict.trusted_until);
        Ok(())
    }
}
