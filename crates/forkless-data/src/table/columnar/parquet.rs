//! Reads a Parquet file, row group by row group. The `parquet` crate decodes the columns of small
//! values, and `byte_arrays` finds the places of files.

use std::{
    cell::Cell as Shared,
    io::{self, BufReader, Read},
    sync::Arc,
};

use arrow_schema::DataType;
use bytes::Bytes;
use forkless_core::{Budget, Error};
use parquet::{
    arrow::{
        ProjectionMask,
        arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder},
    },
    errors::Result as ParquetResult,
    file::{
        metadata::{ColumnChunkMetaData, PageIndexPolicy},
        reader::{ChunkReader, Length},
    },
};

use super::{
    FEATURES,
    byte_arrays::{ByteArrays, Reserve, has_no_nulls, range_of},
    layouts::decoded,
    page::cause_of,
    page_header::{PageHeader, PageKind},
};
use crate::{
    table::{
        arrays::Sources,
        cell::{Cell, is_a_file},
        given::Heading,
        indexing::unreadable,
        input::{Input, OpenInput, Window, damaged},
        rows::Rows,
    },
    without_secrets,
};

/// A chunk of values up to this size is read with one request.
const SMALL_CHUNK_BYTES: u64 = 1 << 20;
/// Rows are decoded in batches of about this size.
const BATCH_BYTES: u64 = 1 << 20;
const MOST_BATCH_ROWS: u64 = 1024;

/// The file, as the library reads it.
#[derive(Clone)]
struct File {
    input: OpenInput,
    /// Small chunks that have been read already, each with its start.
    held: Arc<[(u64, Bytes)]>,
}

struct FileFrom(File, u64);

/// How one wanted column is read. It names the leaves of Parquet's schema by number.
enum Reading {
    Values(Vec<usize>),
    Files { bytes: usize, path: Option<usize> },
    Unsupported,
}

/// The row group that is being read.
struct Group<'a> {
    input: &'a OpenInput,
    source: u32,
    metadata: &'a ArrowReaderMetadata,
    number: usize,
    reserve: Reserve<'a>,
}

impl File {
    /// What is held from `start` on.
    fn held(&self, start: u64) -> Option<Bytes> {
        let has_it = |(at, bytes): &&(u64, Bytes)| (*at..at + bytes.len() as u64).contains(&start);
        self.held.iter().find(has_it).map(|(at, bytes)| bytes.slice((start - at) as usize..))
    }
}

impl Length for File {
    fn len(&self) -> u64 {
        self.input.len()
    }
}

impl ChunkReader for File {
    type T = BufReader<FileFrom>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        Ok(BufReader::new(FileFrom(self.clone(), start)))
    }

    fn get_bytes(&self, start: u64, len: usize) -> ParquetResult<Bytes> {
        match self.held(start).filter(|held| held.len() >= len) {
            Some(held) => Ok(held.slice(..len)),
            None => Ok(self.input.read(start, len as u64)?.into()),
        }
    }
}

impl Read for FileFrom {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(file, position) = self;
        let len = file.len().saturating_sub(*position).min(buffer.len() as u64);
        let bytes = match file.held(*position) {
            Some(held) => held,
            None => file.input.read(*position, len)?.into(),
        };
        let len = (&bytes[..]).read(buffer)?;
        *position += len as u64;
        Ok(len)
    }
}

fn metadata_of(input: &OpenInput, page_index: PageIndexPolicy) -> io::Result<ArrowReaderMetadata> {
    // Arrow's own types, such as dictionaries and views, would be more layouts of the same values.
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let file = File { input: input.clone(), held: Arc::default() };
    ArrowReaderMetadata::load(&file, options.with_offset_index_policy(page_index)).map_err(cause_of)
}

fn names_in(metadata: &ArrowReaderMetadata) -> Vec<String> {
    metadata.schema().fields().iter().map(|field| field.name().clone()).collect()
}

