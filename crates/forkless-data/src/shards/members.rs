//! Reads a shard's headers, and groups its members into samples as WebDataset does.

use std::{
    io::{self, Read, Seek, SeekFrom},
    ops::Range,
    path::Path,
};

use crate::{
    NO_LABEL, Packed,
    store::{Version, open_stream},
};

/// Between a row's key and each of its members.
pub(super) const SEPARATOR: u8 = 1;
const MAX_NAME_BYTES: usize = 4 << 10;
const BLOCK: u64 = 512;
/// Two blocks end an archive, and tar then fills a record of twenty.
const USUAL_PADDING: u64 = 22 * BLOCK;

/// Where a member is, and its extension.
type Found = (Range<u64>, Vec<u8>);

/// Adds a row for each sample: its key, and for each of `wanted` a member's `start,end,extension`
/// or nothing.
pub(super) fn read(
    path: &Path,
    version: Version,
    wanted: &[String],
    rows: &mut Packed,
) -> Result<(), String> {
    let mut stream = open_stream(path, version).map_err(unreadable)?;
    check_is_plain(&mut stream).map_err(unreadable)??;
    let mut archive = tar::Archive::new(stream);
    let (mut key, mut found, mut end, mut others) =
        (Vec::new(), vec![None; wanted.len()], 0, Vec::new());
    let mut is_near = false;
    for entry in archive.entries_with_seek().map_err(unreadable)?.raw(false) {
        let entry = entry.map_err(|cause| {
            if end + BLOCK > version.len { cut_short() } else { damaged(end, &cause) }
        })?;
        let range =
            entry.raw_file_position()..entry.raw_file_position().saturating_add(entry.size());
        if range.end > version.len {
            return Err(cut_short());
        }
        end = range.end.next_multiple_of(BLOCK);
        let (name, kind) = (entry.path_bytes(), entry.header().entry_type());
        let Some((own_key, extension)) = split(&name).filter(|_| !kind.is_dir()) else { continue };
        let is_meant = |choices: &String| {
            choices.split(';').any(|choice| choice.as_bytes().eq_ignore_ascii_case(extension))
        };
        if own_key != key {
            finish(
                &std::mem::replace(&mut key, own_key.into()),
                &mut found,
                std::mem::take(&mut is_near),
                rows,
            );
        }
        if !wanted.iter().any(is_meant) {
            // As for `St. Bernard.jpg`, which must not go missing unnoticed.
            let last = extension.rsplit(|&byte| byte == b'.').next().unwrap_or_default();
            let mut choices = wanted.iter().flat_map(|choices| choices.split(';'));
            is_near |= choices.any(|choice| choice.as_bytes().eq_ignore_ascii_case(last))
                && is_usable(&name);
            let extension = String::from_utf8_lossy(extension).into_owned();
            others.extend((others.len() < 8 && !others.contains(&extension)).then_some(extension));
            continue;
        }
        let (is_usable, name) = (is_usable(&name), String::from_utf8_lossy(&name));
        if !(kind.is_file() || kind.is_contiguous()) || !is_usable {
            return Err(format!(
                "its member {name:?} is not a plain file. Pack it again, with tar's --dereference and --hard-dereference"
            ));
        }
        for (found, _) in found.iter_mut().zip(wanted).filter(|(_, choices)| is_meant(choices)) {
            if found.replace((range.clone(), extension.into())).is_some() {
                return Err(format!(
                    "its sample has two members like {name:?}. Give each sample its own name, up to the first dot"
                ));
            }
        }
    }
    finish(&key, &mut found, is_near, rows);
    check_end(archive.into_inner(), end, version.len)?;
    if version.len - end > USUAL_PADDING {
        let (name, zeros) = (crate::without_secrets(path), version.len - end);
        tracing::warn!(
            "{name:?} ends in {zeros} bytes of zeros. If its download was interrupted, samples are missing"
        );
    }
    if rows.len() == 0 && !others.is_empty() {
        return Err(format!(
            "no member ends in {wanted:?}; they end in {others:?}. Name those in fields"
        ));
    }
    Ok(())
}

/// The key ends at the first dot of the file's name.
fn split(name: &[u8]) -> Option<(&[u8], &[u8])> {
    let start = memchr::memrchr(b'/', name).map_or(0, |slash| slash + 1);
    let dot = start + memchr::memchr(b'.', &name[start..]).filter(|&dot| dot > 0)?;
    Some((&name[..dot], &name[dot + 1..]))
}

fn is_usable(name: &[u8]) -> bool {
    name.len() <= MAX_NAME_BYTES && memchr::memchr2(0, SEPARATOR, name).is_none()
}

/// With `is_near`, it is a sample even if it has no member.
fn finish(key: &[u8], found: &mut [Option<Found>], is_near: bool, rows: &mut Packed) {
    if !is_near && found.iter().all(Option::is_none) {
        return;
    }
    let mut row = key.to_vec();
    for member in found {
        row.push(SEPARATOR);
        if let Some((range, extension)) = member.take() {
            row.extend(format!("{},{},", range.start, range.end).bytes().chain(extension));
        }
    }
    rows.push(&row, NO_LABEL);
}

/// The inner error is for a shard that is compressed.
fn check_is_plain(stream: &mut (impl Read + Seek)) -> io::Result<Result<(), String>> {
    let mut start = Vec::new();
    stream.take(BLOCK).read_to_end(&mut start)?;
    stream.rewind()?;
    let command =
        match start[..] {
            _ if start.get(257..262) == Some(b"ustar") => return Ok(Ok(())),
            [0x1f, 0x8b, ..] => "gunzip",
            [b'B', b'Z', b'h', ..] => "bunzip2",
            [0xfd, b'7', b'z', b'X', b'Z', ..] => "unxz",
            [0x28, 0xb5, 0x2f, 0xfd, ..] => "unzstd",
            [b'P', b'K', 3, 4, ..] => return Ok(Err(
                "it is a zip file. Unpack it with `unzip`, and pack it with `tar --sort=name -cf`"
                    .into(),
            )),
            _ => return Ok(Ok(())),
        };
    Ok(Err(format!(
        "it is compressed, so its samples cannot be read by their places. Unpack it to a plain .tar with `{command}`"
    )))
}

/// An archive ends in zeros. Without them it may have lost samples, and anything after them would be.
fn check_end(mut stream: impl Read + Seek, end: u64, len: u64) -> Result<(), String> {
    if end + BLOCK > len {
        return Err(cut_short());
    }
    let mut rest = Vec::new();
    stream
        .seek(SeekFrom::Start(end))
        .and_then(|_| stream.take(1 << 20).read_to_end(&mut rest))
        .map_err(unreadable)?;
    match rest.iter().all(|&byte| byte == 0) && end + rest.len() as u64 == len {
        true => Ok(()),
        false => Err(format!(
            "it goes on after its end at byte {end}, as when tar files are joined or partly written. Pack or fetch it again"
        )),
    }
}

fn cut_short() -> String {
    "the shard is cut short, as after an interrupted download or copy. Fetch it again".into()
}

fn damaged(offset: u64, cause: &io::Error) -> String {
    let cause: String = cause.to_string().escape_debug().take(200).collect();
    format!("it cannot be read as a tar file at byte {offset} ({cause}). Fetch it again")
}

pub(super) fn unreadable(cause: io::Error) -> String {
    format!(
        "it cannot be read: {cause}. Check the permissions and the pattern, in which only braces expand"
    )
}
