//! What a host that is taken over can send: any records, in frames with good checksums. Each goes into a store, and is
//! asked about there.
//!
//! The input is frames' records, with `PARTING` between them. The first byte of each is its lane.

use std::cell::RefCell;
use std::fmt::Display;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use backtrail_event::{Header, LogWriter};
use backtrail_graph::query::{self, SearchQuery, Target};
use backtrail_graph::{Graph, NodeId};
use backtrail_ingest::intake::{Intake, StreamKind, Upload, UploadOutcome};
use backtrail_ingest::{Observer, Policy, Progress, SealPolicy};
use tempfile::TempDir;

use crate::{DEMO, KEY, new_store, requests};

const PARTING: &[u8] = b"\xb7\x1f\xa3\x5e";
const HOSTS_IN_STORE: usize = 200;
const NODES_ASKED: usize = 8;

struct Site {
    intake: Arc<Intake>,
    graph: Graph,
    hosts: usize,
    _folder: TempDir,
}

struct Strict;

thread_local! {
    static SITE: RefCell<Site> = RefCell::new(Site::new());
}

impl Observer for Strict {
    fn report_progress(&self, _: &Progress) {}

    fn report_error(&self, what: &dyn Display) {
        panic!("{what}");
    }
}

impl Site {
    fn new() -> Self {
        let (graph, _folder) = new_store();
        let sealing = SealPolicy { key: KEY.with(Clone::clone), stores_originals: true };
        let intake = Intake::start(
            graph.clone(),
            Policy { sealing: Some(sealing), ..Policy::default() },
            Arc::new(Strict),
        );
        Self { intake: intake.expect("the store is empty"), graph, hosts: 0, _folder }
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.intake.stop();
    }
}

/// Also returns the length of its header.
fn log_of(mut bytes: &[u8]) -> (Vec<u8>, usize) {
    let (header, len) = Header::read(&mut &*DEMO).expect("the demo is a log");
    let (mut output, mut sequences) = (Vec::new(), [0; 256]);
    let mut log = LogWriter::new(&mut output, &header).expect("it is in memory");
    while let Some((&lane, rest)) = bytes.split_first() {
        let end = rest.windows(PARTING.len()).position(|it| it == PARTING).unwrap_or(rest.len());
        let sequence = &mut sequences[usize::from(lane)];
        let lane = if lane == u8::MAX { u16::MAX } else { lane.into() };
        log.add_frame(lane, *sequence, &rest[..end]).expect("it is in memory");
        *sequence += 1;
        bytes = rest.get(end + PARTING.len()..).unwrap_or_default();
    }
    log.flush().expect("it is in memory");
    drop(log);
    (output, len)
}

/// Has `send` store a new host, and asks about some of its nodes.
fn with_host(seed: usize, send: impl FnOnce(&Site, &str)) -> usize {
    SITE.with_borrow_mut(|site| {
        if site.hosts == HOSTS_IN_STORE {
            *site = Site::new();
        }
        site.hosts += 1;
        let host = format!("host{}", site.hosts);
        send(site, &host);
        let search = SearchQuery { host: Some(host), ..SearchQuery::new(Vec::new()) };
        let nodes = requests::answered(query::search(&site.graph, &search)).map(|it| it.nodes);
        let nodes = nodes.unwrap_or_default();
        let step = nodes.len() / NODES_ASKED + 1;
        for node in nodes.iter().skip(seed % step).step_by(step) {
            let id = NodeId::parse(&node.id).expect("an id can be given back");
            requests::ask_about(&site.graph, &Target::Id(id));
        }
        nodes.len()
    })
}

pub fn import(bytes: &[u8]) -> usize {
    with_host(bytes.len(), |site, host| {
        let imported = backtrail_ingest::import(&site.graph, &log_of(bytes).0[..], Some(host));
        imported.expect("damage after the header is no error");
    })
}

/// In two pieces, with a bookmark between them.
pub fn upload(bytes: &[u8]) -> usize {
    let (log, header_len) = log_of(bytes);
    let middle = header_len.midpoint(log.len());
    with_host(bytes.len(), |Site { intake, .. }, host| {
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
            let (reply, verdict) = mpsc::channel();
            intake.submit(upload, move |it| drop(reply.send(it)));
            assert!(matches!(verdict.recv(), Ok(UploadOutcome::Received(_))));
            while intake.ingest_lag(host).backlog_bytes > 0 {
                std::thread::sleep(Duration::from_micros(200));
            }
            intake.flush_host(host);
        }
    })
}