pub(in crate::table) fn heading(input: &Input) -> io::Result<Heading> {
    let metadata = metadata_of(&input.open()?, PageIndexPolicy::Skip)?;
    let mut noted = metadata.metadata().file_metadata().key_value_metadata().into_iter().flatten();
    let features = noted.find(|entry| entry.key == FEATURES).and_then(|entry| entry.value.clone());
    Ok(Heading { names: names_in(&metadata), features })
}

fn has_bytes(data_type: &DataType) -> bool {
    match data_type {
        DataType::Binary => true,
        DataType::List(item) | DataType::Map(item, _) => has_bytes(item.data_type()),
        DataType::Struct(fields) => fields.iter().any(|field| has_bytes(field.data_type())),
        _ => false,
    }
}

fn reading_of(metadata: &ArrowReaderMetadata, root: usize) -> Reading {
    let schema = metadata.parquet_schema();
    let leaves: Vec<usize> = (0..schema.num_columns())
        .filter(|&leaf| schema.get_column_root_idx(leaf) == root)
        .collect();
    let named = |name| leaves.iter().copied().find(|&leaf| schema.column(leaf).name() == name);
    match metadata.schema().field(root).data_type() {
        DataType::Binary => Reading::Files { bytes: leaves[0], path: None },
        DataType::Struct(fields)
            if is_a_file(fields.iter().map(|field| &**field.name()))
                && fields.iter().any(|field| *field.data_type() == DataType::Binary) =>
        {
            match named("bytes") {
                Some(bytes) => Reading::Files { bytes, path: named("path") },
                None => Reading::Unsupported,
            }
        }
        other if has_bytes(other) => Reading::Unsupported,
        _ => Reading::Values(leaves),
    }
}

pub(in crate::table) fn read(
    inputs: &[Input],
    source: u32,
    budget: &Budget,
    rows: &mut Rows<'_>,
) -> Result<(), Error> {
    let path = &inputs[source as usize].path;
    let refused = Shared::new(None);
    let reserve = |bytes| {
        budget.reserve("the index", bytes).map_err(|_| {
            refused.set(Some(bytes));
            io::ErrorKind::OutOfMemory.into()
        })
    };
    let mut read_groups = || {
        let input = &inputs[source as usize].open()?;
        // Without it, each page's header would take a request.
        let page_index =
            if input.is_remote() { PageIndexPolicy::Optional } else { PageIndexPolicy::Skip };
        let metadata = &metadata_of(input, page_index)?;
        let positions = rows.positions_in(&names_in(metadata))?;
        let readings: Vec<Reading> =
            positions.into_iter().map(|root| reading_of(metadata, root)).collect();
        (0..metadata.metadata().num_row_groups()).try_for_each(|number| {
            Group { input, source, metadata, number, reserve: &reserve }.read(&readings, rows)
        })
    };
    read_groups().map_err(|cause| match refused.get() {
        Some(bytes) => {
            budget.refusal(&format!("a page of {:?}", without_secrets(path)), bytes).into()
        }
        None => unreadable(path, &cause),
    })
}

