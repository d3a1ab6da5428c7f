//! Fuzzes ingest with what a compromised host can send: arbitrary records, in frames whose
//! checksums are valid. Each input goes into a store as a new host, and some of its nodes are then
//! queried.
//!
//! An input is a list of frames, separated by [`FRAME_SEPARATOR`]. The first byte of each frame is
//! its CPU, and the other bytes are its records.

use std::cell::RefCell;
use std::fmt::Display;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use backtrail_event::{Header, LogWriter};
use backtrail_graph::NodeId;
use backtrail_graph::query::{self, SearchQuery, Target};
use backtrail_ingest::intake::{Intake, StreamKind, Upload, UploadOutcome};
use backtrail_ingest::{Observer, Policy, Progress, SealPolicy};

use crate::fixtures::{DEMO_LOG, SEAL_KEY, TempStore};
use crate::queries::{assert_not_corrupt, run_queries};

const FRAME_SEPARATOR: &[u8] = b"\xb7\x1f\xa3\x5e";
/// The store is replaced after this many inputs, so that it stays small.
const MAX_HOSTS: usize = 200;
const MAX_QUERIED_NODES: usize = 8;

/// A store with a running intake, which is shared by many inputs.
struct Server {
    intake: Arc<Intake>,
    store: TempStore,
    host_count: usize,
}

thread_local! {
    static SERVER: RefCell<Server> = RefCell::new(Server::new());
}

/// Turns any error that the intake reports into a crash, which the fuzzer notices.
struct PanicOnError;

impl Observer for PanicOnError {
    fn report_progress(&self, _: &Progress) {}

    fn report_error(&self, error: &dyn Display) {
        panic!("{error}");
    }
}

impl Server {
    fn new() -> Self {
        let store = TempStore::new();
        let sealing = SealPolicy { key: SEAL_KEY.with(Clone::clone), stores_originals: true };
        let intake = Intake::start(
            store.graph.clone(),
            Policy { sealing: Some(sealing), ..Policy::default() },
            Arc::new(PanicOnError),
        );
        Self { intake: intake.expect("the store is empty"), store, host_count: 0 }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.intake.stop();
    }
}

struct Log {
    bytes: Vec<u8>,
    header_len: usize,
}

/// Wraps the input's frames in a log that has the demo's header.
fn build_log(mut input: &[u8]) -> Log {
    let (header, header_len) = Header::read(&mut &*DEMO_LOG).expect("the demo is a log");
    let mut bytes = Vec::new();
    let mut sequences = [0; 256];
    let mut writer = LogWriter::new(&mut bytes, &header).expect("writing to memory cannot fail");
    while let Some((&cpu, frames)) = input.split_first() {
        let mut windows = frames.windows(FRAME_SEPARATOR.len());
        let len = windows.position(|window| window == FRAME_SEPARATOR).unwrap_or(frames.len());
        let sequence = &mut sequences[usize::from(cpu)];
        // The highest number is the stream of the agent's own records.
        let stream = if cpu == u8::MAX { u16::MAX } else { cpu.into() };
        writer.add_frame(stream, *sequence, &frames[..len]).expect("writing to memory cannot fail");
        *sequence += 1;
        input = frames.get(len + FRAME_SEPARATOR.len()..).unwrap_or_default();
    }
    writer.flush().expect("writing to memory cannot fail");
    drop(writer);
    Log { bytes, header_len }
}

/// Has `ingest` store a log under a new host's name, and queries a sample of that host's nodes,
/// which `seed` picks. Returns the number of nodes that a search found.
fn ingest_and_query(seed: usize, ingest: impl FnOnce(&Server, &str)) -> usize {
    SERVER.with_borrow_mut(|server| {
        if server.host_count == MAX_HOSTS {
            *server = Server::new();
        }
        server.host_count += 1;
        let host = format!("host{}", server.host_count);
        ingest(server, &host);
        let search = SearchQuery { host: Some(host), ..SearchQuery::new(Vec::new()) };
        let answer = assert_not_corrupt(query::search(&server.store.graph, &search));
        let nodes = answer.map(|answer| answer.nodes).unwrap_or_default();
        let step = nodes.len() / MAX_QUERIED_NODES + 1;
        for node in nodes.iter().skip(seed % step).step_by(step) {
            let id = NodeId::parse(&node.id).expect("an id in an answer can be parsed");
            run_queries(&server.store.graph, &Target::Id(id));
        }
        nodes.len()
    })
}

/// Imports the input as a file.
pub fn fuzz_import(bytes: &[u8]) -> usize {
    ingest_and_query(bytes.len(), |server, host| {
        let imported =
            backtrail_ingest::import(&server.store.graph, &build_log(bytes).bytes[..], Some(host));
        imported.expect("damage after the header is not an error");
    })
}

/// Uploads the input as an agent would, in two parts with a checkpoint between them.
pub fn fuzz_upload(bytes: &[u8]) -> usize {
    let Log { bytes: log, header_len } = build_log(bytes);
    let middle = header_len.midpoint(log.len());
    ingest_and_query(bytes.len(), |Server { intake, .. }, host| {
        for (range, is_last) in [(0..middle, false), (middle..log.len(), true)] {
            let upload = Upload {
                host: host.to_owned(),
                sender: "agent".to_owned(),
                name: "log".to_owned(),
                kind: StreamKind::Recording,
                offset: range.start as u64,
                bytes: log[range].to_vec(),
                is_continuation: false,
                is_from_earlier_run: false,
                is_last,
            };
            let (sender, receiver) = mpsc::channel();
            intake.submit(upload, move |outcome| drop(sender.send(outcome)));
            assert!(matches!(receiver.recv(), Ok(UploadOutcome::Received(_))));
            while intake.ingest_lag(host).backlog_bytes > 0 {
                std::thread::sleep(Duration::from_micros(200));
            }
            intake.flush_host(host);
        }
    })
}
