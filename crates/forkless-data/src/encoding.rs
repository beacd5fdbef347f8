//! Text as editors and spreadsheets save it.

use std::{
    borrow::Cow,
    io::{self, Cursor, Read},
    path::Path,
};

use encoding_rs::{UTF_16BE, UTF_16LE, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::store::{open_stream, version_of};

/// Converts UTF-16 and drops a byte order mark. Any other bytes pass unchanged.
pub fn as_utf8(mut reader: impl Read) -> io::Result<impl Read> {
    let mut start = Vec::new();
    (&mut reader).take(4).read_to_end(&mut start)?;
    let utf16_without_mark = match start[..] {
        [1..=255, 0, 1..=255, 0] => Some(UTF_16LE),
        [0, 1..=255, 0, 1..=255] => Some(UTF_16BE),
        _ => None,
    };
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.encoding(utf16_without_mark).utf8_passthru(true).strip_bom(true);
    Ok(decoder.build(Cursor::new(start).chain(reader)))
}

/// Bytes that are not UTF-8 are taken for Windows-1252.
pub fn text(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes)
        .map_or_else(|_| WINDOWS_1252.decode_without_bom_handling(bytes).0, Cow::from)
}

/// A file or an object, as UTF-8.
pub(crate) fn open_text(path: &Path) -> io::Result<impl Read> {
    as_utf8(open_stream(path, version_of(path)?)?)
}
