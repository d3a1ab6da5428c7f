#![no_main]

use std::sync::LazyLock;

static FORMAT: LazyLock<String> =
    LazyLock::new(|| std::env::var("FUZZ_FORMAT").expect("run this by `make fuzz`"));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    backtrail_fuzz::read(&FORMAT, bytes);
});
