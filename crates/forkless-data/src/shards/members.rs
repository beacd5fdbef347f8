//! Reads one shard's tar headers, and groups its members into samples as WebDataset does. It is
//! called for each shard while the index is made.

use std::{
    io::{self, Read, Seek, SeekFrom},
    ops::Range,
    path::Path,
};

use forkless_core::dataset_api::Trouble;

use super::sparse::{self, Stored};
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

/// Where a member is, the holes in it, and its extension.
type Found = (Range<u64>, Vec<Range<u64>>, Vec<u8>);

/// Adds a row for each sample: its key, and for each of `wanted` a member's `start,end,extension`
/// or nothing. In a sparse member, the start and the end of each hole follow `end`, after spaces.
pub(super) fn read(
    path: &Path,
    version: Version,
    wanted: &[String],
    rows: &mut Packed,
) -> Result<(), String> {
    let mut stream = open_stream(path, version).map_err(unreadable)?;
    check_is_uncompressed(&mut stream).map_err(unreadable)??;
    let mut archive = tar::Archive::new(stream);
    // These three describe the sample that is being collected.
    let mut key = Vec::new();
    let mut found = vec![None; wanted.len()];
    let mut has_misnamed_member = false;
    // Where the last member ends.
    let mut end = 0;
    // Some extensions that were not asked for, to show in an error.
    let mut other_extensions = Vec::new();
    for entry in archive.entries_with_seek().map_err(unreadable)?.raw(false) {
        let mut entry = entry.map_err(|cause| {
            if end + BLOCK > version.len { cut_short() } else { damaged(end, &cause) }
        })?;
        let Stored { name, range, holes } =
            sparse::locate(&mut entry, || open_stream(path, version))
                .map_err(|cause| damaged(end, &cause))?;
        if range.end > version.len {
            return Err(cut_short());
        }
        end = range.end.next_multiple_of(BLOCK);
        let kind = entry.header().entry_type();
        if kind.is_dir() || is_metadata(&name) {
            continue;
        }
        let Some((own_key, extension)) = split(&name) else { continue };
        let matches = |choices: &String| {
            choices.split(';').any(|choice| choice.as_bytes().eq_ignore_ascii_case(extension))
        };
        if own_key != key {
            push_sample(&key, &mut found, has_misnamed_member, rows);
            key = own_key.into();
            has_misnamed_member = false;
        }
        if !wanted.iter().any(matches) {
            // `St. Bernard.jpg` has the extension ` Bernard.jpg`. It must not go missing unnoticed.
            let last = extension.rsplit(|&byte| byte == b'.').next().unwrap_or_default();
            let mut choices = wanted.iter().flat_map(|choices| choices.split(';'));
            has_misnamed_member |= choices
                .any(|choice| choice.as_bytes().eq_ignore_ascii_case(last))
                && is_usable(&name);
            let extension = String::from_utf8_lossy(extension).into_owned();
            if other_extensions.len() < 8 && !other_extensions.contains(&extension) {
                other_extensions.push(extension);
            }
            continue;
        }
        let is_usable = is_usable(&name);
        let name = String::from_utf8_lossy(&name);
        if !(kind.is_file() || kind.is_contiguous() || kind.is_gnu_sparse()) || !is_usable {
            return Err(format!(
                "its member {name:?} is not a plain file. Pack it again, with tar's --dereference and --hard-dereference"
            ));
        }
        for (found, _) in found.iter_mut().zip(wanted).filter(|(_, choices)| matches(choices)) {
            if found.replace((range.clone(), holes.clone(), extension.into())).is_some() {
                return Err(format!(
                    "its sample has two members like {name:?}. Give each sample its own name, up to the first dot"
                ));
            }
        }
    }
    push_sample(&key, &mut found, has_misnamed_member, rows);
    check_end(archive.into_inner(), end, version.len)?;
    if rows.len() == 0 && !other_extensions.is_empty() {
        return Err(format!(
            "no member ends in {wanted:?}; they end in {other_extensions:?}. Name those in fields"
        ));
    }
    Ok(())
}

