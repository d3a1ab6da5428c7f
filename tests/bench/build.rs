//! Compiles the empty BPF programs that `src/floor.rs` embeds.

use std::env;
use std::path::PathBuf;

use libbpf_cargo::SkeletonBuilder;

const SOURCE: &str = "bpf/floor.bpf.c";

fn main() {
    let out_dir = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    SkeletonBuilder::new()
        .source(SOURCE)
        .obj(out_dir.join("floor.bpf.o"))
        .build()
        .expect("cannot compile the floor's BPF programs; is clang installed?");
    println!("cargo::rerun-if-changed={SOURCE}");
}
