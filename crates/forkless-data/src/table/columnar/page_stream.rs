//! Goes through the body of a page that is uncompressed or in Snappy, a little at a time, and says
//! where its values are in the file.

use std::{io, ops::Range};

use super::page_header::varint;
use crate::{
    Packing, SnappyPart,
    store::snappy::{self, BLOCK, Tag},
    table::input::{OpenInput, Window, damaged},
};

/// No writer of Snappy makes more of one block.
const MOST_BLOCK_BYTES: u64 = 80 << 10;
const PLAIN_READ_BYTES: u64 = 4 << 10;
const SNAPPY_READ_BYTES: u64 = 512 << 10;
const REMOTE_READ_BYTES: u64 = 4 << 20;

pub(super) struct PageStream<'a> {
    input: &'a OpenInput,
    window: Window,
    /// What is left of the body in the file.
    rest: Range<u64>,
    block: Option<Block>,
}

/// The latest block of a Snappy stream.
#[derive(Default)]
struct Block {
    /// Where it is in the file.
    start: u64,
    bytes: Vec<u8>,
    tags: Vec<Tag>,
    /// How many of its bytes have been passed.
    position: usize,
    /// The bytes that the later blocks stand for.
    later: u64,
}

fn too_short() -> io::Error {
    damaged("a page is shorter than its values")
}

impl<'a> PageStream<'a> {
    pub fn new(input: &'a OpenInput, body: Range<u64>, is_snappy: bool) -> io::Result<Self> {
        let mut stream = Self { input, window: Window::default(), rest: body, block: None };
        if is_snappy {
            let mut start = stream.stored(10, SNAPPY_READ_BYTES)?;
            let before = start.len();
            let later = varint(&mut start).ok_or_else(too_short)?;
            let taken = before - start.len();
            stream.rest.start += taken as u64;
            stream.block = Some(Block { start: stream.rest.start, later, ..Block::default() });
        }
        Ok(stream)
    }

    /// The next bytes of the file, or as many as the body has left.
    fn stored(&mut self, len: u64, ahead: u64) -> io::Result<&[u8]> {
        let Range { start, end } = self.rest;
        let ahead = if self.input.is_remote() { REMOTE_READ_BYTES } else { ahead };
        let len = len.min(end - start);
        self.window.move_to(self.input, start, len, end.min(start + ahead))?;
        Ok(&self.window.after(start)[..len as usize])
    }

    /// Goes on to the next block if this one has been passed. It fails if that does not stand alone.
    fn refill(&mut self, block: &mut Block) -> io::Result<()> {
        if block.position < block.bytes.len() {
            return Ok(());
        }
        let len = block.later.min(BLOCK as u64) as usize;
        block.bytes.resize(len, 0);
        block.tags.clear();
        let stored = self.stored(MOST_BLOCK_BYTES, SNAPPY_READ_BYTES)?;
        let decoded = snappy::decode(stored, &mut block.bytes, |tag| block.tags.push(tag));
        let last = decoded.and(block.tags.last()).filter(|last| last.output_end == len);
        let stored_len = last.ok_or_else(too_short)?.input_end as u64;
        (block.start, block.position) = (self.rest.start, 0);
        block.later -= len as u64;
        self.rest.start += stored_len;
        Ok(())
    }

    /// Passes `len` bytes, and gives them to `visit` piece by piece.
    fn pass(
        &mut self,
        block: &mut Block,
        mut len: usize,
        mut visit: impl FnMut(&[u8]),
    ) -> io::Result<()> {
        while len > 0 {
            self.refill(block)?;
            let taken = len.min(block.bytes.len() - block.position);
            visit(&block.bytes[block.position..][..taken]);
            block.position += taken;
            len -= taken;
        }
        Ok(())
    }

    pub fn read(&mut self, len: u32) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if let Some(mut block) = self.block.take() {
            self.pass(&mut block, len as usize, |piece| bytes.extend_from_slice(piece))?;
            self.block = Some(block);
        } else {
            bytes.extend_from_slice(self.stored(len.into(), PLAIN_READ_BYTES)?);
            self.rest.start += bytes.len() as u64;
        }
        if bytes.len() == len as usize { Ok(bytes) } else { Err(too_short()) }
    }

    /// The length that comes before the levels and before each value.
    pub fn length(&mut self) -> io::Result<u32> {
        Ok(bytemuck::pod_read_unaligned(&self.read(4)?))
    }

    /// Passes the next value, and says how to read it again.
    pub fn locate(&mut self) -> io::Result<(Range<u64>, Packing)> {
        let len = self.length()?;
        let Some(mut block) = self.block.take_if(|_| len > 0) else {
            let range = self.rest.start..self.rest.start + u64::from(len);
            if range.end > self.rest.end {
                return Err(too_short());
            }
            self.rest.start = range.end;
            return Ok((range, Packing::Plain));
        };
        self.refill(&mut block)?;
        let (start, skip) = (block.start, block.position as u32);
        self.pass(&mut block, len as usize, |_| ())?;
        let last = block.tags[block.tags.partition_point(|tag| tag.output_end < block.position)];
        let unneeded = if last.is_literal { last.output_end - block.position } else { 0 };
        let end = block.start + (last.input_end - unneeded) as u64;
        self.block = Some(block);
        Ok((start..end, Packing::Snappy(SnappyPart { skip, len })))
    }
}
