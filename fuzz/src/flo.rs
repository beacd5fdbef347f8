#![no_main]

libfuzzer_sys::fuzz_target!(|rest: &[u8]| forkless_fuzz::load_raster(&[b"PIEH", rest].concat()));
