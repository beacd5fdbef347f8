#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| forkless_data::read_saved(
    &forkless_fuzz::file_of(bytes).0
));
