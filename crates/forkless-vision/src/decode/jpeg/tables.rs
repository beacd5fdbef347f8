//! A Huffman table, for `huffman`. It is laid out so that one look-up gives the whole length of a
//! symbol, or of several symbols.

const LOOKUP_BITS: u32 = 11;
pub(super) const END_OF_BLOCK: u8 = 128;
pub(super) const INVALID: u8 = 255;

/// A table as the file defines it: how many codes have each length from 1 to 16, and their symbols.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Definition<'a> {
    pub counts: &'a [u8; 16],
    pub symbols: &'a [u8; 256],
}

#[derive(Clone, Copy)]
#[repr(C, align(4))]
pub(super) struct Symbol {
    /// The bits of the code and of the value after it. 0 in the look-up for a longer code.
    pub len: u8,
    /// How many places further its coefficient is, or `END_OF_BLOCK`, or `INVALID`.
    pub advance: u8,
    /// Added to those bits, it takes the code away and gives the value its sign.
    bias: i16,
}

impl Symbol {
    const LONG: Self = Self { len: 0, advance: 0, bias: 0 };
    const UNKNOWN: Self = Self { len: 1, advance: INVALID, bias: 0 };

    /// What a code means before a value that starts with 0, which is negative, and before one that
    /// starts with 1.
    fn pair(code: u32, code_len: u8, symbol: u8, is_dc: bool) -> [Self; 2] {
        let (advance, value_len) = match (symbol >> 4, symbol & 15) {
            (0, len @ ..=11) if is_dc => (0, len),
            _ if is_dc => return [Self::UNKNOWN; 2],
            (15, 0) => (16, 0),
            (_, 0) => (END_OF_BLOCK, 0),
            (zeros, len @ ..=11) => (zeros + 1, len),
            _ => return [Self::UNKNOWN; 2],
        };
        [1 - (1 << value_len), 0].map(|offset: i32| {
            let bias = (offset - (code << value_len) as i32) as i16;
            Self { len: code_len + value_len, advance, bias }
        })
    }

    /// The value that follows the code at the top of `bits`.
    #[inline(always)]
    pub fn value(self, bits: u64) -> i16 {
        ((bits >> (self.len.wrapping_neg() & 63)) as i16).wrapping_add(self.bias)
    }
}

/// As many symbols as one look-up can see, taken together, for a block whose values are not wanted.
#[derive(Clone, Copy)]
#[repr(C, align(2))]
pub(super) struct Run {
    pub len: u8,
    /// At most 63, which no block has room for, plus `END_OF_BLOCK` if that is its last symbol.
    pub advance: u8,
}

impl Run {
    const EMPTY: Self = Self { len: 0, advance: 0 };
    const TOO_FAR: Self = Self { len: 0, advance: 63 };

    fn after(self, first: Symbol) -> Self {
        let advance = (first.advance + (self.advance & !END_OF_BLOCK)).min(63);
        Self { len: first.len + self.len, advance: advance | self.advance & END_OF_BLOCK }
    }
}

pub(super) struct Table {
    /// The entries for `n` bits start at index `1 << n`. Every width is kept, since each is built
    /// from the narrower ones.
    runs: [Run; 2 << LOOKUP_BITS],
    lookup: [Symbol; 1 << LOOKUP_BITS],
    /// The longer codes: where each one's range ends, in ascending order.
    long: Vec<(u32, Symbol)>,
    /// The counts and symbols that it was made from, and whether it is for first coefficients.
    made_from: Option<([u8; 16], [u8; 256], bool)>,
}

impl Table {
    pub const EMPTY: Self = Self {
        runs: [Run::EMPTY; 2 << LOOKUP_BITS],
        lookup: [Symbol::LONG; 1 << LOOKUP_BITS],
        long: Vec::new(),
        made_from: None,
    };

    /// Makes it the table of `definition`, unless it is that already.
    pub fn define(&mut self, definition: Definition<'_>, is_dc: bool) {
        let made_from = Some((*definition.counts, *definition.symbols, is_dc));
        if self.made_from == made_from {
            return;
        }
        self.lookup.fill(Symbol::LONG);
        self.long.clear();
        let lens = (1..)
            .zip(definition.counts)
            .flat_map(|(len, &count)| std::iter::repeat_n(len, count.into()));
        // A code and the bit after it, filled out to 17 bits.
        let (mut start, mut codes) = (0, Vec::new());
        for (len, &symbol) in lens.zip(definition.symbols) {
            let pair = Symbol::pair(start >> (17 - len), len, symbol, is_dc);
            if !is_dc && u32::from(len) <= LOOKUP_BITS && pair[0].advance != INVALID {
                codes.push((start as usize >> (17 - len), len, pair[0]));
            }
            for symbol in pair {
                let end = (start + (1 << (16 - len))).min(1 << 17);
                if u32::from(len) < LOOKUP_BITS {
                    let slot = |code: u32| (code >> (17 - LOOKUP_BITS)) as usize;
                    self.lookup[slot(start)..slot(end)].fill(symbol);
                } else {
                    self.long.push((end, symbol));
                }
                start = end;
            }
        }
        if !is_dc {
            self.runs.fill(Run::EMPTY);
            (1..=LOOKUP_BITS as u8).for_each(|width| self.make_runs(width, &codes));
        }
        self.made_from = made_from;
    }

    /// `codes` has each one's bits, their number and its symbol, the shortest first.
    fn make_runs(&mut self, width: u8, codes: &[(usize, u8, Symbol)]) {
        let (narrower, runs) = self.runs.split_at_mut(1 << width);
        if u32::from(width) == LOOKUP_BITS {
            runs.fill(Run::TOO_FAR);
        }
        for &(code, len, symbol) in codes.iter().take_while(|code| code.1 <= width) {
            let Some(runs) = runs[..1 << width].chunks_mut(1 << (width - len)).nth(code) else {
                return;
            };
            if symbol.advance == END_OF_BLOCK || symbol.len >= width {
                runs.fill(Run { len: symbol.len, advance: symbol.advance });
                continue;
            }
            let count = 1 << (width - symbol.len);
            for runs in runs.chunks_mut(count) {
                let rests = runs.iter_mut().zip(&narrower[count..]);
                rests.for_each(|(run, rest)| *run = rest.after(symbol));
            }
        }
    }

    #[inline(always)]
    pub fn peek_run(&self, bits: u64) -> Run {
        self.runs[(1 << LOOKUP_BITS) + (bits >> (64 - LOOKUP_BITS)) as usize]
    }

    #[inline(always)]
    pub fn peek(&self, bits: u64) -> Symbol {
        let symbol = self.lookup[(bits >> (64 - LOOKUP_BITS)) as usize];
        if symbol.len == 0 { self.peek_long(bits) } else { symbol }
    }

    #[cold]
    fn peek_long(&self, bits: u64) -> Symbol {
        let at = self.long.partition_point(|&(end, _)| end <= (bits >> 47) as u32);
        self.long.get(at).map_or(Symbol::UNKNOWN, |&(_, symbol)| symbol)
    }
}
