use std::env;
use std::path::PathBuf;

fn main() {
    println!("cargo::rerun-if-changed=../bpf");
    let arch = env::var("CARGO_CFG_TARGET_ARCH").expect("cargo sets the architecture");
    assert!(matches!(&*arch, "x86_64" | "aarch64"), "the collector knows only x86-64 and arm64");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    // Debian keeps <asm/types.h> where clang does not look when it targets BPF.
    let headers = format!("-I/usr/include/{}-linux-gnu", env::consts::ARCH);
    let built = libbpf_cargo::SkeletonBuilder::new()
        .source("../bpf/collector.bpf.c")
        .clang_args(["-mcpu=v3", "-Wall", "-Werror", &headers])
        .build_and_generate(out.join("collector.skel.rs"));
    if let Err(error) = built {
        panic!("cannot compile the BPF programs (`make deps` installs clang): {error:#}");
    }
}
