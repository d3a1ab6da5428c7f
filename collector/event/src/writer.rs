//! Writes a log. It only appends, so whatever a crash leaves is a valid log that is cut short.

use std::io::{self, Write};

use crate::encode::Encoder;
use crate::frame::{AGENT_STREAM, COMPRESSED, Frame};
use crate::seal::{AttestationRequest, Sealer, TAG_BYTES};
use crate::{Anomaly, BootNs, Header, Key, LossCause, Totals};

const COMPRESSION_LEVEL: i32 = 1;
/// A shorter frame, such as that of one exec, takes as long to compress as to write, and hardly shrinks.
const MIN_COMPRESSED_LEN: usize = 512;
const MAX_UNWRITTEN_LEN: usize = 1 << 20;
/// Leaves room in a frame for the longest arguments, or for all the users.
const MAX_AGENT_RECORDS_LEN: usize = 1 << 15;

pub struct LogWriter<W> {
    output: W,
    unwritten: Vec<u8>,
    seed: u32,
    compressor: zstd::bulk::Compressor<'static>,
    agent_records: Encoder,
    agent_sequence: u64,
    frames: u64,
    has_checkpoint: bool,
    sealer: Option<Sealer>,
}

impl<W: Write> LogWriter<W> {
    pub fn new(output: W, header: &Header) -> io::Result<Self> {
        Self::sealed(output, header, None)
    }

    /// With a sealer, the header must have its digest.
    pub fn sealed(mut output: W, header: &Header, mut sealer: Option<Sealer>) -> io::Result<Self> {
        output.write_all(&header.to_bytes()?)?;
        if let Some(sealer) = &mut sealer {
            sealer.chain.sign(&header.digest);
        }
        Ok(Self {
            output,
            unwritten: Vec::new(),
            seed: header.checksum_seed(),
            compressor: zstd::bulk::Compressor::new(COMPRESSION_LEVEL)?,
            agent_records: Encoder::default(),
            agent_sequence: 0,
            frames: 0,
            has_checkpoint: false,
            sealer,
        })
    }

    /// Adds a frame of records that are already encoded. In a sealed log, their tag follows them.
    pub fn add_frame(&mut self, lane: u16, sequence: u64, bytes: &[u8]) -> io::Result<()> {
        if self.sealer.as_mut().is_some_and(|sealer| !sealer.admit(lane)) {
            return Ok(());
        }
        let (records, tag) = match bytes.split_last_chunk().filter(|_| self.sealer.is_some()) {
            Some((records, &tag)) => (records, Some(u128::from_le_bytes(tag))),
            None => (bytes, None),
        };
        let compressed = match records.len() {
            ..MIN_COMPRESSED_LEN => None,
            len => Some(self.compressor.compress(records)?).filter(|bytes| bytes.len() < len),
        };
        let (flags, payload) = match &compressed {
            Some(bytes) => (COMPRESSED, bytes.as_slice()),
            None => (0, records),
        };
        let own = self.sealer.as_mut().map(|sealer| &mut *sealer.chain);
        Frame { stream: lane, flags, sequence, payload, tag }.append_to(
            &mut self.unwritten,
            self.seed,
            own,
        );
        self.frames += 1;
        if self.unwritten.len() > MAX_UNWRITTEN_LEN { self.flush() } else { Ok(()) }
    }

    /// Takes what a lane says to a roll call. After a final one, that lane's frames are left out.
    pub fn add_attestation_response(&mut self, lane: u16, call: AttestationRequest, answer: u128) {
        if let Some(sealer) = &mut self.sealer {
            sealer.answer(lane, call, answer);
        }
    }

    /// Must come right before the checkpoint of the same time.
    pub fn add_attestation(&mut self, call: AttestationRequest) {
        if let Some(sealer) = &self.sealer {
            self.agent_records.attestation(call, sealer.roll(call));
        }
    }

    /// Goes out with the next checkpoint.
    pub fn add_loss(&mut self, from: BootNs, until: BootNs, cause: LossCause, count: u64) {
        self.agent_records.loss(from, until, cause, count);
    }

    /// Goes out with the next checkpoint.
    pub fn add_user(&mut self, time: BootNs, uid: u32, name: &[u8]) {
        self.agent_records.user(time, uid, name);
    }

    /// Each argument ends with a zero byte, and there are at most 32 KiB of them.
    pub fn add_arguments(
        &mut self,
        time: BootNs,
        key: Key,
        bytes: &[u8],
        is_cut: bool,
    ) -> io::Result<()> {
        self.agent_records.arguments(time, key, bytes, is_cut);
        self.add_agent_frame_if_full()
    }

    pub fn add_digest(
        &mut self,
        time: BootNs,
        key: Key,
        stamp: u64,
        sha256: &[u8; 32],
    ) -> io::Result<()> {
        self.agent_records.digest(time, key, stamp, sha256);
        self.add_agent_frame_if_full()
    }

    pub fn add_blind_spot(&mut self, time: BootNs, text: &str) -> io::Result<()> {
        self.agent_records.blind_spot(time, text);
        self.add_agent_frame_if_full()
    }

    pub fn add_anomaly(&mut self, time: BootNs, process: Key, found: &Anomaly) -> io::Result<()> {
        self.agent_records.anomaly(time, process, found);
        self.add_agent_frame_if_full()
    }

    /// Adds an extension record of an even type, which has no producer, with at most 32 KiB of fields.
    pub fn add_extension(&mut self, time: BootNs, extension: u64, fields: &[u8]) -> io::Result<()> {
        self.agent_records.extension(time, extension, fields);
        self.add_agent_frame_if_full()
    }

    /// States that every record which the kernel wrote or held before `time` has been added.
    pub fn add_checkpoint(
        &mut self,
        time: BootNs,
        wall_ns: u64,
        totals: &Totals,
    ) -> io::Result<()> {
        self.agent_records.checkpoint(time, wall_ns, totals);
        self.has_checkpoint = true;
        self.add_agent_frame()
    }

    /// The output is itself flushed after each checkpoint, which is when a reader has most use for it.
    pub fn flush(&mut self) -> io::Result<()> {
        let written = self.output.write_all(&self.unwritten);
        self.unwritten.clear();
        if std::mem::take(&mut self.has_checkpoint) {
            written.and(self.output.flush())
        } else {
            written
        }
    }

    pub fn finish(mut self, time: BootNs, live_threads: u64) -> io::Result<W> {
        self.agent_records.end(time, self.frames, live_threads);
        self.add_agent_frame()?;
        self.flush()?;
        Ok(self.output)
    }

    fn add_agent_frame_if_full(&mut self) -> io::Result<()> {
        if self.agent_records.len() > MAX_AGENT_RECORDS_LEN {
            self.add_agent_frame()
        } else {
            Ok(())
        }
    }

    fn add_agent_frame(&mut self) -> io::Result<()> {
        let mut records = self.agent_records.take();
        if self.sealer.is_some() {
            records.extend([0; TAG_BYTES]);
        }
        self.agent_sequence += 1;
        self.add_frame(AGENT_STREAM, self.agent_sequence - 1, &records)
    }
}
