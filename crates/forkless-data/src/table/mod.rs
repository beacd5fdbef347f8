//! Tables: Parquet, Arrow, CSV and JSON Lines, and those that Python has open. The `forkless` crate
//! makes fields of their columns.
//!
//! A table is read once, into an index of its cells. Small values are copied there, and of files and
//! large arrays it has the places. So any row can be read by itself, whatever the table's layout.

mod arrays;
mod cell;
#[cfg(feature = "tables")]
mod columnar;
#[cfg(not(feature = "tables"))]
#[path = "no_columnar.rs"]
mod columnar;
mod contents;
mod files;
mod given;
mod indexing;
mod input;
mod rows;
mod text;

use std::{
    fmt, io,
    ops::Range,
    path::{Path, PathBuf},
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
};

pub use cell::{Cell, Data, Element, Location, Number, NumberKind};
pub use columnar::values_of_page;
pub use contents::{Contents, Holds};
pub use files::{is_a_table, is_metadata, table_files};
use forkless_core::{
    Budget, Error, SourceError,
    dataset_api::{PAGES_AT_ONCE, ShardLayout, Trouble, lock},
};
pub use given::{BufferSource, GivenTable};
use indexing::{ENTRY_BYTES, Overview, Parts, unreadable};
use input::Input;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{
    Index, Packing, Place, index::load, parallel, shards::run_for, store::version_of,
    without_secrets,
};

/// The rows of some columns of a table.
pub struct Table {
    index: Index,
    overview: Overview,
    parts: Parts,
    /// The stamp that each input had when it last matched the index.
    stamps: Vec<AtomicU64>,
    /// The features that `datasets` has noted, by column.
    features: Value,
    is_remote: bool,
    /// Held while a file is read again, so that its samples do not all do that.
    checking: Mutex<()>,
}

/// A column of a table, or a field of a column of structs.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct TableColumn {
    pub name: String,
    pub contents: Contents,
    /// What `datasets` calls its type, such as `Video`, or nothing.
    pub feature: String,
    /// The names of its labels, if `datasets` has noted any.
    pub classes: Vec<String>,
    number: u64,
    keys: Vec<String>,
}

/// The one of `columns` that has `name` or holds it, and the rest of the name.
fn root_of<'a, 'n>(
    name: &'n str,
    columns: impl Iterator<Item = &'a str>,
) -> Option<(usize, Option<&'n str>)> {
    let holding =
        columns.enumerate().filter_map(|(at, column)| match name.strip_prefix(column)? {
            "" => Some((at, None)),
            rest => Some((at, Some(rest.strip_prefix('.')?))),
        });
    holding.min_by_key(|found| found.1.map(str::len))
}

fn no_such_column(name: &str, all: &[String]) -> String {
    let more = if all.len() > 40 { " and more" } else { "" };
    format!("it has no column {name:?}. Choose among {:?}{more}", &all[..all.len().min(40)])
}

/// The features in what `datasets` has noted of a table. Null if it has noted none.
fn features_by_column(noted: Option<&str>) -> Value {
    let noted = serde_json::from_str::<Value>(noted.unwrap_or_default());
    noted.map_or(Value::Null, |noted| noted["info"]["features"].clone())
}

impl Table {
    /// Indexes the `wanted` columns of some files, or else all of them.
    pub fn open(
        files: &[PathBuf],
        wanted: Option<Vec<String>>,
        budget: &Budget,
    ) -> Result<Self, Error> {
        let input = |path: &PathBuf| Input::of_file(path).map_err(|cause| unreadable(path, &cause));
        let inputs = parallel::try_map(files, 16, input)?;
        Self::of_parts(Parts { inputs, given: None, wanted }, budget)
    }

    /// Likewise for a table that Python has open.
    pub fn of_given(
        given: &GivenTable,
        wanted: Option<Vec<String>>,
        budget: &Budget,
    ) -> Result<Self, Error> {
        let inputs = given.inputs()?;
        Self::of_parts(Parts { inputs, given: Some(given.clone()), wanted }, budget)
    }

