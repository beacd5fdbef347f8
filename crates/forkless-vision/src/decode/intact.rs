//! Tells whether a JPEG or a PNG is so ordinary and so whole that Pillow's decoder cannot fail on it.
//! Only then may Python put off its decoding, since an error would come at another line of the user's code.

use crate::Size;

/// What an intact file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Intact {
    /// Whether it is a JPEG, and not a PNG.
    pub is_jpeg: bool,
    /// As stored.
    pub size: Size,
    /// Pillow's name for its kind of pixel.
    pub mode: &'static str,
}

const JPEG_START: &[u8] = b"\xff\xd8\xff";
const PNG_START: &[u8] = b"\x89PNG\r\n\x1a\n";

impl Intact {
    /// Whether a file with these first 8 bytes is worth reading for [`Self::of`].
    pub fn may_start_with(start: &[u8]) -> bool {
        start.starts_with(JPEG_START) || start.starts_with(PNG_START)
    }

    /// `None` for any file that is in doubt. No pixel is decoded.
    pub fn of(file: &[u8]) -> Option<Self> {
        if file.starts_with(JPEG_START) {
            Jpeg::default().read(&file[2..])
        } else {
            png(file.strip_prefix(PNG_START)?)
        }
    }
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

/// What a JPEG's segments have defined so far.
#[derive(Default)]
struct Jpeg<'a> {
    frame: Option<Intact>,
    is_progressive: bool,
    /// Each one's id, sampling factors and quantisation table.
    components: &'a [[u8; 3]],
    quantisation_tables: [bool; 4],
    /// For DC and for AC.
    huffman_tables: [[bool; 4]; 2],
    scans: usize,
}

impl<'a> Jpeg<'a> {
    fn read(mut self, mut rest: &'a [u8]) -> Option<Intact> {
        loop {
            let &[0xff, marker] = rest.split_off(..2)? else { return None };
            if marker == 0xd9 {
                return self.frame.filter(|_| self.scans > 0);
            }
            let len = u16::from_be_bytes(*rest.first_chunk()?);
            let payload = rest.split_off(..len.into())?.get(2..)?;
            match marker {
                0xc0..=0xc2 => self.read_frame(marker, payload)?,
                0xc4 => self.read_huffman_tables(payload)?,
                0xdb => self.read_quantisation_tables(payload)?,
                0xdd => require(payload.len() == 2)?,
                0xda => {
                    self.read_scan(payload)?;
                    rest = after_entropy_code(rest)?;
                }
                0xe0..=0xef | 0xfe => require(!is_cut_metadata(payload))?,
                _ => return None,
            }
        }
    }

    fn read_frame(&mut self, marker: u8, payload: &'a [u8]) -> Option<()> {
        let (&[8, h0, h1, w0, w1, count], components) = payload.split_first_chunk()? else {
            return None;
        };
        require(self.frame.is_none() && components.len() == 3 * usize::from(count))?;
        self.components = components.as_chunks().0;
        let mode = match self.components {
            [[_, 0x11 | 0x12 | 0x21 | 0x22, _]] => "L",
            [[y, 0x11 | 0x12 | 0x21 | 0x22, _], [u, 0x11, _], [v, 0x11, _]]
                if y != u && u != v && y != v =>
            {
                "RGB"
            }
            _ => return None,
        };
        let [height, width] = [[h0, h1], [w0, w1]].map(u16::from_be_bytes);
        require([height, width].iter().all(|side| (1..=65_500).contains(side)))?;
        self.is_progressive = marker == 0xc2;
        let size = Size::new(height.into(), width.into());
        self.frame = Some(Intact { is_jpeg: true, size, mode });
        Some(())
    }

    fn read_quantisation_tables(&mut self, mut payload: &[u8]) -> Option<()> {
        while let Some(&kind) = payload.split_off_first() {
            require(kind >> 4 <= 1)?;
            payload.split_off(..64 << (kind >> 4))?;
            *self.quantisation_tables.get_mut(usize::from(kind & 15))? = true;
        }
        Some(())
    }

    fn read_huffman_tables(&mut self, mut payload: &[u8]) -> Option<()> {
        while let Some(&kind) = payload.split_off_first() {
            let counts = payload.split_off(..16)?;
            let symbols = payload.split_off(..counts.iter().map(|&n| usize::from(n)).sum())?;
            // The codes must leave room, since none may consist of ones alone.
            let used = counts.iter().fold(0_u32, |used, &count| 2 * used + u32::from(count));
            require(used < 1 << 16 && symbols.len() <= 256)?;
            require(kind >> 4 == 1 || symbols.iter().all(|&bits| bits <= 15))?;
            let of_class = self.huffman_tables.get_mut(usize::from(kind >> 4))?;
            *of_class.get_mut(usize::from(kind & 15))? = true;
        }
        Some(())
    }

