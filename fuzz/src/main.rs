#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    backtrail_fuzz::read(bytes);
});
