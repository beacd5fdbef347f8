//! TIFF, BMP, GIF, PNM and PNG files, as images and as numbers.

#![no_main]

use forkless_vision::Source;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    forkless_fuzz::load_raster(bytes);
    let Some(header) = forkless_fuzz::header(bytes) else { return };
    for plan in forkless_fuzz::plans(&header) {
        forkless_fuzz::decode(Source::File(&header, bytes), &plan);
    }
});
