//! The entropy code of ordinary JPEGs, which is over half of libjpeg-turbo's decoding time.
//!
//! This is faster: one wide look-up gives a symbol's whole length, and blocks outside
//! the window are only measured. It handles clean data alone. At anything irregular it gives up,
//! and libjpeg's own decoder takes over, so damaged files come out as they do everywhere else.

use std::ops::Range;

use super::bits::{Bits, Scan, Window};

const LOOKUP_BITS: u32 = 11;
const END_OF_BLOCK: u8 = 128;
const INVALID: u8 = 255;

pub(super) type Block = [i16; 64];

/// A table as the file defines it: how many codes have each length from 1 to 16, and their symbols.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Definition<'a> {
    pub counts: &'a [u8; 16],
    pub symbols: &'a [u8; 256],
}

#[derive(Clone, Copy, Default)]
#[repr(C, align(4))]
struct Symbol {
    /// The bits of the code and of the value after it. 0 in the look-up for a longer code.
    len: u8,
    /// How many places further its coefficient is, or `END_OF_BLOCK`, or `INVALID`.
    advance: u8,
    /// Added to those bits, it takes the code away and gives the value its sign.
    bias: i16,
}

impl Symbol {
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
    fn value(self, bits: u64) -> i16 {
        ((bits >> (self.len.wrapping_neg() & 63)) as i16).wrapping_add(self.bias)
    }
}

struct Table {
    lookup: [Symbol; 1 << LOOKUP_BITS],
    /// The longer codes: where each one's range ends, in ascending order.
    long: Vec<(u32, Symbol)>,
}

impl Table {
    fn new(definition: Definition<'_>, is_dc: bool) -> Self {
        let mut table = Self { lookup: [Symbol::default(); 1 << LOOKUP_BITS], long: Vec::new() };
        let lens = (1..)
            .zip(definition.counts)
            .flat_map(|(len, &count)| std::iter::repeat_n(len, count.into()));
        // A code and the bit after it, filled out to 17 bits.
        let mut start = 0;
        for (len, &symbol) in lens.zip(definition.symbols) {
            for symbol in Symbol::pair(start >> (17 - len), len, symbol, is_dc) {
                let end = (start + (1 << (16 - len))).min(1 << 17);
                if u32::from(len) < LOOKUP_BITS {
                    let slot = |code: u32| (code >> (17 - LOOKUP_BITS)) as usize;
                    table.lookup[slot(start)..slot(end)].fill(symbol);
                } else {
                    table.long.push((end, symbol));
                }
                start = end;
            }
        }
        table
    }

    #[inline(always)]
    fn peek(&self, bits: u64) -> Symbol {
        let symbol = self.lookup[(bits >> (64 - LOOKUP_BITS)) as usize];
        if symbol.len == 0 { self.peek_long(bits) } else { symbol }
    }

    #[cold]
    fn peek_long(&self, bits: u64) -> Symbol {
        let at = self.long.partition_point(|&(end, _)| end <= (bits >> 47) as u32);
        self.long.get(at).map_or(Symbol::UNKNOWN, |&(_, symbol)| symbol)
    }
}

/// Where in a block each coefficient goes, in the order that they are coded.
const ZIGZAG: [u8; 64] = {
    let (mut order, mut at, mut diagonal) = ([0; 64], 0, 0);
    while diagonal < 15 {
        let mut step = 0;
        while step <= diagonal {
            let row = if diagonal % 2 == 1 { step } else { diagonal - step };
            if row < 8 && diagonal - row < 8 {
                order[at] = 8 * row + diagonal - row;
                at += 1;
            }
            step += 1;
        }
        diagonal += 1;
    }
    order
};

/// One of an MCU's blocks.
pub(super) struct BlockCoding<'a> {
    pub component: usize,
    pub dc: Definition<'a>,
    pub ac: Definition<'a>,
}

