//! Reads a JPEG's markers up to its first scan, for `probe`. It seeks past those that it does not
//! need, so that an image's memory is known before any is taken.

use std::io::{BufRead, Seek};

use super::Frame;
use crate::{
    ImageError, Size,
    decode::{Format, Header, orientation},
};

const START_OF_SCAN: u8 = 0xda;
const END_OF_IMAGE: u8 = 0xd9;
const APP1: u8 = 0xe1;
const XMP_START: &[u8] = b"http://ns.adobe.com/xap/1.0/\0";

pub(in crate::decode) fn probe(
    reader: &mut (impl BufRead + Seek),
    wants_exif: bool,
) -> Result<Header, ImageError> {
    let mut frame = None;
    let mut has_exif = false;
    let mut in_exif = None;
    let mut in_xmp = None;
    let mut position = 0;
    let mut payload = Vec::new();
    loop {
        let marker = next_marker(reader, &mut position)?;
        match marker {
            0x01 | 0xd0..=0xd8 => continue,
            END_OF_IMAGE => return Err(ImageError::damaged("JPEG", "it ends before any pixels")),
            _ => {}
        }
        let mut len = [0; 2];
        reader.read_exact(&mut len)?;
        let len = u16::from_be_bytes(len).saturating_sub(2);
        position += 2 + usize::from(len);

        let starts_frame = matches!(marker, 0xc0..=0xcf) && !matches!(marker, 0xc4 | 0xc8 | 0xcc);
        let may_be_exif = marker == APP1 && wants_exif && in_exif.is_none();
        if !(starts_frame || may_be_exif || marker == START_OF_SCAN) {
            reader.seek_relative(len.into())?;
            continue;
        }
        payload.resize(len.into(), 0);
        reader.read_exact(&mut payload)?;
        if starts_frame {
            frame = Some(parse_frame(marker, &payload)?);
        } else if may_be_exif {
            if payload.starts_with(b"Exif\0") && !std::mem::replace(&mut has_exif, true) {
                in_exif = orientation::in_exif(&payload);
            } else if payload.starts_with(XMP_START) {
                in_xmp = orientation::in_xmp(&payload);
            }
        } else {
            let mut frame: Frame =
                frame.ok_or_else(|| ImageError::damaged("JPEG", "it has no frame header"))?;
            frame.has_many_scans |=
                payload.first().is_some_and(|&n| usize::from(n) < frame.sampling.len());
            frame.first_scan_at = position;
            return Ok(Header {
                size: frame.size,
                orientation: orientation::choose(in_exif, || in_xmp),
                format: Format::Jpeg(frame),
            });
        }
    }
}

/// Skips any junk before the marker, as libjpeg does.
fn next_marker(reader: &mut impl BufRead, position: &mut usize) -> Result<u8, ImageError> {
    let mut byte = [0xff];
    loop {
        *position += reader.skip_until(0xff)?;
        while byte == [0xff] {
            reader.read_exact(&mut byte)?;
            *position += 1;
        }
        if byte != [0] {
            return Ok(byte[0]);
        }
        byte = [0xff];
    }
}

fn parse_frame(marker: u8, payload: &[u8]) -> Result<Frame, ImageError> {
    let malformed = || ImageError::damaged("JPEG", "its frame header is malformed");
    let (&[precision, h0, h1, w0, w1, count], components) =
        payload.split_first_chunk().ok_or_else(malformed)?;
    let sampling: smallvec::SmallVec<_> =
        components.as_chunks().0.iter().map(|[_, hv, _]| [hv >> 4, hv & 15]).collect();
    if sampling.len() != usize::from(count)
        || sampling.iter().flatten().any(|factor| !(1..=4).contains(factor))
    {
        return Err(malformed());
    }
    if precision != 8 || !matches!(count, 1 | 3 | 4) {
        return Err(ImageError::unsupported(
            "JPEG",
            format!("{count} channels of {precision} bits"),
        ));
    }
    let size = Size::new(u16::from_be_bytes([h0, h1]).into(), u16::from_be_bytes([w0, w1]).into());
    Ok(Frame {
        size,
        divisor: 1,
        sampling,
        has_many_scans: marker & 3 == 2,
        lossless: marker & 3 == 3,
        first_scan_at: 0,
        libjpeg_only: false,
    })
}
