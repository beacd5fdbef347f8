//! EXIF and XMP, as a JPEG's markers and as each of a PNG's chunks that may hold them.

#![no_main]

/// From the frame header to the start of the scan, for one grey pixel.
const JPEG_REST: &[u8] =
    b"\xff\xc0\0\x0b\x08\0\x01\0\x01\x01\x01\x11\0\xff\xda\0\x08\x01\x01\0\0\x3f\0";
/// One grey pixel, without the end chunk.
const PNG_START: &[u8] =
    b"\x89PNG\r\n\x1a\n\0\0\0\x0dIHDR\0\0\0\x01\0\0\0\x01\x08\0\0\0\0\x3a\x7e\x9b\x55\
    \0\0\0\x0aIDAT\x78\x9c\x63\x60\0\0\0\x02\0\x01\x48\xaf\xa4\x71";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let bytes = &bytes[..bytes.len().min(60_000)];
    for start in [&b"Exif\0\0"[..], b"http://ns.adobe.com/xap/1.0/\0"] {
        let len = (2 + start.len() + bytes.len()) as u16;
        let file = [b"\xff\xd8\xff\xe1", &len.to_be_bytes()[..], start, bytes, JPEG_REST].concat();
        forkless_fuzz::header(&file).expect("bad metadata does not cost the picture");
    }
    for start in [
        &b"eXIf"[..],
        b"tEXtRaw profile type exif\0",
        b"zTXtRaw profile type exif\0",
        b"iTXtXML:com.adobe.xmp\0",
    ] {
        let len = (start.len() - 4 + bytes.len()) as u32;
        let file = [PNG_START, &len.to_be_bytes(), start, bytes, &[0; 4]].concat();
        forkless_fuzz::header(&file).expect("bad metadata does not cost the picture");
    }
});
