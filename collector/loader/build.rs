//! Compiles the BPF programs into a skeleton, and generates Rust bindings for `bpf/wire.h`.

use std::env;
use std::path::{Path, PathBuf};

use bindgen::callbacks::{DeriveInfo, ParseCallbacks, TypeKind};

fn main() {
    println!("cargo::rerun-if-changed=../bpf");
    let arch = env::var("CARGO_CFG_TARGET_ARCH").expect("cargo sets the architecture");
    assert!(matches!(&*arch, "x86_64" | "aarch64"), "the collector supports only x86-64 and arm64");
    let out_dir = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    build_skeleton(&out_dir);
    generate_bindings(&out_dir);
}

fn build_skeleton(out_dir: &Path) {
    // Debian keeps <asm/types.h> where clang does not look when it targets BPF.
    let include_flag = format!("-I/usr/include/{}-linux-gnu", env::consts::ARCH);
    let result = libbpf_cargo::SkeletonBuilder::new()
        .source("../bpf/collector.bpf.c")
        .clang_args(["-mcpu=v3", "-Wall", "-Werror", &include_flag])
        .build_and_generate(out_dir.join("collector.skel.rs"));
    if let Err(error) = result {
        panic!("cannot compile the BPF programs (`make deps` installs clang): {error:#}");
    }
}

fn generate_bindings(out_dir: &Path) {
    bindgen::builder()
        .header("../bpf/wire.h")
        .allowlist_file(r".*/wire\.h")
        // No struct has a field of an enum type, so the kernel cannot produce an invalid variant.
        .rustified_enum(".*")
        .parse_callbacks(Box::new(ExtraDerives))
        .formatter(bindgen::Formatter::None)
        .generate()
        .expect("cannot generate bindings for wire.h (`make deps` installs libclang)")
        .write_to_file(out_dir.join("wire.rs"))
        .expect("cannot write the bindings");
}

/// Lets structs be converted to and from bytes, and enums be listed and named.
#[derive(Debug)]
struct ExtraDerives;

impl ParseCallbacks for ExtraDerives {
    fn add_derives(&self, info: &DeriveInfo<'_>) -> Vec<String> {
        let derives = match info.kind {
            TypeKind::Enum => ["strum::EnumString", "strum::IntoStaticStr", "strum::VariantArray"],
            _ => ["zerocopy::FromBytes", "zerocopy::Immutable", "zerocopy::IntoBytes"],
        };
        derives.map(str::to_owned).into()
    }
}
