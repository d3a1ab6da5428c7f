//! Kernel modules, which only a guest may load.

use std::path::Path;

use crate::host::{Host, events, nodes, process};

/// The number is that of `finit_module` on x86-64.
const LOAD: &str = "import ctypes, os
libc = ctypes.CDLL(None, use_errno=True)
assert libc.syscall(313, os.open('dummy.ko', os.O_RDONLY), b'', 0) == 0, ctypes.get_errno()
";

#[test]
fn a_loaded_module_is_in_the_timeline_and_comes_from_its_file() {
    let host = Host::guest();
    // Some kernels ship their modules compressed.
    host.run("xz -dcf $(modprobe --show-depends dummy | cut -d' ' -f2) > dummy.ko");

    let recorder = host.record();
    let loader = host.start(&["/usr/bin/python3", "-IS", "-c", LOAD]);
    let pid = loader.pid();
    loader.join();
    assert!(Path::new("/sys/module/dummy").exists());
    host.run("rmmod dummy");
    recorder.stop();

    let answer = host.scene.json(&["forward", "dummy.ko"]);
    assert!(nodes(&answer).any(|node| node["kind"] == "kernel"), "{answer}");
    assert_eq!(events(process(&answer, pid), "load-module").len(), 1, "{answer}");
    let remover = &host.scene.json(&["search", "exe:kmod"])["nodes"][0];
    assert_eq!(events(remover, "unload-module").len(), 1, "{remover}");
}
