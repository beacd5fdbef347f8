//! Finds the orientation in a PNG's chunks, for `png`. The `png` crate cannot reach the chunks after
//! the pixels without decoding those, and ImageMagick writes its metadata there.

use std::io::{self, BufRead, Read, Seek, SeekFrom};

use flate2::bufread::ZlibDecoder;

use super::orientation::{self, MAX_METADATA_BYTES};

const SIGNATURE_BYTES: u64 = 8;
const CHECKSUM_BYTES: u64 = 4;
const MAX_KEYWORD_BYTES: u64 = 80;

/// What each source says, if the file has it. A later chunk replaces an earlier one, as in Pillow.
#[derive(Default)]
struct Found {
    exif: Option<Option<u64>>,
    exif_as_text: Option<u64>,
    xmp: Option<u64>,
}

pub(super) fn orientation(reader: &mut (impl BufRead + Seek)) -> u8 {
    let mut found = Found::default();
    // Damage ends the search. Decoding reports it, if it matters.
    let _ = read_chunks(reader, &mut found);
    orientation::choose(found.exif.unwrap_or(found.exif_as_text), || found.xmp)
}

fn read_chunks(reader: &mut (impl BufRead + Seek), found: &mut Found) -> io::Result<()> {
    reader.seek(SeekFrom::Start(SIGNATURE_BYTES))?;
    loop {
        let mut header = [[0; 4]; 2];
        reader.read_exact(header.as_flattened_mut())?;
        let [len, name] = header;
        let mut chunk = reader.take(u32::from_be_bytes(len).into());
        match &name {
            b"IEND" => return Ok(()),
            b"eXIf" => found.exif = Some(orientation::in_exif(&start_of(&mut chunk))),
            b"tEXt" | b"zTXt" | b"iTXt" => read_text_chunk(&name, &mut chunk, found)?,
            _ => {}
        }
        let rest = chunk.limit() + CHECKSUM_BYTES;
        reader.seek_relative(rest as i64)?;
    }
}

fn read_text_chunk(name: &[u8; 4], chunk: &mut impl BufRead, found: &mut Found) -> io::Result<()> {
    let mut keyword = Vec::new();
    chunk.take(MAX_KEYWORD_BYTES).read_until(0, &mut keyword)?;
    match &keyword[..] {
        b"exif\0" => found.exif = Some(orientation::in_exif(&text(name, chunk)?)),
        b"Raw profile type exif\0" => {
            found.exif_as_text = orientation::in_exif(&of_raw_profile(&text(name, chunk)?));
        }
        b"XML:com.adobe.xmp\0" => found.xmp = orientation::in_xmp(&text(name, chunk)?),
        _ => {}
    }
    Ok(())
}

/// The text that follows a chunk's keyword.
fn text(name: &[u8; 4], chunk: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut flags = [0; 2];
    let is_compressed = match name {
        b"zTXt" => chunk.read_exact(&mut flags[..1]).map(|()| true)?,
        b"iTXt" => {
            chunk.read_exact(&mut flags)?;
            // The language, and the keyword in that language.
            chunk.skip_until(0)?;
            chunk.skip_until(0)?;
            flags[0] != 0
        }
        _ => false,
    };
    Ok(if is_compressed { start_of(ZlibDecoder::new(chunk)) } else { start_of(chunk) })
}

/// As much as can be read, up to the limit.
fn start_of(reader: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    let _ = reader.take(MAX_METADATA_BYTES).read_to_end(&mut bytes);
    bytes
}

/// ImageMagick writes three lines of heading, and then the bytes in hexadecimal.
fn of_raw_profile(text: &[u8]) -> Vec<u8> {
    let hex = text.splitn(4, |&byte| byte == b'\n').nth(3).unwrap_or_default();
    let mut digits = hex.iter().filter_map(|&byte| char::from(byte).to_digit(16));
    std::iter::from_fn(|| Some((digits.next()? << 4 | digits.next()?) as u8)).collect()
}
