//! Tests that the loading and unloading of kernel modules is recorded. Only a guest may load one.
//!
//! A process's *timeline* lists what it did other than moving data. `rmmod` is a link to `kmod`.

use std::path::Path;

use crate::host::{Host, nodes, process_node, timeline_entries};

/// A Python script that loads `dummy.ko`. System call 313 is `finit_module` on x86-64.
const LOAD_MODULE: &str = "import ctypes, os
libc = ctypes.CDLL(None, use_errno=True)
assert libc.syscall(313, os.open('dummy.ko', os.O_RDONLY), b'', 0) == 0, ctypes.get_errno()
";

#[test]
fn a_loaded_module_is_in_the_timeline_and_comes_from_its_file() {
    let host = Host::guest();
    // Some kernels ship their modules compressed.
    host.run("xz -dcf $(modprobe --show-depends dummy | cut -d' ' -f2) > dummy.ko");

    let recorder = host.start_recorder();
    let loader = host.spawn(&["/usr/bin/python3", "-IS", "-c", LOAD_MODULE]);
    let pid = loader.pid();
    loader.join();
    assert!(Path::new("/sys/module/dummy").exists());
    host.run("rmmod dummy");
    recorder.stop();

    let answer = host.fixture.json(&["forward", "dummy.ko"]);
    assert!(nodes(&answer).any(|node| node["kind"] == "kernel"), "{answer}");
    assert_eq!(timeline_entries(process_node(&answer, pid), "load-module").len(), 1, "{answer}");
    let remover = &host.fixture.json(&["search", "exe:kmod"])["nodes"][0];
    assert_eq!(timeline_entries(remover, "unload-module").len(), 1, "{remover}");
}
