//! What a recording has more of than the kernel or the server has room for. `docs/limits.md` has the sizes.

use backtrail_tests::{Cgroup, Scene};

#[test]
fn a_cgroup_that_is_too_deep_or_too_long_loses_its_start() {
    let (scene, cgroup) = (Scene::default(), Cgroup::default());
    let long = "x".repeat(250);
    let cases = [("d", 62, false), ("d", 64, true), (&long, 3, false), (&long, 5, true)];
    for (number, (name, depth, is_cut)) in cases.into_iter().enumerate() {
        let folder = cgroup.below(&format!("{}leaf", format!("{name}/").repeat(depth)));
        let script = format!("echo $$ > {folder}/cgroup.procs; exec env mark{number}=1 true");
        scene.record_shell(&[], &script);
        let mut found = scene.search(&format!("arg:mark{number}="));
        found.retain(|node| node["argv"][0] == "env");
        let shown = found[0]["cgroup"].as_str().unwrap();
        assert!(shown.ends_with(&format!("/{name}/leaf")), "{shown}");
        assert_eq!((shown.starts_with('/'), shown.contains("backtrail-test")), (!is_cut, !is_cut));
    }
}

/// Only a request whose end was seen is known to have missed what came into its file later.
#[test]
fn a_request_that_the_table_has_no_room_for_lasts_as_long_as_its_process() {
    for (in_flight, sources) in [(16_383, "a"), (16_384, "ab")] {
        let scene = Scene::default();
        let script = format!(
            "
import struct
join(child(lambda: [put(name, b'x') for name in ('a', 'b', 'filler')]))
context, byte, kept = ctypes.c_long(), ctypes.create_string_buffer(1), []
assert libc.syscall(206, 17000, ctypes.byref(context)) == 0 # io_setup
def submit(file):
    block = struct.pack('16xHhIQQq16x', 0, 0, file, ctypes.addressof(byte), 1, 0)
    kept.append(ctypes.create_string_buffer(block))
    assert libc.syscall(209, context, 1, struct.pack('P', ctypes.addressof(kept[-1]))) == 1
# A block that is not to be read in place stays in flight until its event is fetched.
filler = os.open('filler', os.O_RDONLY | os.O_DIRECT)
for _ in range({in_flight}): submit(filler)
submit(os.open('a', os.O_RDONLY))
join(child(lambda: put('a', get('b'))))
put('out', byte.raw)
"
        );
        scene.record_python(&[], &script);
        assert_eq!(scene.sources("out"), sources, "{in_flight}");
    }
}
