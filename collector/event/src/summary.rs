//! What a log held, and what is missing from it.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize};

use crate::{BootNs, Event, EventKind, GapCause, Header, Key, LogGap, LogGaps, LossCause, Totals};

/// Past this many, further damage is merged into the last.
const MAX_LISTED: usize = 100;

type Why = &'static str;

/// A summary that is read back keeps only where its damage was.
fn known<'de, D: Deserializer<'de>>(from: D) -> Result<Why, D::Error> {
    String::deserialize(from).map(|_| GapCause::Damaged.description())
}

/// Bytes that could not be read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DamagedRange {
    pub offset: u64,
    pub len: u64,
    #[serde(deserialize_with = "known")]
    pub reason: Why,
}

impl fmt::Display for DamagedRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.len {
            0 => write!(f, "{} at byte {}", self.reason, self.offset),
            len => write!(f, "{} at byte {} ({len} bytes skipped)", self.reason, self.offset),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    pub bytes: u64,
    pub frames: u64,
    /// Of their records, decompressed.
    pub record_bytes: u64,
    /// The kernel's records, those that only describe a key included.
    pub records: u64,
    pub lost: u64,
    /// Of `records`.
    pub anomalies: u64,
    /// As of the last checkpoint.
    pub totals: Totals,
    pub start: BootNs,
    /// The time of the latest record.
    pub end: BootNs,
    pub has_end_record: bool,
    pub damage: Vec<DamagedRange>,
    pub gaps: LogGaps,
    last_checkpoint: BootNs,
    is_in_damage: bool,
}

impl Summary {
    pub(crate) fn new(header: &Header, bytes: u64) -> Self {
        let start = BootNs(header.boot_ns);
        Self { bytes, start, end: start, last_checkpoint: start, ..Self::default() }
    }

    /// Undamaged, and with its end record.
    pub fn is_whole(&self) -> bool {
        self.has_end_record && self.damage.is_empty()
    }

    pub(crate) fn add_frame(&mut self, len: usize, events: &[Event]) {
        for event in events {
            self.end = self.end.max(event.time);
            match &event.kind {
                &EventKind::Loss { until, cause, count } => {
                    self.lost = self.lost.saturating_add(count);
                    let until = (cause != LossCause::Untracked).then_some(until);
                    self.add_gap(event.time, until, Some(count), GapCause::Loss(cause));
                }
                EventKind::Checkpoint { totals, .. } => {
                    self.close_damage(event.time);
                    self.totals = (**totals).clone();
                }
                &EventKind::End { frames, live_threads } => {
                    if frames != self.frames {
                        self.note_missing_frames();
                    }
                    self.close_damage(event.time);
                    self.has_end_record = true;
                    if live_threads > 0 {
                        self.add_gap(event.time, None, None, GapCause::RecordingStopped);
                    }
                }
                EventKind::User { .. }
                | EventKind::BlindSpot(_)
                | EventKind::Arguments { .. }
                | EventKind::Digest { .. } => {}
                EventKind::Unknown(_) if event.producer == Key(0) => {}
                EventKind::Anomaly(_) => {
                    (self.records, self.anomalies) = (self.records + 1, self.anomalies + 1)
                }
                _ => self.records += 1,
            }
        }
        self.frames += 1;
        self.bytes += len as u64;
    }

    pub(crate) fn skip(&mut self, len: usize, reason: &'static str) {
        let (offset, len, is_full) = (self.bytes, len as u64, self.damage.len() >= MAX_LISTED);
        self.bytes += len;
        self.is_in_damage = !self.has_end_record;
        match self.damage.last_mut() {
            Some(last) if last.offset + last.len == offset || is_full => last.len += len,
            _ if self.has_end_record => {
                self.damage.push(DamagedRange {
                    offset,
                    len,
                    reason: "data after the end of the log",
                });
            }
            _ => self.damage.push(DamagedRange { offset, len, reason }),
        }
    }

    /// Frames that were cut out whole leave no trace of where, and so none of when.
    pub(crate) fn note_missing_frames(&mut self) {
        if self.damage.is_empty() {
            self.damage.push(DamagedRange {
                offset: self.bytes,
                len: 0,
                reason: "frames are missing",
            });
            self.last_checkpoint = self.start;
            self.is_in_damage = true;
        }
    }

    pub(crate) fn close(&mut self) {
        if self.has_end_record {
            return;
        }
        self.add_gap(self.last_checkpoint, None, None, GapCause::Cut);
        if self.damage.last().is_none_or(|last| last.offset + last.len < self.bytes) {
            let reason = "the log stops without its end record";
            self.damage.push(DamagedRange { offset: self.bytes, len: 0, reason });
        }
    }

    fn close_damage(&mut self, checkpoint: BootNs) {
        if std::mem::take(&mut self.is_in_damage) {
            self.add_gap(self.last_checkpoint, Some(checkpoint), None, GapCause::Damaged);
        }
        self.last_checkpoint = checkpoint;
    }

    fn add_gap(&mut self, from: BootNs, until: Option<BootNs>, lost: Option<u64>, cause: GapCause) {
        self.gaps.add(LogGap { from, until, lost, cause });
    }
}
