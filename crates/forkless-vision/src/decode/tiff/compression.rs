//! Decompresses one strip or tile of a TIFF, for `chunks`.

use std::io::{Read, Seek};

use super::{YCBCR, directory::Directory, fax, lzw, tag, unsupported};
use crate::{ImageError, Size, decode::jpeg};

const MAX_JPEG_TABLE_BYTES: u64 = 8 << 10;
/// Enough for the dictionary of xz's highest preset. Only the part that a chunk fills is touched.
const MAX_LZMA_KIBIBYTES: u32 = 66 << 10;

#[derive(Clone, PartialEq)]
pub(super) enum Compression {
    None,
    PackBits,
    Lzw,
    Deflate,
    Zstd,
    Lzma,
    Fax(fax::Scheme),
    /// `tables` is a JPEG file without pixels, or empty.
    Jpeg {
        tables: Vec<u8>,
        is_ycbcr: bool,
    },
}

impl Compression {
    pub fn read(
        directory: &Directory,
        reader: &mut (impl Read + Seek),
        photometric: u64,
    ) -> Result<Self, ImageError> {
        const TWO_DIMENSIONAL: u64 = 1;
        const ALLOWS_UNCOMPRESSED: u64 = 2;
        let code = directory.number(reader, tag::COMPRESSION)?.unwrap_or(1);
        let options = if code == 3 { tag::T4_OPTIONS } else { tag::T6_OPTIONS };
        let options = directory.number(reader, options)?.unwrap_or(0);
        Ok(match code {
            1 => Self::None,
            2 => Self::Fax(fax::Scheme::Runs),
            3 | 4 if options & ALLOWS_UNCOMPRESSED != 0 => {
                return Err(unsupported("a fax with uncompressed parts"));
            }
            3 if options & TWO_DIMENSIONAL != 0 => Self::Fax(fax::Scheme::Group3Mixed),
            3 => Self::Fax(fax::Scheme::Group3),
            4 => Self::Fax(fax::Scheme::Group4),
            5 => Self::Lzw,
            6 => return Err(unsupported("old-style JPEG compression")),
            7 => {
                let tables = directory.entry(tag::JPEG_TABLES);
                let tables = tables.map(|entry| entry.bytes(reader, MAX_JPEG_TABLE_BYTES));
                let tables = tables.transpose()?.unwrap_or_default();
                Self::Jpeg { tables, is_ycbcr: photometric == YCBCR }
            }
            8 | 32946 => Self::Deflate,
            32773 => Self::PackBits,
            34925 => Self::Lzma,
            50000 => Self::Zstd,
            _ => return Err(unsupported(format!("compression {code}"))),
        })
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::None => "no",
            Self::PackBits => "PackBits",
            Self::Lzw => "LZW",
            Self::Deflate => "Deflate",
            Self::Zstd => "zstd",
            Self::Lzma => "LZMA",
            Self::Fax(_) => "fax",
            Self::Jpeg { .. } => "JPEG",
        }
    }

    /// With the others, libtiff ignores the tag.
    pub fn takes_predictor(&self) -> bool {
        matches!(self, Self::Lzw | Self::Deflate | Self::Zstd | Self::Lzma)
    }

    /// Whether `decompress` can give only the first rows of a chunk.
    pub fn can_stop_early(&self) -> bool {
        matches!(self, Self::None | Self::PackBits | Self::Lzw | Self::Deflate | Self::Lzma)
    }

    /// What `decompress` allocates for a chunk of `size`, which has `len` bytes.
    pub fn heap(&self, size: Size, len: u64, file_len: u64) -> u64 {
        match self {
            Self::None | Self::PackBits | Self::Lzw => 0,
            Self::Deflate => 128 << 10,
            Self::Zstd => 256 << 10,
            Self::Lzma => (256 << 10) + len.min(u64::from(MAX_LZMA_KIBIBYTES) << 10),
            // Two lists of the places where a row changes colour, as they grow.
            Self::Fax(_) => 48 * size.width as u64,
            // A copy of the chunk, and libjpeg's rows.
            Self::Jpeg { .. } => (256 << 10) + file_len + 256 * size.width as u64,
        }
    }

    /// Fills all of `rows`, each of which has `width` pixels in `row_len` bytes.
    pub fn decompress(
        &self,
        data: &[u8],
        width: usize,
        row_len: usize,
        rows: &mut [u8],
    ) -> Result<(), ImageError> {
        let result = match self {
            Self::None => {
                rows.copy_from_slice(&data[..rows.len()]);
                Some(())
            }
            Self::PackBits => unpack_bits(data, rows),
            Self::Lzw => lzw::decode(data, rows),
            Self::Deflate => flate2::bufread::ZlibDecoder::new(data).read_exact(rows).ok(),
            Self::Zstd => {
                let len = zstd::bulk::decompress_to_buffer(data, rows);
                len.is_ok_and(|len| len == rows.len()).then_some(())
            }
            Self::Lzma => {
                let mut reader =
                    lzma_rust2::XzReader::new_mem_limit(data, false, MAX_LZMA_KIBIBYTES);
                reader.read_exact(rows).ok()
            }
            Self::Fax(scheme) => scheme.decode(data, width, rows),
            Self::Jpeg { tables, is_ycbcr } => {
                let size = Size::new(rows.len() / row_len, width);
                return jpeg::decode_chunk(tables, data, *is_ycbcr, size, rows);
            }
        };
        result.ok_or_else(|| {
            ImageError::damaged("TIFF", format!("a strip or tile is not valid {}", self.name()))
        })
    }
}

fn unpack_bits(mut data: &[u8], mut output: &mut [u8]) -> Option<()> {
    while !output.is_empty() {
        let code = *data.split_off_first()? as i8;
        let len = output.len().min(usize::from(code.unsigned_abs()) + 1);
        match code {
            i8::MIN => {}
            0.. => output.split_off_mut(..len)?.copy_from_slice(data.split_off(..len)?),
            -127..0 => output.split_off_mut(..len)?.fill(*data.split_off_first()?),
        }
    }
    Some(())
}
