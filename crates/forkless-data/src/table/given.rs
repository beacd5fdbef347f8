//! A table that Python has open. Its arrays are read where they are: in the files that pyarrow has
//! mapped, or in memory.

use std::{fmt, io, path::PathBuf, sync::Arc};

use forkless_core::{Error, dataset_api::Bytes};
use serde::Deserialize;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::{
    arrays::{Array, Sources},
    input::Input,
    rows::Rows,
};
use crate::{Blob, store::Version};

/// What errors call a buffer that is in no file.
pub(super) const IN_MEMORY: &str = "the table in memory";

/// What holds some of a table's buffers.
#[derive(Clone)]
#[allow(missing_docs)]
pub enum BufferSource {
    File(PathBuf),
    Memory(Bytes),
}

/// The arrays of a table, and what holds their buffers.
#[derive(Clone)]
pub struct GivenTable {
    /// A `Description`. It is kept as text, which is smaller and is needed only for indexing.
    json: Arc<str>,
    sources: Vec<BufferSource>,
}

#[derive(Deserialize)]
struct Description {
    names: Vec<String>,
    /// Each one's rows, and its array of each column.
    batches: Vec<(u64, Vec<Array>)>,
}

#[derive(Deserialize)]
pub(super) struct Heading {
    pub names: Vec<String>,
    /// The JSON that `datasets` keeps in a schema.
    pub features: Option<String>,
}

impl GivenTable {
    /// `json` has the columns' `names`, their `features`, and `batches` of arrays, whose buffers
    /// name their `sources` by number.
    pub fn new(json: &str, sources: Vec<BufferSource>) -> Self {
        Self { json: json.into(), sources }
    }

    pub(super) fn identity(&self) -> u128 {
        xxh3_128(self.json.as_bytes())
    }

    pub(super) fn inputs(&self) -> Result<Vec<Input>, Error> {
        let input = |source: &BufferSource| match source {
            BufferSource::File(path) => {
                Input::of_file(path).map_err(|cause| super::indexing::unreadable(path, &cause))
            }
            BufferSource::Memory(bytes) => {
                let contents = (**bytes).as_ref();
                let version = Version { len: contents.len() as u64, stamp: xxh3_64(contents) };
                let path = format!("{IN_MEMORY} {:016x}", version.stamp).into();
                Ok(Input { path, version, in_memory: Some(Blob::of_bytes(bytes.clone())) })
            }
        };
        self.sources.iter().map(input).collect()
    }

    pub(super) fn heading(&self) -> io::Result<Heading> {
        Ok(serde_json::from_str(&self.json)?)
    }

    pub(super) fn read(&self, inputs: &[Input], rows: &mut Rows<'_>) -> io::Result<()> {
        let Description { names, batches } = serde_json::from_str(&self.json)?;
        let positions = rows.positions_in(&names)?;
        let mut sources = Sources::new(inputs);
        for (len, mut arrays) in batches {
            for row in 0..len {
                for &at in &positions {
                    rows.push(&arrays[at].cell(row, &mut sources)?, 0)?;
                }
            }
        }
        Ok(())
    }
}

impl fmt::Debug for GivenTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("GivenTable")
    }
}
