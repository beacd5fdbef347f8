//! Turns the bytes of manifests, COCO files and configs into text.
//!
//! Libraries decide the encoding: `encoding_rs_io` goes by a byte order mark, and `chardetng`
//! recognises Windows-1252. What they do not settle is an error.

use std::{
    borrow::Cow,
    io::{self, Read},
    path::Path,
};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::store::{open_stream, version_of};

/// How much of a file's start [`Charset::detect`] should be given.
pub(crate) const DETECTION_BYTES: usize = 1 << 20;
/// The detector is slow from the first byte that is not ASCII, so it gets only this much more.
const BYTES_AFTER_ASCII: usize = 16 << 10;

const NOT_UTF8: &str = "it is not UTF-8. Save the file as UTF-8 (in Excel, as \"CSV UTF-8\")";
const MIXED: &str = "it is UTF-8, but other lines are not. Save the whole file as UTF-8";

/// Converts UTF-16 that has a byte order mark, and drops any such mark. Other bytes pass unchanged.
pub fn as_utf8(reader: impl Read) -> io::Result<impl Read> {
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader))
}

/// The text of a whole file that has been read through [`as_utf8`], or the problem and its remedy.
pub fn text(bytes: &[u8]) -> Result<Cow<'_, str>, &'static str> {
    // UTF-16 without a byte order mark would pass for UTF-8 that is full of NULs.
    if bytes.contains(&0) {
        return Err(NOT_UTF8);
    }
    Charset::detect(bytes).decode(bytes)
}

/// `text` with the line ends of Windows and of old Macs as line feeds.
pub fn with_line_feeds(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// A file or an object, read through [`as_utf8`].
pub(crate) fn open_text(path: &Path) -> io::Result<impl Read> {
    as_utf8(open_stream(path, version_of(path)?)?)
}

/// The encoding of one file.
///
/// A manifest is decoded cell by cell, since a path may be raw bytes that are in no encoding.
#[derive(Clone, Copy)]
pub(crate) enum Charset {
    Utf8,
    Windows1252,
}

impl Charset {
    /// The encoding of a file that begins with `start`.
    pub fn detect(start: &[u8]) -> Self {
        let len = start.len().min(Encoding::ascii_valid_up_to(start) + BYTES_AFTER_ASCII);
        let is_whole_file = len == start.len() && len < DETECTION_BYTES;
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(&start[..len], is_whole_file);
        // A French domain tells it to expect a western language. It confuses the other legacy
        // encodings when a text has few accents, so none of them is accepted.
        let guess = detector.guess(Some(b"fr"), Utf8Detection::Allow);
        if guess == WINDOWS_1252 { Self::Windows1252 } else { Self::Utf8 }
    }

    /// A part of the file as text, or the problem and its remedy.
    pub fn decode(self, bytes: &[u8]) -> Result<Cow<'_, str>, &'static str> {
        match self {
            Self::Utf8 => str::from_utf8(bytes).map(Cow::from).map_err(|_| NOT_UTF8),
            // Every byte is valid Windows-1252, so the decoder would garble this without complaint.
            Self::Windows1252 if !bytes.is_ascii() && str::from_utf8(bytes).is_ok() => Err(MIXED),
            Self::Windows1252 => Ok(WINDOWS_1252.decode_without_bom_handling(bytes).0),
        }
    }
}
