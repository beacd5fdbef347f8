//! Reads the bits of a header, for `nal` and `vpx`. Bits past its end read as zero.

pub(super) struct Bits<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> Bits<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0 }
    }

    pub fn flag(&mut self) -> bool {
        let byte = self.bytes.get(self.position / 8).copied().unwrap_or(0);
        self.position += 1;
        byte << ((self.position - 1) % 8) >= 0x80
    }

    pub fn take(&mut self, count: u32) -> u64 {
        (0..count).fold(0, |value, _| value << 1 | u64::from(self.flag()))
    }

    pub fn skip(&mut self, count: u64) {
        self.position += count as usize;
    }

    /// An unsigned Exp-Golomb number.
    pub fn golomb(&mut self) -> u64 {
        let zeros = (0..32).take_while(|_| !self.flag()).count() as u32;
        (1 << zeros) - 1 + self.take(zeros)
    }

    pub fn skip_golombs(&mut self, count: u64) {
        for _ in 0..count {
            self.golomb();
        }
    }
}
