//! Reads Arrow's streams and files, message by message. Of a batch, only the buffers of the wanted
//! columns' small values are read.

use std::{io, ops::Range, vec};

use arrow_ipc::{Message, MessageHeader, RecordBatch, convert::try_fb_to_schema, root_as_message};
use arrow_schema::Schema;

use super::{
    FEATURES,
    layouts::{Parts, listed},
};
use crate::table::{
    arrays::{Buffer, Sources},
    given::Heading,
    input::{Input, OpenInput, Window, damaged},
    rows::Rows,
};

const MOST_HEADER_BYTES: u64 = 64 << 20;
/// Most messages' headers are read with their length.
const USUAL_HEADER_BYTES: u64 = 4 << 10;
const MOST_BATCH_ROWS: i64 = 1 << 32;

struct Messages {
    input: OpenInput,
    window: Window,
    position: u64,
}

/// The parts that a batch lists.
struct Listing {
    source: u32,
    body: Range<u64>,
    null_counts: vec::IntoIter<i64>,
    /// Each one's offset in the body, and its length.
    buffers: vec::IntoIter<[i64; 2]>,
    view_buffers: vec::IntoIter<i64>,
}

impl Messages {
    /// With the schema, which is the first message.
    fn open(input: &Input) -> io::Result<(Self, Schema)> {
        let mut messages = Self { input: input.open()?, window: Window::default(), position: 0 };
        // A file is a stream after its name and some padding.
        let start = messages.bytes(0, messages.input.len().min(72))?;
        let first = start.chunks(8).position(|word| word.starts_with(&[0xff; 4]));
        messages.position = 8 * first.ok_or_else(|| damaged("it has no schema"))? as u64;
        let schema = messages.next()?.and_then(|(message, _)| message.header_as_schema());
        let schema = schema.ok_or_else(|| damaged("it has no schema"))?;
        if !schema.endianness().equals_to_target_endianness() {
            return Err(io::Error::other("it is big-endian. Write it again on this machine"));
        }
        let schema = try_fb_to_schema(schema).map_err(|error| damaged(&error.to_string()))?;
        Ok((messages, schema))
    }

    fn bytes(&mut self, start: u64, len: u64) -> io::Result<&[u8]> {
        self.window.move_to(&self.input, start, len, start + USUAL_HEADER_BYTES)?;
        Ok(&self.window.after(start)[..len as usize])
    }

    /// A message, and where its body is. A stream without its end mark has been cut.
    fn next(&mut self) -> io::Result<Option<(Message<'_>, Range<u64>)>> {
        let prefix: [u32; 2] = bytemuck::pod_read_unaligned(self.bytes(self.position, 8)?);
        let len = u64::from(prefix[1]);
        if prefix[0] != u32::MAX || len > MOST_HEADER_BYTES {
            return Err(damaged("a batch does not follow the one before it"));
        }
        if len == 0 {
            return Ok(None);
        }
        let start = self.position + 8;
        self.bytes(start, len)?;
        let message = root_as_message(&self.window.after(start)[..len as usize]);
        let message = message.map_err(|_| damaged("a batch's header is not valid"))?;
        let end = u64::try_from(message.bodyLength()).ok().map(|body| start + len + body);
        self.position = end
            .filter(|&end| end <= self.input.len())
            .ok_or_else(|| damaged("it ends too early"))?;
        Ok(Some((message, start + len..self.position)))
    }
}

impl Listing {
    fn of(batch: &RecordBatch<'_>, source: u32, body: Range<u64>) -> Self {
        let nodes = batch.nodes().into_iter().flatten().map(|node| node.null_count());
        let buffers = batch.buffers().into_iter().flatten().map(|one| [one.offset(), one.length()]);
        let view_buffers = batch.variadicBufferCounts().into_iter().flatten();
        Self {
            source,
            body,
            null_counts: Vec::from_iter(nodes).into_iter(),
            buffers: Vec::from_iter(buffers).into_iter(),
            view_buffers: Vec::from_iter(view_buffers).into_iter(),
        }
    }
}

fn unlike_its_schema() -> io::Error {
    damaged("a batch does not fit the schema")
}

impl Parts for Listing {
    fn begin(&mut self) -> io::Result<bool> {
        Ok(self.null_counts.next().ok_or_else(unlike_its_schema)? != 0)
    }

    fn buffer(&mut self) -> io::Result<Buffer> {
        let [offset, len] = self.buffers.next().ok_or_else(unlike_its_schema)?.map(|n| n as u64);
        if offset.saturating_add(len) > self.body.end - self.body.start {
            return Err(unlike_its_schema());
        }
        Ok(Buffer::in_file(self.source, self.body.start + offset, len))
    }

    fn view_buffers(&mut self) -> io::Result<u64> {
        Ok(self.view_buffers.next().ok_or_else(unlike_its_schema)? as u64)
    }
}

fn names_in(schema: &Schema) -> Vec<String> {
    schema.fields().iter().map(|field| field.name().clone()).collect()
}

pub(in crate::table) fn heading(input: &Input) -> io::Result<Heading> {
    let (_, schema) = Messages::open(input)?;
    Ok(Heading { names: names_in(&schema), features: schema.metadata().get(FEATURES).cloned() })
}

pub(in crate::table) fn read(inputs: &[Input], source: u32, rows: &mut Rows<'_>) -> io::Result<()> {
    let (mut messages, schema) = Messages::open(&inputs[source as usize])?;
    let positions = rows.positions_in(&names_in(&schema))?;
    let mut sources = Sources::new(inputs);
    while let Some((message, body)) = messages.next()? {
        if message.header_type() == MessageHeader::DictionaryBatch {
            continue;
        }
        let batch = message.header_as_record_batch().ok_or_else(unlike_its_schema)?;
        if batch.compression().is_some() {
            return Err(io::Error::other(
                "it is compressed Arrow, whose cells cannot be read by place. Save it with compression=\"uncompressed\", or as Parquet",
            ));
        }
        if !(0..MOST_BATCH_ROWS).contains(&batch.length()) {
            return Err(unlike_its_schema());
        }
        let mut listing = Listing::of(&batch, source, body);
        let arrays = schema.fields().iter().map(|field| listed(field.data_type(), &mut listing));
        let mut arrays = arrays.collect::<io::Result<Vec<_>>>()?;
        for row in 0..batch.length() as u64 {
            for &at in &positions {
                rows.push(&arrays[at].cell(row, &mut sources)?, 0)?;
            }
        }
    }
    Ok(())
}
