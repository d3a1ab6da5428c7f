//! The libFuzzer entry point. `make fuzz` runs it once for each format, which it names in
//! `FUZZ_FORMAT`.

#![no_main]

use std::sync::LazyLock;

static FORMAT: LazyLock<String> = LazyLock::new(|| {
    std::env::var("FUZZ_FORMAT").expect("FUZZ_FORMAT is not set; run this with `make fuzz`")
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    backtrail_fuzz::run_target(&FORMAT, bytes);
});
