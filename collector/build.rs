use std::env;
use std::path::PathBuf;

fn main() {
    println!("cargo::rerun-if-changed=bpf");
    let arch = env::var("CARGO_CFG_TARGET_ARCH").expect("cargo sets the architecture");
    assert_eq!(arch, "x86_64", "the collector knows only x86-64 system calls");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    // Debian keeps <asm/types.h> where clang does not look when it targets BPF.
    let built = libbpf_cargo::SkeletonBuilder::new()
        .source("bpf/collector.bpf.c")
        .clang_args(["-mcpu=v3", "-Wall", "-Werror", "-I/usr/include/x86_64-linux-gnu"])
        .build_and_generate(out.join("collector.skel.rs"));
    if let Err(error) = built {
        panic!("cannot compile the BPF programs (`make deps` installs clang): {error:#}");
    }
}
