//! Decodes a JPEG that is one strip or tile of a TIFF, for `tiff`.

use std::io::Cursor;

use super::{library::Decoder, markers};
use crate::{ImageError, Size, decode::Format};

const START: &[u8] = b"\xff\xd8";
const END: &[u8] = b"\xff\xd9";
/// Adobe's marker, but for its last byte, which says whether the colours are YCbCr.
const ADOBE: &[u8] = b"\xff\xee\0\x0eAdobe\0\x64\0\0\0\0";

/// Fills `rows` with `size` pixels. YCbCr becomes RGB, and any other samples stay as they are.
pub(in crate::decode) fn decode_chunk(
    tables: &[u8],
    data: &[u8],
    is_ycbcr: bool,
    size: Size,
    rows: &mut [u8],
) -> Result<(), ImageError> {
    // The TIFF says what the colours are, so its word replaces any in the chunk.
    let tables = after_application_markers(tables);
    let tables = tables.strip_suffix(END).unwrap_or(tables);
    let file = [START, ADOBE, &[is_ycbcr.into()], tables, after_application_markers(data)].concat();
    let Format::Jpeg(frame) = markers::probe(&mut Cursor::new(&file), false)?.format else {
        unreachable!("it is the header of a JPEG");
    };
    if frame.has_many_scans || frame.lossless {
        return Err(ImageError::unsupported("TIFF", "its JPEG is progressive or lossless"));
    }
    // The last strip may be coded as high as the others.
    let row_len = size.width * frame.sampling.len();
    let covers = frame.size.width == size.width && frame.size.height >= size.height;
    if !covers || row_len * size.height != rows.len() {
        let problem = format!("a strip or tile of {size} holds a JPEG of {}", frame.size);
        return Err(ImageError::damaged("TIFF", problem));
    }
    Decoder::start(&file, &frame, &mut [], 0..size.width)?.read(rows, row_len, size.height)
}

/// What follows a JPEG's start marker and the application markers after that.
fn after_application_markers(jpeg: &[u8]) -> &[u8] {
    let mut rest = jpeg.strip_prefix(START).unwrap_or(jpeg);
    while let [0xff, 0xe0..=0xef, high, low, ..] = *rest {
        rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default();
    }
    rest
}
