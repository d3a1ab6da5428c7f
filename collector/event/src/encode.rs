//! The records that the agent writes itself. The BPF programs write losses and anomalies too,
//! and all other records.

use crate::seal::AttestationRequest;
use crate::wire::{
    ANOMALY_DISCARDS, ANOMALY_FOUND, ANOMALY_ON_ARM, ANOMALY_RELAPSES, ANOMALY_SHARED, Tag,
};
use crate::{Anomaly, BootNs, Key, LossCause, TamperWindow, Totals};

#[derive(Default)]
pub(crate) struct Encoder {
    bytes: Vec<u8>,
    previous_time: BootNs,
}

impl Encoder {
    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(self).bytes
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn loss(&mut self, from: BootNs, until: BootNs, cause: LossCause, count: u64) {
        self.record_head(Tag::Loss, from);
        self.int(until.0.saturating_sub(from.0));
        self.bytes.push(cause as u8);
        self.int(count);
    }

    pub fn user(&mut self, time: BootNs, uid: u32, name: &[u8]) {
        self.record_head(Tag::User, time);
        self.int(uid.into());
        self.length_prefixed(name);
    }

    pub fn blind_spot(&mut self, time: BootNs, text: &str) {
        self.record_head(Tag::BlindSpot, time);
        self.length_prefixed(text.as_bytes());
    }

    pub fn arguments(&mut self, time: BootNs, key: Key, bytes: &[u8], is_cut: bool) {
        self.record_head(Tag::Arguments, time);
        self.bytes.extend(key.0.to_le_bytes());
        self.length_prefixed(bytes);
        self.bytes.push(is_cut.into());
    }

    pub fn digest(&mut self, time: BootNs, key: Key, stamp: u64, sha256: &[u8; 32]) {
        self.record_head(Tag::Digest, time);
        self.bytes.extend([key.0.to_le_bytes(), stamp.to_le_bytes()].as_flattened());
        self.bytes.extend(sha256);
    }

    pub fn anomaly(&mut self, time: BootNs, process: Key, found: &Anomaly) {
        self.record_head(Tag::Producer, time);
        self.bytes.extend(process.0.to_le_bytes());
        self.record_head(Tag::Anomaly, time);
        let flags = [
            (found.discards_training, ANOMALY_DISCARDS),
            (found.causes_relapse, ANOMALY_RELAPSES),
            (found.is_arm, ANOMALY_ON_ARM),
            (found.is_shared, ANOMALY_SHARED),
        ];
        self.bytes.extend([
            flags.iter().filter(|it| it.0).fold(ANOMALY_FOUND, |all, it| all | it.1),
            found.unknown_distances,
        ]);
        self.int(found.count.into());
        self.int(found.call.into());
        self.bytes.extend(found.preceding_calls.map(u16::to_le_bytes).as_flattened());
    }

    pub fn checkpoint(&mut self, time: BootNs, wall_ns: u64, totals: &Totals) {
        self.record_head(Tag::Checkpoint, time);
        self.bytes.extend(wall_ns.to_le_bytes());
        self.int(totals.syscalls);
        self.int(totals.agent_cpu_ns);
        self.int(totals.suppressed.len() as u64);
        for (reason, &count) in &totals.suppressed {
            self.length_prefixed(reason.as_bytes());
            self.int(count);
        }
        for TamperWindow { events, waiting, waited_us, longest_us } in totals.tamper_windows {
            [events, waiting, waited_us, longest_us].into_iter().for_each(|value| self.int(value));
        }
    }

    pub fn attestation(&mut self, call: AttestationRequest, (lanes, sum): (Vec<u8>, u128)) {
        self.record_head(Tag::Attestation, call.time);
        self.bytes.push(call.is_final.into());
        self.length_prefixed(&lanes);
        self.bytes.extend(sum.to_le_bytes());
    }

    pub fn extension(&mut self, time: BootNs, extension: u64, fields: &[u8]) {
        self.record_head(Tag::Extension, time);
        self.int(extension);
        self.length_prefixed(fields);
    }

    pub fn end(&mut self, time: BootNs, frames: u64, live_threads: u64) {
        self.record_head(Tag::End, time);
        self.int(frames);
        self.int(live_threads);
    }

    fn record_head(&mut self, tag: Tag, time: BootNs) {
        let step = time.0.wrapping_sub(self.previous_time.0) as i64;
        self.previous_time = time;
        self.bytes.push(tag as u8);
        self.int((step << 1 ^ step >> 63) as u64);
    }

    fn length_prefixed(&mut self, bytes: &[u8]) {
        self.int(bytes.len() as u64);
        self.bytes.extend(bytes);
    }

    fn int(&mut self, value: u64) {
        let value = value.min(u64::MAX >> 3);
        let more = (u64::BITS - (value >> 5).leading_zeros()).div_ceil(8);
        self.bytes.extend(&(value << 3 | u64::from(more)).to_le_bytes()[..=more as usize]);
    }
}
