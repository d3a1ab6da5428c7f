//! Temporary files, and busy flows.

use std::process::Stdio;

use backtrail_tests::{History, Scene, wait_until};
use serde_json::json;

#[test]
fn only_a_private_file_is_dropped() {
    let scene = Scene::default();
    scene.record_python(&[], "
def enter(): libc.prctl(0x4254524c, 1, 0, 0, 0)
def run(name):
    os.truncate(name, 0); put(name, b'#!/bin/true\\n'); os.chmod(name, 0o700); join(child(lambda: os.execv(name, [name])))
def mapped(name):
    with open(name, 'rb') as file: mmap.mmap(file.fileno(), 1, prot=mmap.PROT_READ).close()
uses = {
    'private-read': get,
    'private-changed': lambda name: (os.chmod(name, 0o600), open(name, 'w').close(), put(name, b'x')),
    'read': lambda name: join(child(lambda: get(name))),
    'written': lambda name: join(child(lambda: put(name, b'x'))),
    'changed': lambda name: join(child(lambda: os.chmod(name, 0o600))),
    'run': run,
    'mapped': mapped,
    'renamed': lambda name: (os.rename(name, 'other'), os.rename('other', name)),
    'linked': lambda name: (os.link(name, 'link'), os.unlink('link')),
    'overused': lambda name: [open(name, 'w').close() for _ in range(30)],
    'units': lambda name: (enter(), get(name)),
}
for name, use in uses.items():
    put('tmp-' + name, get('a')); use('tmp-' + name); os.unlink('tmp-' + name)
put('tmp-deleted', get('a')); join(child(lambda: os.unlink('tmp-deleted')))
put('tmp-left', get('a'))
file = os.open('tmp-private-open', os.O_RDWR | os.O_CREAT, 0o600); os.unlink('tmp-private-open'); os.write(file, b'x')
");
    let names = scene.names(&scene.json(&["search", "tmp-"]));
    let expected = "changed deleted left linked mapped overused read renamed run units written";
    assert_eq!(
        Vec::from_iter(names.iter().filter_map(|name| name.strip_prefix("tmp-"))).join(" "),
        expected
    );
    assert_eq!(["tmp-read", "tmp-deleted", "tmp-left"].map(|name| scene.sources(name)), ["a"; 3]);
}

#[test]
fn held_events_keep_their_times_and_come_out_while_their_owner_sleeps() {
    let scene = Scene::default();
    let script = "read data < a || :; echo $data > out; read data < b || :; read line || :";
    let args = ["record", "-o", "log", "--hold-ms", "500", "--", "sh", "-c", script];
    let mut recorder = scene.backtrail(&args).stdin(Stdio::piped()).spawn().unwrap();
    wait_until("the file is released", || {
        scene.shell("$B dump log | grep -q '/out\"'").status.success()
    });
    assert!(recorder.wait().unwrap().success());
    scene.run(&["import", "log"]);
    assert_eq!(scene.sources("out"), "a");
}

#[test]
fn a_million_temporary_files_cost_nothing_of_another_s() {
    let scene = Scene::default();
    scene.record_python(&["-o", "log", "--held-files", "64"], "
import tempfile
def flood():
    with tempfile.TemporaryDirectory(dir='/dev/shm') as folder:
        os.chdir(folder)
        for _ in range(1_000_000): os.close(os.open('x', os.O_CREAT, 0o600)); os.unlink('x')
        for index in range(1000): put(str(index), b'x')
def other():
    put('handed', get('a')); time.sleep(0.1); join(child(lambda: put('out', get('handed')))); os.unlink('handed')
join(child(flood), child(other))
");
    let stats = scene.json(&["stats", "log"]);
    assert!(stats["lost"] == 0 && stats["records"].as_u64() < Some(20_000), "{stats}");
    assert!(stats["suppressed"]["temporary-file"].as_u64() > Some(1_990_000), "{stats}");
    scene.run(&["import", "log"]);
    assert_eq!(scene.sources("out"), "a");
}

#[test]
fn a_busy_flow_has_a_bounded_rate_and_says_so() {
    // A read of a file with a writable mapping is never a repeat, nor then is the write after it.
    let script = "R share m; P for 300 read m + write f + copy m g";
    let played = History::play(script, &[]);
    let seconds =
        played.reduced.stats["duration_ns"].as_u64().unwrap() as usize / 1_000_000_000 + 2;
    for (file, op) in [("f", "write"), ("g", "copy")] {
        let [reduced, unreduced] = ["reduced", "unreduced"].map(|store| {
            let answer = played.scene.json(&["show", file, "--data", store]);
            Vec::from_iter(
                answer["edges"].as_array().unwrap().iter().filter(|edge| edge["op"] == op).cloned(),
            )
        });
        assert!(
            reduced.len() <= 34 * seconds && unreduced.len() > 500,
            "{file}: {}",
            reduced.len()
        );
        assert!(reduced.iter().any(|edge| edge["busy"] == true && edge["start"] != edge["end"]));
    }
    assert_eq!(History::play(script, &["--no-busy"]).reduced.stats["suppressed"]["busy"], json!(0));
}

#[test]
fn a_held_file_moves_with_its_folder_however_late_it_comes() {
    let scene = Scene::default();
    scene.record_python(
        &["--hold-ms", "60000", "--ring-size", "64MiB"],
        "
os.mkdir('old'); put('old/out', get('a')); os.rename('old', 'new')
for _ in range(1_200_000): libc.prctl(0x4254524c, 4, 0, 0, 0)
",
    );
    assert_eq!(scene.sources("new/out"), "a");
}

#[test]
fn a_held_file_that_is_run_is_released() {
    let scene = Scene::default();
    scene.record_python(&[], "
import struct
def allow(rights):
    entries = [struct.pack('<HHi', tag, rights, -1) for tag in (1, 4, 32)]
    os.setxattr('tool', 'system.posix_acl_access', struct.pack('<I', 2) + b''.join(entries))
pid = child(lambda: (await_('ready'), os.execv('tool', ['touch', 'out'])))
put('tool', get('/usr/bin/touch') + get('a')); allow(7); reach('ready'); join(pid); allow(6); os.unlink('tool')
");
    assert_eq!(scene.sources("out"), "a");
}
