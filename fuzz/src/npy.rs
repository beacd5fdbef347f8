//! NumPy's files, as arrays and as masks, depth and flow.

#![no_main]

use forkless_vision::ArrayHeader;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(header) = ArrayHeader::read(bytes, bytes.len() as u64) else { return };
    let mut output = vec![0; header.dtype().size() * header.shape.iter().product::<usize>()];
    let converted = header.convert(bytes, &mut output);
    if let Some(offset) = header.plain_offset() {
        assert!(converted.is_ok() && bytes[offset as usize..].starts_with(&output));
    }
    forkless_fuzz::load_raster(bytes);
});
