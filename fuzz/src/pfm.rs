#![no_main]

libfuzzer_sys::fuzz_target!(|rest: &[u8]| {
    for magic in [b"Pf", b"PF"] {
        forkless_fuzz::load_raster(&[magic, rest].concat());
    }
});
