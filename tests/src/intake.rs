//! Runs the intake, the part of a server that takes agents' uploads, inside the test's process.
//! A test can then choose each piece of an upload, and the moment at which the server stops.
//!
//! An *original* is a sealed log exactly as an agent uploaded it, which a server keeps as evidence.

use std::fmt::Display;
use std::ops::Range;
use std::sync::{Arc, mpsc};

use backtrail_event::seal::SecretKey;
use backtrail_graph::Graph;
use backtrail_ingest::intake::{Intake, StreamKind, Upload, UploadOutcome};
use backtrail_ingest::{Observer, Policy, Progress, SealPolicy};

struct PanicOnError;

impl Observer for PanicOnError {
    fn report_progress(&self, _: &Progress) {}

    fn report_error(&self, error: &dyn Display) {
        panic!("{error}");
    }
}

/// Starts an intake that stores the original logs, and panics on any error that it reports.
pub fn start_intake(graph: &Graph) -> Arc<Intake> {
    Intake::start(graph.clone(), sealing_policy(true), Arc::new(PanicOnError)).unwrap()
}

/// Returns a policy that verifies seals with a new key.
pub fn sealing_policy(stores_originals: bool) -> Policy {
    let sealing = SealPolicy { key: SecretKey::generate(), stores_originals };
    Policy { sealing: Some(sealing), ..Policy::default() }
}

/// Identifies one log that a host's agent uploads.
pub struct UploadStream<'a> {
    pub host: &'a str,
    pub name: &'a str,
    pub kind: StreamKind,
}

impl UploadStream<'_> {
    /// Uploads a range of `log`. A range that reaches the log's end finishes the stream.
    pub fn upload_range(&self, intake: &Intake, log: &[u8], range: Range<usize>) -> UploadOutcome {
        let is_last = range.end == log.len();
        self.upload(intake, range.start, log[range].to_vec(), is_last)
    }

    /// Uploads one piece, and waits for the intake's reply.
    pub fn upload(
        &self,
        intake: &Intake,
        offset: usize,
        bytes: Vec<u8>,
        is_last: bool,
    ) -> UploadOutcome {
        let upload = Upload {
            host: self.host.to_owned(),
            sender: String::new(),
            name: self.name.to_owned(),
            kind: self.kind,
            offset: offset as u64,
            bytes,
            is_continuation: false,
            is_from_earlier_run: false,
            is_last,
        };
        let (sender, receiver) = mpsc::channel();
        intake.submit(upload, move |outcome| sender.send(outcome).unwrap());
        receiver.recv().unwrap()
    }
}
