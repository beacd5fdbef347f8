//! Finds a tag in the first directory of TIFF-structured data, which is what EXIF is. Decoders get
//! an image's orientation from here, and `tiff` the position of a tag that it changes.
//!
//! It is done by hand because the `image` crate ignores an orientation that is stored as a long,
//! which Pillow applies, and full EXIF parsers allocate for every entry of every directory.

use std::io::{self, Cursor, Read, Seek, SeekFrom};

const ORIENTATION: u16 = 0x0112;

/// From 1 to 8. Damaged data gives 1: a bad tag should not cost the picture.
pub(super) fn orientation(exif: &[u8]) -> u8 {
    let tiff = exif.strip_prefix(b"Exif\0\0").unwrap_or(exif);
    match find(&mut Cursor::new(tiff), ORIENTATION) {
        Ok(Some(Tag { value: value @ 1..=8, .. })) => value as u8,
        _ => 1,
    }
}

/// A tag that holds one small whole number.
pub(super) struct Tag {
    pub value: u64,
    /// Where in the data its lowest byte is.
    pub low_byte_at: u64,
}

pub(super) fn find(reader: &mut (impl Read + Seek), wanted: u16) -> io::Result<Option<Tag>> {
    let mut start = [0; 16];
    reader.rewind()?;
    reader.read_exact(&mut start)?;
    let big_endian = start[0] == b'M';
    let number = |bytes: &[u8]| {
        let push = |number: u64, byte: &u8| number << 8 | u64::from(*byte);
        if big_endian { bytes.iter().fold(0, push) } else { bytes.iter().rev().fold(0, push) }
    };
    // BigTIFF has wider offsets and counts.
    let (word, count_len) = if number(&start[2..4]) == 43 { (8, 8) } else { (4, 2) };
    let directory = number(&start[word..2 * word]);
    let entry_len = 4 + 2 * word;

    let mut entry = [0; 20];
    reader.seek(SeekFrom::Start(directory))?;
    reader.read_exact(&mut entry[..count_len])?;
    for index in 0..number(&entry[..count_len]).min(u16::MAX.into()) {
        reader.read_exact(&mut entry[..entry_len])?;
        if number(&entry[..2]) == u64::from(wanted) {
            let len = match number(&entry[2..4]) {
                1 => 1,
                3 | 8 => 2,
                _ => 4,
            };
            let low_byte = count_len + 4 + word + if big_endian { len - 1 } else { 0 };
            let low_byte_at = directory + index * entry_len as u64 + low_byte as u64;
            return Ok(Some(Tag { value: number(&entry[4 + word..][..len]), low_byte_at }));
        }
    }
    Ok(None)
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
        for value in 0..10 {
            let short = little_endian(SHORT, value);
            let expected = Orientation::from_exif_chunk(&short).map_or(1, Orientation::to_exif);
            assert_eq!(orientation(&short), expected);
            assert_eq!(orientation(&little_endian(LONG, value)), expected);
        }
    }
}