    fn read_scan(&mut self, payload: &[u8]) -> Option<()> {
        let (&count, rest) = payload.split_first()?;
        let (chosen, &[first, last, bits]) = rest.split_last_chunk()?;
        require(count > 0 && chosen.len() == 2 * usize::from(count))?;
        let (high_bit, low_bit) = (bits >> 4, bits & 15);
        self.scans += 1;
        require(if self.is_progressive {
            let is_a_band = if first == 0 { last == 0 } else { first <= last && count == 1 };
            let refines = high_bit == 0 || high_bit == low_bit + 1;
            is_a_band && last < 64 && refines && low_bit <= 13 && self.scans <= 100
        } else {
            let has_all = usize::from(count) == self.components.len();
            has_all && self.scans == 1 && (first, last, bits) == (0, 63, 0)
        })?;
        // libjpeg takes them only in the frame's order.
        let mut components = self.components.iter();
        for &[id, tables] in chosen.as_chunks().0 {
            let [_, _, quantisation] = *components.find(|component| component[0] == id)?;
            require(*self.quantisation_tables.get(usize::from(quantisation))?)?;
            let has_dc = *self.huffman_tables[0].get(usize::from(tables >> 4))?;
            let has_ac = *self.huffman_tables[1].get(usize::from(tables & 15))?;
            require((has_dc || first > 0 || high_bit > 0) && (has_ac || last == 0))?;
        }
        // An image whose first scan lacks a component may never get that one's table.
        require(self.scans > 1 || usize::from(count) == self.components.len())
    }
}

/// From the first marker that is not a restart.
fn after_entropy_code(code: &[u8]) -> Option<&[u8]> {
    let ends_it = |at: &usize| !matches!(code.get(at + 1), Some(0 | 0xd0..=0xd7));
    memchr::memchr_iter(0xff, code).find(ends_it).map(|at| &code[at..])
}

/// Pillow refuses a file in which one of these is too short for the fields that it reads.
fn is_cut_metadata(payload: &[u8]) -> bool {
    let least = [(&b"JFIF"[..], 14), (b"Adobe", 12), (b"ICC_PROFILE", 14), (b"Photoshop", 26)];
    least.iter().any(|&(name, len)| payload.starts_with(name) && payload.len() < len)
}

fn png(mut rest: &[u8]) -> Option<Intact> {
    let mut next_chunk = || {
        let len = u32::from_be_bytes(*rest.split_off(..4)?.first_chunk()?);
        let chunk = rest.split_off(..4 + len as usize)?;
        require(crc32fast::hash(chunk).to_be_bytes() == rest.split_off(..4)?)?;
        chunk.split_first_chunk::<4>()
    };
    let (b"IHDR", &[w0, w1, w2, w3, h0, h1, h2, h3, depth, colour, 0, 0, 0 | 1]) = next_chunk()?
    else {
        return None;
    };
    let mode = match (depth, colour) {
        (8, 0) => "L",
        (8, 2) => "RGB",
        (1 | 2 | 4 | 8, 3) => "P",
        (8, 4) => "LA",
        (8, 6) => "RGBA",
        _ => return None,
    };
    let [height, width] = [[h0, h1, h2, h3], [w0, w1, w2, w3]].map(u32::from_be_bytes);
    let size = Size::new(height as usize, width as usize);
    let (mut runs_of_pixels, mut was_pixels) = (0, false);
    loop {
        let (name, data) = next_chunk()?;
        runs_of_pixels += usize::from(name == b"IDAT" && !was_pixels);
        was_pixels = name == b"IDAT";
        require(match name {
            b"IEND" => break,
            b"PLTE" => data.len().is_multiple_of(3) && data.len() <= 3 * 256,
            b"IDAT" | b"tIME" | b"bKGD" | b"sBIT" | b"eXIf" => true,
            b"tEXt" => data.len() < 1 << 20,
            // Pillow refuses one that inflates to over a megabyte.
            b"iCCP" | b"iTXt" | b"zTXt" => data.len() < 1000,
            b"sRGB" => data.len() == 1,
            b"gAMA" => data.len() == 4,
            b"pHYs" => data.len() == 9,
            b"cHRM" => data.len() == 32,
            _ => false,
        })?;
    }
    require(runs_of_pixels == 1 && size.area() > 0)?;
    Some(Intact { is_jpeg: false, size, mode })
}