pub(super) struct Entropy<'a> {
    pub scan: Scan<'a>,
    tables: Vec<Table>,
    /// For each block of an MCU, its component and its two tables.
    blocks: Vec<(usize, [usize; 2])>,
    predictions: [i16; 4],
    column: usize,
    columns: usize,
    wanted: Range<usize>,
    restart_interval: usize,
    since_restart: usize,
    next_restart: u8,
}

impl<'a> Entropy<'a> {
    /// A row has `columns` MCUs, of which only those in `wanted` need their coefficients.
    pub fn new(
        data: &'a [u8],
        blocks: &[BlockCoding<'_>],
        restart_interval: usize,
        columns: usize,
        wanted: Range<usize>,
    ) -> Self {
        let (mut known, mut tables) = (Vec::new(), Vec::with_capacity(4));
        let mut table = |key| {
            known.iter().position(|other| *other == key).unwrap_or_else(|| {
                let (definition, is_dc) = key;
                known.push(key);
                tables.push(Table::new(definition, is_dc));
                tables.len() - 1
            })
        };
        let blocks = blocks
            .iter()
            .map(|block| (block.component, [table((block.dc, true)), table((block.ac, false))]))
            .collect();
        let (predictions, column, since_restart, next_restart) = Default::default();
        Self {
            scan: Scan::new(data),
            tables,
            blocks,
            predictions,
            column,
            columns,
            wanted,
            restart_interval,
            since_restart,
            next_restart,
        }
    }

    /// Decodes the next MCU into `blocks`, which are zero, or skips it if there are none.
    /// False if the data is irregular.
    #[inline(always)]
    pub fn next_mcu(&mut self, blocks: &mut [Block]) -> bool {
        if self.restart_interval > 0 && self.since_restart == self.restart_interval {
            if !self.scan.restart(self.next_restart) {
                return false;
            }
            (self.predictions, self.since_restart, self.next_restart) =
                ([0; 4], 0, (self.next_restart + 1) % 8);
        }
        self.since_restart += 1;
        let mut outputs =
            if self.wanted.contains(&self.column) { blocks } else { &mut [] }.iter_mut();
        self.column = if self.column + 1 == self.columns { 0 } else { self.column + 1 };

        self.scan.prepare_mcu();
        let (window, mut bits, mut is_regular) = (&*self.scan.window, self.scan.bits, true);
        for &(component, [dc, ac]) in &self.blocks {
            bits.refill(window);
            let symbol = self.tables[dc].peek(bits.next);
            let prediction = &mut self.predictions[component % 4];
            *prediction = prediction.wrapping_add(symbol.value(bits.next));
            bits.consume(symbol.len);
            is_regular &= symbol.advance != INVALID;
            is_regular &= match outputs.next() {
                Some(block) => {
                    block[0] = *prediction;
                    let store = |at: usize, value| block[usize::from(ZIGZAG[at]) % 64] = value;
                    coefficients(&self.tables[ac], window, &mut bits, store)
                }
                None => coefficients(&self.tables[ac], window, &mut bits, |_, _| ()),
            };
        }
        self.scan.bits = bits;
        is_regular && !self.scan.is_overrun()
    }
}

/// Reads a block's 63 other coefficients. One symbol's bits are ready. False if they are irregular.
#[inline(always)]
fn coefficients(
    table: &Table,
    window: &Window,
    bits: &mut Bits,
    mut store: impl FnMut(usize, i16),
) -> bool {
    let mut at = 0;
    let mut step = |bits: &mut Bits| {
        let (next, symbol) = (bits.next, table.peek(bits.next));
        bits.consume(symbol.len);
        at += usize::from(symbol.advance);
        if at < 63 {
            store(at, symbol.value(next));
            return None;
        }
        if at == 63 {
            store(at, symbol.value(next));
        }
        Some(at == 63 || symbol.advance == END_OF_BLOCK)
    };
    loop {
        if let Some(is_regular) = step(bits) {
            return is_regular;
        }
        // A refill lasts for two symbols.
        bits.refill(window);
        if let Some(is_regular) = step(bits) {
            return is_regular;
        }
    }
}
