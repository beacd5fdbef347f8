//! Finds the holes in a sparse member of a tar file, for `members`. Its runs of zeros are not stored.
//! GNU tar writes such members with `--sparse`, in four forms, and bsdtar does so by default.

use std::{
    io::{self, Read, Seek, SeekFrom},
    ops::Range,
};

use tar::{Entry, GnuExtSparseHeader, GnuSparseHeader};

const BLOCK: u64 = 512;
/// The holes are kept in the member's row of the index.
const MAX_PARTS: usize = 1 << 10;

/// A member's name and where its bytes are.
pub(super) struct Stored {
    pub name: Vec<u8>,
    /// In the shard.
    pub range: Range<u64>,
    /// In the member as it is unpacked.
    pub holes: Vec<Range<u64>>,
}

/// `reopen` gives another reader of the shard. The `tar` crate skips the blocks that extend a header.
pub(super) fn locate<S: Read + Seek>(
    entry: &mut Entry<'_, impl Read>,
    reopen: impl FnOnce() -> io::Result<S>,
) -> io::Result<Stored> {
    let mut name = entry.path_bytes().into_owned();
    let mut start = entry.raw_file_position();
    let mut stored_len = entry.size();
    // An offset and a length for each part that is stored, in turn.
    let mut map = Vec::new();
    let mut unpacked_len = None;

    if entry.header().entry_type().is_gnu_sparse() {
        let header = entry.header().as_gnu().ok_or_else(bad_map)?;
        add_parts(&header.sparse, &mut map)?;
        if header.is_extended() {
            start += add_extensions(reopen()?, start, &mut map)?;
        }
        stored_len = entry.header().entry_size()?;
        unpacked_len = Some(header.real_size()?);
    } else if entry.header().entry_type().is_file() {
        let mut has_map_in_data = false;
        for extension in entry.pax_extensions()?.into_iter().flatten().flatten() {
            let value = extension.value_bytes();
            match extension.key_bytes().strip_prefix(b"GNU.sparse.").unwrap_or_default() {
                b"name" => name = value.into(),
                b"major" => has_map_in_data = value != b"0",
                b"size" | b"realsize" => unpacked_len = Some(number(value)?),
                b"offset" | b"numbytes" | b"map" => {
                    for part in value.split(|&byte| byte == b',') {
                        push(&mut map, number(part)?)?;
                    }
                }
                _ => {}
            }
        }
        if has_map_in_data {
            let map_len = read_map(entry, &mut map)?;
            start += map_len;
            stored_len = stored_len.checked_sub(map_len).ok_or_else(bad_map)?;
        }
    }
    let holes = match unpacked_len {
        Some(len) => holes(&map, stored_len, len).ok_or_else(bad_map)?,
        None => Vec::new(),
    };
    Ok(Stored { name, range: start..start.saturating_add(stored_len), holes })
}

fn add_parts(parts: &[GnuSparseHeader], map: &mut Vec<u64>) -> io::Result<()> {
    for part in parts.iter().filter(|part| !part.is_empty()) {
        push(map, part.offset()?)?;
        push(map, part.length()?)?;
    }
    Ok(())
}

/// Reads the blocks that extend a header from `start` on. Returns their length.
fn add_extensions(mut shard: impl Read + Seek, start: u64, map: &mut Vec<u64>) -> io::Result<u64> {
    shard.seek(SeekFrom::Start(start))?;
    let mut extension = GnuExtSparseHeader::new();
    let mut len = 0;
    while len == 0 || extension.is_extended() {
        shard.read_exact(extension.as_mut_bytes())?;
        add_parts(extension.sparse(), map)?;
        len += BLOCK;
    }
    Ok(len)
}

/// Reads a count of parts and then the map, with a number on each line. Returns the length of its blocks.
fn read_map(data: &mut impl Read, map: &mut Vec<u64>) -> io::Result<u64> {
    let mut count = None;
    let mut line = Vec::new();
    let mut block = [0; BLOCK as usize];
    for blocks in 1.. {
        data.read_exact(&mut block)?;
        for byte in block {
            if byte != b'\n' && line.len() < 32 {
                line.push(byte);
                continue;
            }
            let value = number(&std::mem::take(&mut line))?;
            match count {
                None => count = Some(value),
                Some(_) => push(map, value)?,
            }
            if count.map(|count| count.saturating_mul(2)) == Some(map.len() as u64) {
                return Ok(blocks * BLOCK);
            }
        }
    }
    Err(bad_map())
}

/// `None` unless the parts are in order, lie within `unpacked_len`, and add up to `stored_len`.
fn holes(map: &[u64], stored_len: u64, unpacked_len: u64) -> Option<Vec<Range<u64>>> {
    let mut holes = Vec::new();
    let mut end = 0;
    let mut total = 0;
    for &[offset, len] in map.as_chunks().0.iter().chain([&[unpacked_len, 0]]) {
        if offset.checked_sub(end)? > 0 {
            holes.push(end..offset);
        }
        end = offset.checked_add(len)?;
        total += len;
    }
    (total == stored_len && unpacked_len < 1 << 60).then_some(holes)
}

fn push(map: &mut Vec<u64>, number: u64) -> io::Result<()> {
    if map.len() == 2 * MAX_PARTS {
        return Err(io::Error::other(format!(
            "a sparse member has over {MAX_PARTS} parts; pack it without --sparse"
        )));
    }
    map.push(number);
    Ok(())
}

fn number(text: &[u8]) -> io::Result<u64> {
    str::from_utf8(text).ok().and_then(|text| text.parse().ok()).ok_or_else(bad_map)
}

fn bad_map() -> io::Error {
    io::Error::other("the map of a sparse member is damaged")
}