    fn of_parts(parts: Parts, budget: &Budget) -> Result<Self, Error> {
        let index = load(parts.clone(), budget)?;
        let overview: Overview =
            postcard::from_bytes(index.source_state()).expect("it has been checked");
        Ok(Self {
            features: features_by_column(overview.features.as_deref()),
            stamps: parts.inputs.iter().map(|input| input.version.stamp.into()).collect(),
            is_remote: parts.is_remote(),
            index,
            overview,
            parts,
            checking: Mutex::default(),
        })
    }

    /// The number of rows.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> u64 {
        self.overview.ends.last().copied().unwrap_or(0)
    }

    /// The columns that it has indexed.
    pub fn names(&self) -> &[String] {
        &self.overview.names
    }

    /// The rows of one of its files.
    pub fn rows_of_file(&self, file: usize) -> Range<u64> {
        let ends = &self.overview.ends;
        file.checked_sub(1).map_or(0, |before| ends[before])..ends[file]
    }

    fn part_of(&self, row: u64) -> usize {
        self.overview.ends.partition_point(|&end| end <= row).min(self.parts.count() - 1)
    }

    /// The file that has a row, as messages show it.
    pub fn file_of(&self, row: u64) -> PathBuf {
        without_secrets(self.parts.path_of(self.part_of(row)))
    }

    /// A problem with the table as a whole.
    pub fn error(&self, problem: impl fmt::Display) -> Error {
        SourceError::new(self.parts.path_of(0), None, problem).into()
    }

    /// The column with this name. That of a struct's field is joined to the struct's with a dot.
    pub fn column(&self, name: &str) -> Result<TableColumn, Error> {
        let Overview { names, contents, .. } = &self.overview;
        let unknown = |all: &[String]| self.error(no_such_column(name, all));
        let (at, mut rest) =
            root_of(name, names.iter().map(String::as_str)).ok_or_else(|| unknown(names))?;
        let (mut contents, mut feature, mut keys) =
            (&contents[at], &self.features[&names[at]], Vec::new());
        while let Some(inner) = rest {
            let Holds::Struct(fields) = &contents.holds else { return Err(unknown(names)) };
            let outer = &name[..name.len() - inner.len()];
            let all =
                || fields.iter().map(|field| format!("{outer}{}", field.0)).collect::<Vec<_>>();
            let found = root_of(inner, fields.iter().map(|field| &*field.0));
            let (at, after) = found.ok_or_else(|| unknown(&all()))?;
            (contents, feature, rest) = (&fields[at].1, &feature[&fields[at].0], after);
            keys.push(fields[at].0.clone());
        }
        let classes = feature["names"].as_array().into_iter().flatten();
        Ok(TableColumn {
            name: name.into(),
            contents: contents.clone(),
            feature: feature["_type"].as_str().unwrap_or_default().into(),
            classes: classes.filter_map(|name| Some(name.as_str()?.into())).collect(),
            number: at as u64,
            keys,
        })
    }

    /// Its entries in the index.
    fn entries(&self, row: u64, column: &TableColumn) -> Range<u64> {
        let long = &self.overview.long_cells;
        let first_entry = |cell: u64| {
            let before = long.partition_point(|long| long.0 < cell);
            cell + before.checked_sub(1).map_or(0, |at| long[at].1)
        };
        let cell = row * self.names().len() as u64 + column.number;
        first_entry(cell)..first_entry(cell + 1)
    }

    /// What reading a cell takes, if that is more than a little.
    pub fn memory_for(&self, row: u64, column: &TableColumn) -> u64 {
        let entries = self.entries(row, column);
        4 * (entries.end - entries.start - 1) * ENTRY_BYTES as u64
    }

    /// One cell.
    pub fn cell(&self, row: u64, column: &TableColumn) -> io::Result<Cell> {
        let mut encoded = self.index.joined_rows(self.entries(row, column))?;
        let cell: Cell = postcard::from_bytes_cobs(&mut encoded).map_err(io::Error::other)?;
        Ok(column.keys.iter().fold(cell, |cell, key| cell.take(key)))
    }

    /// Says which cell it is, for errors.
    pub fn describe(&self, row: u64, column: &TableColumn) -> String {
        let name = &column.name;
        match self.index.row(self.entries(row, column).start) {
            Ok((_, line @ 1..)) => format!("column {name:?} in line {line}"),
            Ok(_) | Err(_) => {
                format!(
                    "column {name:?} in row {}",
                    row - self.rows_of_file(self.part_of(row)).start
                )
            }
        }
    }

    /// Where the bytes of a cell are. Errors call it `FILE/COLUMN[ROW]`.
    pub fn place(&self, location: &Location, row: u64, column: &TableColumn) -> Place {
        let source = location.source as usize;
        let stamp = self.stamps[source].load(Relaxed);
        let mut place = self.parts.inputs[source].place(location.range.clone(), stamp);
        let member = place.member.as_mut().expect("it is a part of its file");
        let row = row - self.rows_of_file(self.part_of(row)).start;
        member.name = format!("{}[{row}]", column.name).into_bytes();
        member.packing = location.packing;
        if let Packing::Page(cell) = &mut member.packing {
            let stretches = (self.overview.page_ends.len() as u64).min(PAGES_AT_ONCE);
            cell.pages_in_use = stretches as u32 * self.overview.paged_columns as u32;
        }
        place
    }

    /// How it must be shuffled, unless any row is as quick to reach as any other.
    pub fn layout(&self) -> Option<ShardLayout<'_>> {
        let Overview { ends, page_ends, file_bytes, .. } = &self.overview;
        let (is_paged, is_remote) = (!page_ends.is_empty(), self.is_remote);
        let sample_bytes = file_bytes / self.len().max(1);
        let ends = if is_paged { page_ends } else { ends };
        let layout =
            ShardLayout { ends, run: run_for(sample_bytes), sample_bytes, is_remote, is_paged };
        (is_paged || (is_remote && *file_bytes > 0)).then_some(layout)
    }

    /// Reads a row's file again if its stamp has changed, as it does when the file is only touched
    /// or copied. If every cell is what and where it was, the new stamp is noted.
    pub fn check_again(&self, row: u64) -> io::Result<()> {
        let part = self.part_of(row);
        let sources =
            if self.parts.given.is_some() { 0..self.stamps.len() } else { part..part + 1 };
        let _only_this_thread = lock(&self.checking);
        let mut now = self.parts.clone();
        for input in
            now.inputs[sources.clone()].iter_mut().filter(|input| input.in_memory.is_none())
        {
            input.version = version_of(&input.path)?;
        }
        let stamps = || sources.clone().map(|at| (&self.stamps[at], now.inputs[at].version.stamp));
        if stamps().all(|(known, stamp)| known.load(Relaxed) == stamp) {
            return Ok(());
        }
        // A thread that loads samples may not wait for a budget, so this gets a thread of its own,
        // and a budget without a limit.
        let read = || now.read(part, self.names(), &Budget::new(u64::MAX), &mut |_| Ok(()));
        let found = thread::scope(|scope| {
            thread::Builder::new().spawn_scoped(scope, read).map(|thread| thread.join())
        })?;
        let found =
            found.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(|error| {
                Trouble::passing(format!("its table has changed since it was indexed: {error}"))
            })?;
        if found.hash != self.overview.hashes[part] {
            let problem = "its table has changed since it was indexed; open the dataset again";
            return Err(Trouble::lasting(problem).into());
        }
        stamps().for_each(|(known, stamp)| known.store(stamp, Relaxed));
        Ok(())
    }

    /// A hash of all of its cells.
    pub fn fingerprint(&self) -> u64 {
        xxh3_64_with_seed(bytemuck::cast_slice(&self.overview.hashes), self.len())
    }

    /// What the index takes from its budget.
    pub fn charged_bytes(&self) -> u64 {
        self.index.charged_bytes()
    }

    /// The folder of the file that has a row, unless it is in no file.
    pub fn folder_of(&self, row: u64) -> Option<&Path> {
        let path = self.parts.path_of(self.part_of(row));
        self.parts.given.is_none().then(|| forkless_core::dataset_api::folder_of(path))
    }
}

/// Without the addresses, which may be signed.
impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Table({} rows)", self.len())
    }
}