impl Group<'_> {
    fn chunk(&self, leaf: usize) -> &ColumnChunkMetaData {
        self.metadata.metadata().row_group(self.number).column(leaf)
    }

    fn byte_arrays(&self, leaf: usize) -> io::Result<ByteArrays<'_>> {
        let page_index = self.metadata.metadata().page_index();
        let pages = page_index.and_then(|index| index.offset_index(self.number, leaf));
        let pages = pages.map(|pages| &pages.page_locations()[..]);
        ByteArrays::new(self.input, self.source, self.chunk(leaf), pages, self.reserve)
    }

    /// The memory that the library takes to decode a chunk, and the chunk itself if it is small.
    fn prepare(&self, leaf: usize) -> io::Result<(u64, Option<(u64, Bytes)>)> {
        let mut rest = range_of(self.chunk(leaf), self.input)?;
        let (stored, unpacked) =
            (rest.end - rest.start, self.chunk(leaf).uncompressed_size() as u64);
        if stored.max(unpacked) <= SMALL_CHUNK_BYTES {
            return Ok((
                stored + 2 * unpacked,
                Some((rest.start, self.input.read(rest.start, stored)?.into())),
            ));
        }
        let (mut window, mut dictionary, mut largest) = (Window::default(), 0, 0);
        while !rest.is_empty() {
            let header = PageHeader::read(self.input, &mut window, rest.start)?;
            let most =
                if header.kind == PageKind::Dictionary { &mut dictionary } else { &mut largest };
            *most = (header.stored_len + 2 * header.unpacked_len).max(*most);
            rest.start += header.len + header.stored_len;
        }
        Ok((dictionary + largest, None))
    }

    fn read(&self, readings: &[Reading], rows: &mut Rows<'_>) -> io::Result<()> {
        let mut left =
            self.metadata.metadata().row_group_num_rows(self.number).map_err(cause_of)? as u64;
        if left == 0 {
            return Ok(());
        }
        let (mut leaves, mut files) = (Vec::new(), Vec::new());
        for reading in readings {
            files.push(match *reading {
                Reading::Values(ref own) => {
                    leaves.extend(own);
                    None
                }
                Reading::Files { bytes, path } => {
                    leaves.extend(path.filter(|_| !has_no_nulls(self.chunk(bytes))));
                    Some(self.byte_arrays(bytes)?)
                }
                Reading::Unsupported => None,
            });
        }
        let prepared =
            leaves.iter().map(|&leaf| self.prepare(leaf)).collect::<io::Result<Vec<_>>>()?;
        let decoded_bytes = |&leaf: &usize| {
            let chunk = self.chunk(leaf);
            (chunk.uncompressed_size() as u64).max((chunk.num_values() as u64).saturating_mul(12))
                / left
        };
        let row_bytes = leaves.iter().map(decoded_bytes).fold(1, u64::saturating_add);
        let batch_rows = (BATCH_BYTES / row_bytes).clamp(1, MOST_BATCH_ROWS).min(left);
        let pages_bytes: u64 = prepared.iter().map(|chunk| chunk.0).sum();
        let _memory =
            (self.reserve)(pages_bytes.saturating_add(row_bytes.saturating_mul(3 * batch_rows)))?;

        let held = prepared.into_iter().filter_map(|chunk| chunk.1).collect();
        let file = File { input: self.input.clone(), held };
        let batches =
            ParquetRecordBatchReaderBuilder::new_with_metadata(file, self.metadata.clone())
                .with_row_groups(vec![self.number])
                .with_projection(ProjectionMask::leaves(self.metadata.parquet_schema(), leaves))
                .with_batch_size(batch_rows as usize);
        let sources = &mut Sources::new(&[]);
        for batch in batches.build().map_err(cause_of)? {
            let batch = batch.map_err(|error| damaged(&error.to_string()))?;
            let array = |name: &String| {
                batch.column_by_name(name).map(|array| decoded(&array.to_data())).transpose()
            };
            let mut arrays = rows.names.iter().map(array).collect::<io::Result<Vec<_>>>()?;
            for row in 0..batch.num_rows() as u64 {
                for (array, files) in arrays.iter_mut().zip(&mut files) {
                    let value = array
                        .as_mut()
                        .map_or(Ok(Cell::Unsupported), |array| array.cell(row, sources))?;
                    match files {
                        Some(files) => {
                            rows.push(&Cell::of_file(files.next_cell()?, value.take("path")), 0)?
                        }
                        None => rows.push(&value, 0)?,
                    }
                }
            }
            left = left.wrapping_sub(batch.num_rows() as u64);
        }
        if left == 0 { Ok(()) } else { Err(damaged("a row group has too few rows")) }
    }
}
