//! Reads the bits of a JPEG scan, for `huffman`. The zero that follows each 0xFF is taken out ahead
//! of time, so that reading the bits needs no branch.

/// Small enough to stay in the nearest cache.
const WINDOW: usize = 8 << 10;
/// The most that one MCU reads: ten blocks of 64 symbols of 27 bits, and a refill.
const MCU_BYTES: usize = 10 * 64 * 27 / 8 + 16;

/// The next bits, highest first, and the place in the window that follows them.
#[derive(Clone, Copy, Default)]
pub(super) struct Bits {
    pub next: u64,
    count: u32,
    at: usize,
}

impl Bits {
    /// Makes at least 56 bits ready.
    #[inline(always)]
    pub fn refill(&mut self, window: &Window) {
        let bytes = window[self.at % WINDOW..].first_chunk().expect("the window has 8 spare bytes");
        self.next |= u64::from_be_bytes(*bytes) >> (self.count & 63);
        self.at += (63 - self.count as usize) >> 3;
        self.count |= 56;
    }

    #[inline(always)]
    pub fn consume(&mut self, bits: u8) {
        self.next <<= bits & 63;
        self.count -= u32::from(bits);
    }

    fn position(&self) -> usize {
        8 * self.at - self.count as usize
    }
}

pub(super) type Window = [u8; WINDOW + 8];

pub(super) struct Scan<'a> {
    /// What has not been copied into the window yet.
    pub rest: &'a [u8],
    pub window: Box<Window>,
    pub bits: Bits,
    len: usize,
    /// Whether `rest` starts with a marker.
    at_marker: bool,
}

impl<'a> Scan<'a> {
    pub fn new(data: &'a [u8]) -> Self {
        Self {
            rest: data,
            window: Box::new([0; WINDOW + 8]),
            bits: Bits::default(),
            len: 0,
            at_marker: false,
        }
    }

    /// Makes sure that the window holds a whole MCU, or all that there is before the next marker.
    #[inline(always)]
    pub fn prepare_mcu(&mut self) {
        if !self.at_marker && self.bits.at + MCU_BYTES > self.len {
            self.slide();
        }
    }

    /// Whether more bits have been taken than there were.
    #[inline(always)]
    pub fn is_overrun(&self) -> bool {
        self.bits.position() > 8 * self.len
    }

    /// Steps over restart marker `number`. False unless it comes right after the bits taken.
    pub fn restart(&mut self, number: u8) -> bool {
        self.prepare_mcu();
        let is_used_up = self.at_marker && self.bits.position().div_ceil(8) == self.len;
        let Some(rest) = self.rest.strip_prefix(&[0xff, 0xd0 + number]).filter(|_| is_used_up)
        else {
            return false;
        };
        (self.rest, self.bits, self.len, self.at_marker) = (rest, Bits::default(), 0, false);
        true
    }

    #[inline(never)]
    fn slide(&mut self) {
        let used = self.bits.position() / 8;
        self.window.copy_within(used..self.len, 0);
        self.len -= used;
        self.bits.at -= used;
        while self.len < WINDOW - MCU_BYTES && !self.at_marker {
            let part = &self.rest[..self.rest.len().min(WINDOW - MCU_BYTES - self.len)];
            let plain = memchr::memchr(0xff, part).unwrap_or(part.len());
            self.window[self.len..][..plain].copy_from_slice(&part[..plain]);
            self.len += plain;
            self.rest = &self.rest[plain..];
            match self.rest {
                [0xff, 0, rest @ ..] => {
                    self.window[self.len] = 0xff;
                    self.len += 1;
                    self.rest = rest;
                }
                [] | [0xff, ..] => self.at_marker = true,
                _ => {}
            }
        }
    }
}
