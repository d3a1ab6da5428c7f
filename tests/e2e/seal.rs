//! Sealed logs of the live kernel, and what can be done to them.

use std::collections::HashSet;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::process::Stdio;

use backtrail_event::seal::{SecretKey, mac};
use backtrail_event::wire::SealLabel;
use backtrail_event::{Header, LogReader};
use backtrail_tests::{Cgroup, Network, Scene, Server, wait_until};
use libbpf_rs::{MapCore, MapFlags, MapHandle};
use serde_json::Value;

const HEAD: usize = 24;
const AGENT: u16 = u16::MAX;
const BUSY: &str = "for cpu in 0 1; do taskset -c $cpu sh -c 'for n in $(seq 40); do cp a copy$0$n; sleep 0.01; done; dd if=/bin/sh of=out$0 bs=1 count=9000 status=none; /bin/echo $(seq 5000) >/dev/null' $cpu & done; wait";

/// A header, and frames.
#[derive(Clone)]
struct Log(Vec<Vec<u8>>);

fn lane(frame: &[u8]) -> u16 {
    u16::from_le_bytes([frame[12], frame[13]])
}

impl Log {
    fn parse(mut bytes: &[u8]) -> Self {
        let mut len = Header::read(&mut &*bytes).unwrap().1;
        let mut parts = Vec::new();
        while let Some(part) = bytes.split_off(..len) {
            parts.push(part.to_vec());
            len = HEAD
                + bytes
                    .get(8..12)
                    .map_or(0, |len| u32::from_le_bytes(len.try_into().unwrap()) as usize);
        }
        Self(parts)
    }

    /// With every length, sequence number and checksum as a reader expects it.
    fn mended(mut self) -> Vec<u8> {
        let (header, checksum) = self.0[0].split_last_chunk_mut().unwrap();
        *checksum = crc32c::crc32c(header).to_le_bytes();
        let seed = Header::read(&mut &*self.0[0])
            .map_or(0, |(header, _)| crc32c::crc32c(header.session.as_bytes()));
        let mut counts = std::collections::HashMap::<u16, u64>::new();
        for frame in self.0[1..].iter_mut().filter(|frame| frame.len() >= HEAD) {
            let (len, count) =
                ((frame.len() - HEAD) as u32, counts.entry(lane(frame)).or_default());
            frame[8..12].copy_from_slice(&len.to_le_bytes());
            frame[16..24].copy_from_slice(&count.to_le_bytes());
            let checksum = crc32c::crc32c_append(seed, &frame[8..]);
            frame[4..8].copy_from_slice(&checksum.to_le_bytes());
            *count += 1;
        }
        self.0.concat()
    }

    /// Changes a frame's records, and leaves its tag.
    fn rewrite(&mut self, index: usize, change: impl FnOnce(&mut Vec<u8>)) {
        let frame = &mut self.0[index];
        let (tag, stored) = (frame.split_off(frame.len() - 16), frame.split_off(HEAD));
        let is_compressed = frame[14] & 1 == 1;
        let mut records =
            if is_compressed { zstd::decode_all(&stored[..]).unwrap() } else { stored };
        change(&mut records);
        frame.extend(if is_compressed {
            zstd::bulk::compress(&records, 1).unwrap()
        } else {
            records
        });
        frame.extend(tag);
    }
}

fn sealed_scene() -> (Scene, SecretKey) {
    let scene = Scene::default();
    scene.run(&["keygen", "-o", "key"]);
    let key = SecretKey::load(&scene.root.join("key")).unwrap();
    (scene, key)
}

/// Returns the fingerprint.
fn record(scene: &Scene, log: &str, script: &str) -> String {
    let output = scene
        .backtrail(&[
            "record",
            "--no-reduce",
            "--seal-to",
            "key.pub",
            "-o",
            log,
            "--",
            "sh",
            "-ec",
            script,
        ])
        .output()
        .unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    said.split_once("fingerprint ").unwrap_or_else(|| panic!("{said}")).1[..32].to_owned()
}

