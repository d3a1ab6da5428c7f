//! Tests recorded activity that does not fit the fixed-size tables and buffers of the BPF programs.
//!
//! A `Fixture` starts with the source files `a` to `d`, each of which holds its own name. So the
//! sources "ab" are the files `a` and `b`. Python scripts get `spawn`, `read_file` and their other
//! helpers from `src/fixture.rs`.

use backtrail_tests::{Cgroup, Fixture};

#[test]
fn a_cgroup_that_is_too_deep_or_too_long_loses_its_start() {
    let fixture = Fixture::default();
    let cgroup = Cgroup::default();
    let long = "x".repeat(250);
    let cases = [("d", 62, false), ("d", 64, true), (&long, 3, false), (&long, 5, true)];
    for (number, (name, depth, is_cut)) in cases.into_iter().enumerate() {
        let dir = cgroup.create_child(&format!("{}leaf", format!("{name}/").repeat(depth)));
        let script = format!("echo $$ > {dir}/cgroup.procs; exec env mark{number}=1 true");
        fixture.record_shell(&[], &script);
        let mut found = fixture.search(&format!("arg:mark{number}="));
        found.retain(|node| node["argv"][0] == "env");
        let recorded_path = found[0]["cgroup"].as_str().unwrap();
        assert!(recorded_path.ends_with(&format!("/{name}/leaf")), "{recorded_path}");
        assert_eq!(
            (recorded_path.starts_with('/'), recorded_path.contains("backtrail-test")),
            (!is_cut, !is_cut)
        );
    }
}

/// Asynchronous reads fill the table of requests, and then one more reads `a`. Afterwards `b` is
/// appended to `a`. Only if the end of that read was seen can the trace rule `b` out.
#[test]
fn a_request_that_the_table_has_no_room_for_lasts_as_long_as_its_process() {
    for (in_flight, sources) in [(16_383, "a"), (16_384, "ab")] {
        let fixture = Fixture::default();
        let script = format!(
            "
import struct
join(spawn(lambda: [append_file(name, b'x') for name in ('a', 'b', 'filler')]))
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
join(spawn(lambda: append_file('a', read_file('b'))))
append_file('out', byte.raw)
"
        );
        fixture.record_python(&[], &script);
        assert_eq!(fixture.traced_sources("out"), sources, "{in_flight}");
    }
}
