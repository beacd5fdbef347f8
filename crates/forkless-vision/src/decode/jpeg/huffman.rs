//! Decodes the entropy code of ordinary JPEGs, which is over half of libjpeg-turbo's decoding time.
//! `library` puts it in the place of libjpeg's own decoder.
//!
//! This is faster: one wide look-up gives a symbol's whole length, and blocks outside
//! the window are only measured. It handles clean data alone. At anything irregular it gives up,
//! and libjpeg's own decoder takes over, so damaged files come out as they do everywhere else.

use std::{cell::Cell, ops::Range};

use super::{
    bits::{Bits, Scan, Window},
    tables::{Definition, END_OF_BLOCK, INVALID, Table},
};

pub(super) type Block = [i16; 64];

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

thread_local! {
    /// The last file's tables. Most files have the same ones, and they take as long to make as a
    /// small picture takes to decode.
    static LAST_TABLES: Cell<Vec<Table>> = const { Cell::new(Vec::new()) };
}

/// One of an MCU's blocks.
pub(super) struct BlockCoding<'a> {
    pub component: usize,
    /// It is decoded so small that only its first coefficient counts.
    pub is_one_pixel: bool,
    pub dc: Definition<'a>,
    pub ac: Definition<'a>,
}

pub(super) struct Entropy<'a> {
    pub scan: Scan<'a>,
    tables: Vec<Table>,
    /// For each block of an MCU, its component, whether it is one pixel, and its two tables.
    blocks: Vec<(usize, bool, [usize; 2])>,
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
        let (mut known, mut tables) = (Vec::new(), LAST_TABLES.take());
        let mut table = |key| {
            known.iter().position(|other| *other == key).unwrap_or_else(|| {
                let (definition, is_dc) = key;
                if tables.len() == known.len() {
                    tables.push(Table::EMPTY);
                }
                tables[known.len()].define(definition, is_dc);
                known.push(key);
                known.len() - 1
            })
        };
        let blocks = blocks
            .iter()
            .map(|block| {
                (
                    block.component,
                    block.is_one_pixel,
                    [table((block.dc, true)), table((block.ac, false))],
                )
            })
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
        for &(component, is_one_pixel, [dc, ac]) in &self.blocks {
            bits.refill(window);
            let symbol = self.tables[dc].peek(bits.next);
            let prediction = &mut self.predictions[component % 4];
            *prediction = prediction.wrapping_add(symbol.value(bits.next));
            bits.consume(symbol.len);
            is_regular &= symbol.advance != INVALID;
            let mut output = outputs.next();
            output.iter_mut().for_each(|block| block[0] = *prediction);
            is_regular &= match output.filter(|_| !is_one_pixel) {
                Some(block) => {
                    let store = |at: usize, value| block[usize::from(ZIGZAG[at]) % 64] = value;
                    coefficients(&self.tables[ac], window, &mut bits, store)
                }
                None => skip_coefficients(&self.tables[ac], window, &mut bits),
            };
        }
        self.scan.bits = bits;
        is_regular && !self.scan.is_overrun()
    }
}

impl Drop for Entropy<'_> {
    fn drop(&mut self) {
        LAST_TABLES.set(std::mem::take(&mut self.tables));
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
    to_end_of_block(
        window,
        bits,
        #[inline(always)]
        |bits| next_symbol(table, bits, &mut at, &mut store),
    )
}

/// As `coefficients`, for a block that is not wanted.
#[inline(always)]
fn skip_coefficients(table: &Table, window: &Window, bits: &mut Bits) -> bool {
    let mut at = 0;
    to_end_of_block(
        window,
        bits,
        #[inline(always)]
        |bits| {
            let run = table.peek_run(bits.next);
            let to = at + usize::from(run.advance);
            if to < 63 {
                bits.consume(run.len);
                at = to;
                None
            } else if to.wrapping_sub(END_OF_BLOCK.into()) < 63 {
                bits.consume(run.len);
                Some(true)
            } else {
                next_symbol(table, bits, &mut at, |_, _| ())
            }
        },
    )
}

/// After the block's last symbol, says whether the block was regular.
#[inline(always)]
fn next_symbol(
    table: &Table,
    bits: &mut Bits,
    at: &mut usize,
    mut store: impl FnMut(usize, i16),
) -> Option<bool> {
    let (next, symbol) = (bits.next, table.peek(bits.next));
    bits.consume(symbol.len);
    *at += usize::from(symbol.advance);
    if *at < 63 {
        store(*at, symbol.value(next));
        return None;
    }
    if *at == 63 {
        store(*at, symbol.value(next));
    }
    Some(*at == 63 || symbol.advance == END_OF_BLOCK)
}

#[inline(always)]
fn to_end_of_block(
    window: &Window,
    bits: &mut Bits,
    mut step: impl FnMut(&mut Bits) -> Option<bool>,
) -> bool {
    loop {
        if let Some(is_regular) = step(bits) {
            return is_regular;
        }
        // A refill lasts for two steps.
        bits.refill(window);
        if let Some(is_regular) = step(bits) {
            return is_regular;
        }
    }
}
