//! Tests forward compatibility: this release's server must accept the unknown records, fields and
//! parameters that a later agent may send.
//!
//! A sealed log is authenticated by a *chain* of keys for each CPU, and an *attestation* proves
//! that none of a CPU's latest frames has been withheld. An agent's secret is `bt_` and 64 hex
//! digits.

use backtrail_event::seal::{AttestationRequest, PublicKey, Seal};
use backtrail_event::wire::{STARTS_EVENT, Tag};
use backtrail_event::{BootNs, Header, LogWriter, Totals};
use backtrail_tests::{Fixture, Server, wait_until};
use serde_json::json;

/// A sealed log in which one process copies `/in` to `/out`, with unknown records in between.
fn later_log(key: &PublicKey) -> Vec<u8> {
    let mut cpu_chains = Vec::new();
    let (seal, sealer) = Seal::begin(key, 1, |_, chain| cpu_chains.push(chain.clone())).unwrap();
    let header = Header {
        host: "later".into(),
        boot: "boot".into(),
        session: "session".into(),
        wall_ns: 1_790_000_000_000_000_000,
        seal: Some(seal),
        ..Header::default()
    };
    let header = header.with_digest().unwrap();
    let mut writer = LogWriter::sealed(Vec::new(), &header, Some(sealer)).unwrap();

    // The records are encoded by hand, as in `docs/log-format.md`. The low four bits of a key are
    // its kind, and a small integer is stored shifted left by three bits.
    let [process, input, output] = [0x17_u64, 0x21, 0x31].map(u64::to_le_bytes);
    let records: [(Tag, &[&[u8]]); 7] = [
        (Tag::Producer, &[&process]),
        (Tag::File, &[&input, &[1 << 3], b"in\0\0\0"]),
        (Tag::File, &[&output, &[2 << 3], b"out\0\0\0"]),
        (Tag::Read, &[&input]),
        // This record type and the next one's kind of change are unknown to this release.
        (Tag::Extension, &[&[9 << 3, 2 << 3, 0xab, 0xcd]]),
        (Tag::Change, &[&output, &[99, 0]]),
        (Tag::Write, &[&output]),
    ];
    let chain = &mut cpu_chains[0];
    let mut frame = Vec::new();
    for (tag, fields) in records {
        // Each record is an event of its own, one nanosecond (2, in zigzag coding) after the last.
        let event = [&[tag as u8 | STARTS_EVENT, 2 << 3][..], &fields.concat()].concat();
        chain.sign(&event);
        frame.extend(event);
    }
    frame.extend(chain.close_frame().to_le_bytes());
    writer.add_frame(0, 0, &frame).unwrap();
    writer.add_extension(BootNs(50), 1000, &[0xef]).unwrap();
    let request = AttestationRequest { time: BootNs(100), is_final: true };
    writer.add_attestation_response(0, request, chain.attest(request));
    writer.add_attestation(request);
    writer.add_checkpoint(request.time, 0, &Totals::default()).unwrap();
    writer.finish(request.time, 0).unwrap()
}

#[test]
fn unknown_records_and_fields_cost_no_flow_and_no_seal() {
    let fixture = Fixture::default();
    let server = Server::start(&fixture);
    let secret = format!("bt_{}", "7".repeat(64));
    let enrolment = json!({"host": "later", "secret": secret, "novel": [1]});
    let key = server.request_ok("POST", "agents", &enrolment)["seal_to"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    let hello = json!({
        "version": "9.0.0", "boot": "boot", "instance": "i", "run": "1", "earlier_runs": [],
        "addresses": [], "novel": {"field": true},
    });
    assert_eq!(server.request(&secret, "POST", "/api/v1/agent/hello", Some(&hello)).status, 200);
    fixture.write("log", later_log(&key));
    let route = "/api/v1/agent/upload?run=1&log=one&last=true&novel=1";
    assert_eq!(server.fetch_as(&secret, route, &["--data-binary", "@log"]).status, 200);

    wait_until("the log is read", || !fixture.search("file:/out").is_empty());
    let answer = fixture.json(&["back", "file:/out"]);
    assert!(answer["nodes"].to_string().contains("\"/in\""), "{answer}");
    assert_eq!(answer["seals"][0]["state"], "verified");
    assert_eq!(answer["blind_spots"].to_string().matches("unknown_records").count(), 1, "{answer}");
    assert!(!answer["gaps"].to_string().contains("damaged"), "{answer}");

    fixture.run(&["verify", "log", "--key", "store/seal.key"]);
    let dump = fixture.run(&["dump", "log"]);
    let unknown: Vec<_> = dump.lines().filter(|line| line.contains(" unknown ")).collect();
    assert_eq!(unknown.len(), 3, "{dump}");
    assert!(unknown[0].contains("\"abcd\"") && unknown[2].contains("type=1000"), "{dump}");
}
