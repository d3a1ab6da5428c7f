//! A recording that a server reads as it grows: with its sealed original, its host's clock and its metrics.

use std::time::Instant;

use backtrail_event::BootNs;
use backtrail_graph::{
    FinishOptions, Graph, InboxOp, Result, Source, SourceOrigin, SourceWriter, Time,
};

use super::HostInfo;
use super::original::PartBuilder;
use super::stream::Unflushed;
use crate::checkpoint::Checkpoint;
use crate::recording::{LogHeader, Recording, RunOptions, Unverifiable};
use crate::run::Delivery;
use crate::{Policy, Progress};

/// So that a part of an original has some megabytes at most, however few edges it makes.
const ORIGINAL_BYTES_PER_EDGE: usize = 16;

pub(super) struct LiveRecording {
    recording: Recording,
    original: Option<PartBuilder>,
    reported: Progress,
}

impl LiveRecording {
    pub fn open(
        graph: &Graph,
        policy: &Policy,
        source: &Source,
        writer: SourceWriter,
        header: LogHeader,
        checkpoint: Option<&Checkpoint>,
        unverifiable: Option<Unverifiable>,
    ) -> Result<Self> {
        let start = RunOptions { delivery: Delivery::Published, checkpoint, unverifiable };
        let recording = Recording::open(graph, policy, source, writer, header, start)?;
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

    pub fn feed(&mut self, bytes: &[u8]) {
        if let Some(original) = &mut self.original {
            original.feed(bytes);
        }
        self.recording.scanner.feed(bytes);
    }

    /// Returns false if there was more than could be read by `deadline`.
    pub fn read(&mut self, deadline: Instant) -> Result<bool> {
        self.recording.read(Some(deadline))
    }

    /// Shows readers what has been read. Returns how much that is since the last call.
    pub fn publish(&mut self, site: &HostInfo) -> Result<Progress> {
        let boot = self.recording.time(BootNs(0));
        let template = &mut self.recording.template;
        let mut skew_ns = Some(0);
        if template.id.origin == SourceOrigin::Agent {
            if site.boot == self.recording.header.fields.boot {
                site.describe_source(template, boot);
            }
            skew_ns = template.skew.map(|skew| skew.max_ns);
        }
        self.recording.publish()?;
        let behind_ns = i128::from(Time::now().0) - i128::from(self.recording.watermark().0);
        let lag_ns = skew_ns.map(|skew_ns| Time::clamped(behind_ns + i128::from(skew_ns)).0);
        Ok(Progress::since(&mut self.reported, self.recording.scanner.summary(), lag_ns))
    }

    /// Measures what has been published and not committed. The caller fills in its age.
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

    fn add_original(&mut self, mail: &mut Vec<InboxOp<'_>>) {
        let part = self.original.as_mut().and_then(|builder| builder.take(&self.recording));
        mail.extend(part.map(InboxOp::PutOriginal));
    }

    /// Stores all that has been read, together with `mail` and a checkpoint at `offset`.
    pub fn commit(&mut self, offset: u64, mut mail: Vec<InboxOp<'_>>) -> Result<()> {
        self.add_original(&mut mail);
        self.recording.commit(offset, mail)
    }

    /// Reads and stores the rest, once the log has no more.
    pub fn finish(mut self, mut mail: Vec<InboxOp<'_>>) -> Result<()> {
        self.feed(&[]);
        self.recording.read(None)?;
        self.add_original(&mut mail);
        let (source, _) = self.recording.close()?;
        self.recording.finish(source, FinishOptions { inbox_ops: mail, ..FinishOptions::default() })
    }
}