fn verify(scene: &Scene, args: &str) -> (i32, Value) {
    let output = scene.shell(&format!("$B verify --format json {args}"));
    (output.status.code().unwrap(), serde_json::from_slice(&output.stdout).unwrap_or_default())
}

#[test]
fn every_kind_of_edit_fails_and_an_untouched_log_passes() {
    let (scene, key) = sealed_scene();
    let (fingerprint, other) = (record(&scene, "log", BUSY), record(&scene, "invented", "true"));
    let bytes = fs::read(scene.path("log")).unwrap();
    let (log, invented) =
        (Log::parse(&bytes), Log::parse(&fs::read(scene.path("invented")).unwrap()));
    assert!(log.clone().mended() == bytes);

    let (code, whole) = verify(&scene, &format!("log --key key --session {fingerprint}"));
    assert_eq!((code, &whole["origin_proven"]), (0, &Value::Bool(true)), "{whole}");
    assert!(
        scene
            .run(&["verify", "invented", "--key", "key"])
            .contains(&format!("{other}, of unproven origin"))
    );
    assert_eq!(verify(&scene, &format!("invented --key key --session {fingerprint}")).0, 1);
    scene.run(&["keygen", "-o", "wrong"]);
    scene.record(&["-o", "plain"], &["true"]);
    let codes = [
        "log --key wrong",
        "plain --key key",
        "a --key key",
        "log --key key.pub",
        "none --key key",
    ];
    assert_eq!(codes.map(|args| verify(&scene, args).0), [1, 1, 2, 2, 2]);
    assert!(
        !scene.shell("$B keygen -o key").status.success()
            && !scene.shell("$B record --seal-to key -- true").status.success()
    );

    let count = log.0.len();
    let find = |wanted: u16| {
        (count * 2 / 3..count)
            .chain((1..count).rev())
            .find(|&at| lane(&log.0[at]) == wanted)
            .unwrap()
    };
    let (first, second, own) = (find(0), find(1), find(AGENT));
    type Edit<'a> = &'a dyn Fn(&mut Log);
    let edits: [(&str, i32, Edit<'_>); 11] = [
        ("a record changed", 1, &|log| {
            log.rewrite(first, |records| *records.last_mut().unwrap() ^= 16)
        }),
        ("the agent's record changed", 1, &|log| {
            log.rewrite(own, |records| *records.last_mut().unwrap() ^= 8)
        }),
        ("the header changed", 1, &|log| log.0[0][24] ^= 1),
        ("removed", 1, &|log| drop(log.0.remove(first))),
        ("inserted", 1, &|log| log.0.insert(first, invented.0[1].clone())),
        ("reordered", 1, &|log| log.0.swap(first, second)),
        ("replayed", 1, &|log| log.0.insert(first, log.0[first].clone())),
        ("a CPU gone", 1, &|log| log.0.retain(|part| part[0] == 0x89 || lane(part) != 1)),
        ("cut, with its end kept", 1, &|log| drop(log.0.drain(own..count - 2))),
        ("added to", 1, &|log| log.0.push(log.0[first].clone())),
        ("cut", 3, &|log| log.0.truncate(count - 2)),
    ];
    for (name, expected, edit) in edits {
        let mut edited = log.clone();
        edit(&mut edited);
        fs::write(scene.path("edited"), edited.mended()).unwrap();
        let (code, report) = verify(&scene, "edited --key key");
        assert_eq!(code, expected, "{name}: {report}");
        let is_earlier = report["trusted_until"].as_str() < whole["trusted_until"].as_str();
        assert!(is_earlier || name == "added to", "{name}: {report}");
        assert!(name != "cut" || report["trusted_until"].is_string());
    }

    let (mut random, mut tried) = (fastrand::Rng::with_seed(0), 0);
    while tried < 1000 {
        let (mut edited, [a, b]) = (log.clone(), [(); 2].map(|()| random.usize(1..count)));
        let (at, bit) = (random.usize(..), 1 << random.u8(..8));
        let flip = |bytes: &mut Vec<u8>| {
            let at = at % bytes.len();
            bytes[at] ^= bit
        };
        match random.u8(..8) {
            0 => flip(&mut edited.0[random.usize(..count)]),
            1 => flip(&mut edited.0[0]),
            2 => edited.rewrite(a, flip),
            3 => edited.rewrite(a, |records| records.truncate(at % records.len())),
            4 => edited.0.swap(a, b),
            5 => edited.0.insert(a, log.0[b].clone()),
            6 => drop(edited.0.drain(a.min(b)..=a.max(b))),
            _ => edited.0[a].insert(at % log.0[a].len(), bit),
        }
        let edited = edited.mended();
        if edited != bytes {
            let verdict = LogReader::new(&edited[..]).map(|reader| reader.verify(&key).unwrap().0);
            assert!(
                !verdict.is_ok_and(|it| it.breach.is_none() && it.has_end_marker),
                "edit {tried}"
            );
            tried += 1;
        }
    }
    scene.run(&["import", "log"]);
    assert_eq!(
        (scene.sources("copy01"), &scene.json(&["back", "copy01"])["seals"][0]["state"]),
        ("a".to_owned(), &"unchecked".into())
    );
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u128> {
    bytes
        .windows(16)
        .step_by(4)
        .map(|word| u128::from_le_bytes(word.try_into().unwrap()))
        .filter(|&word| word != 0)
}

#[test]
fn root_finds_no_past_key_in_the_kernel_the_agent_or_the_log() {
    let (scene, key) = sealed_scene();
    let args = [
        "record",
        "--seal-to",
        "key.pub",
        "-o",
        "log",
        "--",
        "sh",
        "-c",
        "taskset -c 0 cp a out; read line",
    ];
    let mut recorder = scene.backtrail(&args).stdin(Stdio::piped()).spawn().unwrap();
    wait_until("the copy is sealed", || {
        verify(&scene, "log --key key").1["trusted_until"].is_string()
            && scene.root.join("out").exists()
    });
    let (folder, log) = (format!("/proc/{}", recorder.id()), fs::read(scene.path("log")).unwrap());

    let (memory, mut in_agent) = (File::open(format!("{folder}/mem")).unwrap(), HashSet::new());
    for line in fs::read_to_string(format!("{folder}/maps"))
        .unwrap()
        .lines()
        .filter(|line| line.contains(" rw-p "))
    {
        let (start, end) = line.split_once(' ').unwrap().0.split_once('-').unwrap();
        let [start, end] = [start, end].map(|digits| u64::from_str_radix(digits, 16).unwrap());
        let mut bytes = vec![0; 1 << 20];
        for at in (start..end).step_by(bytes.len() - 16) {
            let len =
                memory.read_at(&mut bytes[..(end - at).min(1 << 20) as usize], at).unwrap_or(0);
            in_agent.extend(
                bytes[..len]
                    .chunks(4096 * 16)
                    .filter(|part| **part != [0; 4096 * 16])
                    .flat_map(words),
            );
        }
    }
    let infos = fs::read_dir(format!("{folder}/fdinfo"))
        .unwrap()
        .filter_map(|entry| fs::read_to_string(entry.unwrap().path()).ok());
    let ids = infos
        .filter_map(|info| info.split_once("map_id:")?.1.split_whitespace().next()?.parse().ok());
    let lanes = ids
        .map(|id| MapHandle::from_map_id(id).unwrap())
        .find(|map| map.name() == "cpu_buffers")
        .unwrap();
    let values =
        Vec::from_iter(lanes.keys().map(|key| lanes.lookup(&key, MapFlags::ANY).unwrap().unwrap()));
    let in_kernel = HashSet::<u128>::from_iter(values.iter().flat_map(|value| words(value)));
    drop(recorder.stdin.take());
    recorder.wait().unwrap();

    let chains = Header::read(&mut &log[..]).unwrap().0.seal.unwrap().chains(&key).unwrap();
    let [used, .., unused, own] = &chains[..] else { panic!("there are lanes") };
    assert!(in_kernel.contains(&unused.state) && in_agent.len() > 10_000);
    assert!([used.state, used.key].iter().all(|secret| !in_kernel.contains(secret)));
    let secrets =
        HashSet::<u128>::from_iter(chains.iter().flat_map(|chain| [chain.state, chain.key]));
    assert!(
        secrets.is_disjoint(&in_agent)
            && log.windows(16).all(|word| words(word).all(|word| !secrets.contains(&word)))
    );
    let derive = |state, label: SealLabel, value: u128| {
        mac(state, &(value << 64 | label as u128).to_le_bytes())
    };
    let is_root = |&word: &u128| {
        derive(derive(word, SealLabel::Lane, AGENT.into()), SealLabel::State, 0) == own.state
    };
    assert!(!in_agent.iter().any(is_root));
}

fn titles(server: &Server<'_>) -> String {
    server.get("alerts", &[]).1["alerts"].to_string()
}

#[test]
fn a_server_verifies_what_agents_send_and_keeps_it_for_admins() {
    let (scene, cgroup) = (Scene::default(), Cgroup::default());
    let network = Network::new(&scene);
    let (mut server, flags) =
        (network.server(&[]), format!("--host one --cgroup {}", cgroup.path()));
    let copy = |name: &str| {
        assert!(network.start_in(&cgroup, "", &format!("cp a {name}")).wait().unwrap().success())
    };
    let seal_of = |name: &str| {
        wait_until("it has arrived", || !scene.search(&scene.path(name)).is_empty());
        scene.json(&["back", name])["seals"][0].take()
    };
    let fetch = |index: usize| {
        let session =
            scene.json(&["sessions", "--host", "one"])["sessions"][index]["fingerprint"].take();
        scene.run(&["original", session.as_str().unwrap(), "--force", "-o", "fetched"]);
        verify(
            &scene,
            &format!("fetched --key store/seal.key --session {}", session.as_str().unwrap()),
        )
    };
    let agent = network.agent("", "state", &flags);
    copy("first");
    assert_eq!(seal_of("first")["state"], "verified");
    assert_eq!(fetch(0).0, 3);
    drop(server);
    server = network.server(&[]);
    copy("second");
    assert_eq!(seal_of("second")["state"], "verified");
    scene.run(&["prune", "--max-age", "1ms"]);
    copy("third");
    assert!(agent.stop());
    network.wait_for("one", "stopped");
    let (code, report) = fetch(0);
    assert!(code == 3 && report["reason"].as_str().unwrap().contains("expire"), "{report}");

    assert!(network.agent("", "state", &flags).stop());
    network.wait_for("one", "stopped");
    assert_eq!((fetch(0).0, &seal_of("third")["verified_sessions"]), (0, &2.into()));
    assert!(!titles(&server).contains("seal"));

    // Root edits what waits in the spool.
    drop(server);
    let agent = network.agent("", "state", &flags);
    copy("fourth");
    assert!(agent.stop());
    let folder = fs::read_dir(scene.path("state/spool")).unwrap().next().unwrap().unwrap().path();
    let about: Value = serde_json::from_slice(&fs::read(folder.join("log.json")).unwrap()).unwrap();
    let (header, segment): (Vec<u8>, _) =
        (serde_json::from_value(about["header"].clone()).unwrap(), folder.join("0000000000000000"));
    let mut log = Log::parse(&[header.clone(), fs::read(&segment).unwrap()].concat());
    let first = (1..).find(|&at| lane(&log.0[at]) != AGENT).unwrap();
    log.0.remove(first);
    fs::write(segment, &log.mended()[header.len()..]).unwrap();
    server = network.server(&[]);
    let _agent = network.agent("", "state", &format!("{flags} --no-seal"));
    wait_until("both are alerts", || {
        ["fails its seal", "without a seal"].iter().all(|text| titles(&server).contains(text))
    });
    let status = scene.json(&["status"]);
    assert!(
        status["hosts"][0]["seal"]["state"] == "failed"
            && status["gaps"].to_string().contains("fails its seal"),
        "{status}"
    );
    assert_eq!(fetch(1).0, 1);
}