/// WebDataset skips a top-level file or folder with a name such as `__meta__`.
fn is_metadata(name: &[u8]) -> bool {
    let first = name.split(|&byte| byte == b'/').next().unwrap_or_default();
    first.strip_prefix(b"__").is_some_and(|rest| rest.ends_with(b"__"))
}

/// A member's place and its holes, from the `start` and `end` of its cell in a row.
pub(super) fn parse_place((start, end): (&str, &str)) -> Option<(Range<u64>, Vec<Range<u64>>)> {
    let mut numbers = end.split(' ').map_while(|number| number.parse().ok());
    let range = start.parse().ok()?..numbers.next()?;
    Some((range, std::iter::from_fn(|| Some(numbers.next()?..numbers.next()?)).collect()))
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

/// Adds a sample's row, and empties `found`. A key with none of the wanted members gets no row,
/// unless it `has_misnamed_member`: then it gets one, so that loading it reports what is missing.
fn push_sample(
    key: &[u8],
    found: &mut [Option<Found>],
    has_misnamed_member: bool,
    rows: &mut Packed,
) {
    if !has_misnamed_member && found.iter().all(Option::is_none) {
        return;
    }
    let mut row = key.to_vec();
    for member in found {
        row.push(SEPARATOR);
        if let Some((range, holes, extension)) = member.take() {
            row.extend(format!("{},{}", range.start, range.end).bytes());
            for hole in holes {
                row.extend(format!(" {} {}", hole.start, hole.end).bytes());
            }
            row.push(b',');
            row.extend(extension);
        }
    }
    rows.push(&row, NO_LABEL);
}

/// The inner error is for a shard that is compressed.
fn check_is_uncompressed(stream: &mut (impl Read + Seek)) -> io::Result<Result<(), String>> {
    let mut start = Vec::new();
    stream.take(BLOCK).read_to_end(&mut start)?;
    stream.rewind()?;
    if start.get(257..262) == Some(b"ustar") {
        return Ok(Ok(()));
    }
    let command =
        match start[..] {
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

/// An archive ends in zeros. If they are missing, samples may have been lost. If anything follows
/// them, the samples in that part would be left out.
fn check_end(mut stream: impl Read + Seek, end: u64, len: u64) -> Result<(), String> {
    if end + BLOCK > len {
        return Err(cut_short());
    }
    let mut rest = Vec::new();
    stream
        .seek(SeekFrom::Start(end))
        .and_then(|_| stream.take(1 << 20).read_to_end(&mut rest))
        .map_err(unreadable)?;
    if rest.iter().any(|&byte| byte != 0) {
        return Err(format!(
            "it goes on after its end at byte {end}, as when tar files are joined or partly written. Pack or fetch it again"
        ));
    }
    if len - end > USUAL_PADDING {
        return Err(format!(
            "it ends in {} bytes of zeros, as when a download has reserved its room and then stopped. \
             Fetch it again, or if it is whole, pack it with tar's usual blocking factor",
            len - end
        ));
    }
    Ok(())
}

/// Whether the shard has more zeros at its end than an archive needs, or cannot be read.
pub(super) fn may_be_incomplete(path: &Path, version: Version) -> bool {
    let Some(start) = version.len.checked_sub(USUAL_PADDING + BLOCK) else { return false };
    let mut end = Vec::new();
    let read = open_stream(path, version).and_then(|mut stream| {
        stream.seek(SeekFrom::Start(start))?;
        stream.read_to_end(&mut end)
    });
    read.is_err() || end.iter().all(|&byte| byte == 0)
}

fn cut_short() -> String {
    "the shard is cut short, as after an interrupted download or copy. Fetch it again".into()
}

fn damaged(offset: u64, cause: &io::Error) -> String {
    let cause: String = cause.to_string().escape_debug().take(200).collect();
    format!("it cannot be read as a tar file at byte {offset} ({cause}). Fetch it again")
}

pub(super) fn unreadable(cause: io::Error) -> String {
    if let Some(trouble) = Trouble::of(&cause) {
        return format!("it cannot be read: {trouble}");
    }
    format!(
        "it cannot be read: {cause}. Check the permissions and the pattern, in which only braces expand"
    )
}
