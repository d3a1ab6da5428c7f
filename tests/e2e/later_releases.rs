//! This release against what a later agent may send.

use std::fs;

use backtrail_event::seal::{AttestationRequest, PublicKey, Seal};
use backtrail_event::wire::{STARTS_EVENT, Tag};
use backtrail_event::{BootNs, Header, LogWriter, Totals};
use backtrail_tests::{Scene, Server, wait_until};
use serde_json::json;

/// A sealed log in which one process copies `/in` to `/out`, with unknown records in between.
fn later_log(key: &PublicKey) -> Vec<u8> {
    let mut lanes = Vec::new();
    let (seal, sealer) = Seal::begin(key, 1, |_, chain| lanes.push(chain.clone())).unwrap();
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

    let [process, input, output] = [0x17_u64, 0x21, 0x31].map(u64::to_le_bytes);
    let records: [(Tag, &[&[u8]]); 7] = [
        (Tag::Producer, &[&process]),
        (Tag::File, &[&input, &[1 << 3], b"in\0\0\0"]),
        (Tag::File, &[&output, &[2 << 3], b"out\0\0\0"]),
        (Tag::Read, &[&input]),
        (Tag::Extension, &[&[9 << 3, 2 << 3, 0xab, 0xcd]]),
        (Tag::Change, &[&output, &[99, 0]]),
        (Tag::Write, &[&output]),
    ];
    let lane = &mut lanes[0];
    let mut frame = Vec::new();
    for (tag, fields) in records {
        let event = [&[tag as u8 | STARTS_EVENT, 2 << 3][..], &fields.concat()].concat();
        lane.sign(&event);
        frame.extend(event);
    }
    frame.extend(lane.close_frame().to_le_bytes());
    writer.add_frame(0, 0, &frame).unwrap();
    writer.add_extension(BootNs(50), 1000, &[0xef]).unwrap();
    let call = AttestationRequest { time: BootNs(100), is_final: true };
    writer.add_attestation_response(0, call, lane.attest(call));
    writer.add_attestation(call);
    writer.add_checkpoint(call.time, 0, &Totals::default()).unwrap();
    writer.finish(call.time, 0).unwrap()
}

#[test]
fn unknown_records_and_fields_cost_no_flow_and_no_seal() {
    let scene = Scene::default();
    let server = Server::start(&scene);
    let secret = format!("bt_{}", "7".repeat(64));
    let enrolment = json!({"host": "later", "secret": secret, "novel": [1]});
    let key =
        server.send("POST", "agents", &enrolment)["seal_to"].as_str().unwrap().parse().unwrap();
    let hello = json!({
        "version": "9.0.0", "boot": "boot", "instance": "i", "run": "1", "earlier_runs": [],
        "addresses": [], "novel": {"field": true},
    });
    assert_eq!(server.call(&secret, "POST", "/api/v1/agent/hello", Some(&hello)).0, 200);
    fs::write(scene.path("log"), later_log(&key)).unwrap();
    let route = "/api/v1/agent/upload?run=1&log=one&last=true&novel=1";
    assert!(server.fetch_as(&secret, route, &["--data-binary", "@log"]).0.starts_with("200"));

    wait_until("the log is read", || !scene.search("file:/out").is_empty());
    let answer = scene.json(&["back", "file:/out"]);
    assert!(answer["nodes"].to_string().contains("\"/in\""), "{answer}");
    assert_eq!(answer["seals"][0]["state"], "verified");
    assert_eq!(answer["blind_spots"].to_string().matches("unknown_records").count(), 1, "{answer}");
    assert!(!answer["gaps"].to_string().contains("damaged"), "{answer}");

    scene.run(&["verify", "log", "--key", "store/seal.key"]);
    let dump = scene.run(&["dump", "log"]);
    let unknown = Vec::from_iter(dump.lines().filter(|line| line.contains(" unknown ")));
    assert_eq!(unknown.len(), 3, "{dump}");
    assert!(unknown[0].contains("\"abcd\"") && unknown[2].contains("type=1000"), "{dump}");
}
