//! Finds an image's orientation in its EXIF or XMP, as Pillow's `exif_transpose` does.
//!
//! It is done by hand because the `image` crate ignores an orientation that is stored as a long,
//! which Pillow applies, and full EXIF parsers allocate for every entry of every directory.

use std::io::Cursor;

use memchr::memmem;

use super::tiff::directory::Directory;

pub(super) const TAG: u16 = 0x0112;
/// Only so much of one block of metadata is read, since no memory has been reserved yet.
pub(super) const MAX_METADATA_BYTES: u64 = 512 << 10;

/// From 1 to 8. XMP counts only if EXIF has no orientation, and a bad value does not cost the picture.
pub(super) fn choose(in_exif: Option<u64>, in_xmp: impl FnOnce() -> Option<u64>) -> u8 {
    match in_exif.or_else(in_xmp) {
        Some(value @ 1..=8) => value as u8,
        Some(_) | None => 1,
    }
}

pub(super) fn in_exif(mut exif: &[u8]) -> Option<u64> {
    while let Some(rest) = exif.strip_prefix(b"Exif\0\0") {
        exif = rest;
    }
    let reader = &mut Cursor::new(exif);
    Directory::read(reader).ok()?.number(reader, TAG).ok()?
}

pub(super) fn in_xmp(xmp: &[u8]) -> Option<u64> {
    const NAME: &[u8] = b"tiff:Orientation";
    memmem::find_iter(xmp, NAME).find_map(|at| match xmp[at + NAME.len()..] {
        [b'=', b'"', digit @ b'0'..=b'9', ..] | [b'>', digit @ b'0'..=b'9', ..] => {
            Some(u64::from(digit - b'0'))
        }
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use image::metadata::Orientation;

    use super::*;

    const SHORT: u8 = 3;
    const LONG: u8 = 4;

    fn little_endian(kind: u8, value: u8) -> Vec<u8> {
        [b"II*\0\x08\0\0\0\x01\0\x12\x01", &[kind, 0, 1, 0, 0, 0, value, 0, 0, 0][..]].concat()
    }

    #[test]
    fn it_equals_the_image_crate_and_also_reads_a_long() {
        let orientation = |exif: &[u8]| choose(in_exif(exif), || None);
        for value in 0..10 {
            let short = little_endian(SHORT, value);
            let expected = Orientation::from_exif_chunk(&short).map_or(1, Orientation::to_exif);
            assert_eq!(orientation(&short), expected);
            assert_eq!(orientation(&little_endian(LONG, value)), expected);
        }
    }
}
