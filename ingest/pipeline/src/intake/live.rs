//! A recording that a server reads while it grows. On top of the decoder, it stores the sealed
//! original, tracks the host's clock skew, and counts the progress for the metrics.
//!
//! The *original* is the log byte for byte, kept as evidence. What is read becomes *slices*
//! (batches of edges and facts) in memory, which are *unflushed* until a commit stores them.

use std::time::{Duration, Instant};

use backtrail_event::BootNs;
use backtrail_graph::{
    FinishOptions, Graph, InboxOp, Result, Source, SourceOrigin, SourceWriter, Time,
};

use super::host_info::HostInfo;
use super::original::PartBuilder;
use crate::checkpoint::Checkpoint;
use crate::recording::{LogHeader, Recording, RunOptions, Unverifiable};
use crate::run::Delivery;
use crate::{Policy, Progress};

/// This many bytes of the original count as one edge towards the size at which a stream is flushed.
/// That limits a part of an original to a few megabytes, however few edges it yields.
const ORIGINAL_BYTES_PER_EDGE: usize = 16;

/// A measurement of a stream's slices that are only in memory.
#[derive(Clone, Copy, Default)]
pub(super) struct Unflushed {
    /// The memory that the slices and the pending part of the original take.
    pub bytes: usize,
    /// The number of edges and facts in the slices.
    pub batch_size: usize,
    /// How much of the host's time the slices cover. That can far exceed their age, because an
    /// agent's spool of several hours is read in seconds.
    pub covered: Duration,
    /// When the first of the slices was made, or `None` if nothing is unflushed.
    pub since: Option<Instant>,
}

pub(super) struct LiveRecording {
    recording: Recording,
    /// The pending part of the original, if the log is sealed and the policy stores originals.
    original: Option<PartBuilder>,
    /// The counters as `publish` last reported them.
    reported: Progress,
}

impl LiveRecording {
    /// Begins a run of `source`, or resumes it from `checkpoint`.
    pub fn open(
        graph: &Graph,
        policy: &Policy,
        source: &Source,
        writer: SourceWriter,
        header: LogHeader,
        checkpoint: Option<&Checkpoint>,
        unverifiable: Option<Unverifiable>,
    ) -> Result<Self> {
        let options = RunOptions { delivery: Delivery::Published, checkpoint, unverifiable };
        let recording = Recording::open(graph, policy, source, writer, header, options)?;
        let is_sealed =
            source.id.origin == SourceOrigin::Agent && recording.template.seal.is_some();
        let sealing =
            policy.sealing.as_ref().filter(|sealing| is_sealed && sealing.stores_originals);
        Ok(Self {
            original: sealing.map(|sealing| PartBuilder::new(&recording, sealing.key.clone())),
            reported: Progress::from_summary(recording.scanner.summary()),
            recording,
        })
    }

    /// Appends bytes of the log. An empty slice marks its end.
    pub fn feed(&mut self, bytes: &[u8]) {
        if let Some(original) = &mut self.original {
            original.feed(bytes);
        }
        self.recording.scanner.feed(bytes);
    }

    /// Decodes what has been fed. Returns false if it stopped early because `deadline` had passed.
    pub fn read(&mut self, deadline: Instant) -> Result<bool> {
        self.recording.read(Some(deadline))
    }

    /// Makes what has been read visible to queries. Returns the progress since the last call.
    pub fn publish(&mut self, host_info: &HostInfo) -> Result<Progress> {
        let booted_at = self.recording.time(BootNs(0));
        let template = &mut self.recording.template;
        // The local collector shares the server's clock.
        let mut skew_ns = Some(0);
        if template.id.origin == SourceOrigin::Agent {
            if host_info.boot_id == self.recording.header.fields.boot {
                host_info.describe_source(template, booted_at);
            }
            skew_ns = template.skew.map(|skew| skew.max_ns);
        }
        self.recording.publish()?;
        let behind_ns = i128::from(Time::now().0) - i128::from(self.recording.watermark().0);
        let lag_ns = skew_ns.map(|skew_ns| Time::clamped(behind_ns + i128::from(skew_ns)).0);
        Ok(Progress::since(&mut self.reported, self.recording.scanner.summary(), lag_ns))
    }

    /// Measures the data that is not yet flushed. The caller fills in its age.
    pub fn unflushed(&self) -> Unflushed {
        let slices = self.recording.run.writer.uncommitted();
        let original = self.original.as_ref().map_or(0, PartBuilder::len);
        Unflushed {
            bytes: slices.memory_bytes + original,
            batch_size: slices.batch_size.max(original / ORIGINAL_BYTES_PER_EDGE),
            covered: self.recording.uncommitted_time(),
            since: None,
        }
    }

    /// Adds the operation that stores the frames read since the last commit as a part of the original.
    fn add_original(&mut self, inbox_ops: &mut Vec<InboxOp<'_>>) {
        if let Some(builder) = &mut self.original
            && let Some(part) = builder.take(&self.recording)
        {
            inbox_ops.push(InboxOp::PutOriginal(part));
        }
    }

    /// Stores all that has been read, together with `inbox_ops` and a checkpoint at `offset`.
    pub fn commit(&mut self, offset: u64, mut inbox_ops: Vec<InboxOp<'_>>) -> Result<()> {
        self.add_original(&mut inbox_ops);
        self.recording.commit(offset, inbox_ops)
    }

    /// Reads and stores the remainder of a log that has ended, together with `inbox_ops`.
    pub fn finish(mut self, mut inbox_ops: Vec<InboxOp<'_>>) -> Result<()> {
        self.feed(&[]);
        self.recording.read(None)?;
        self.add_original(&mut inbox_ops);
        let (source, _) = self.recording.close()?;
        self.recording.finish(source, FinishOptions { inbox_ops, ..FinishOptions::default() })
    }
}
