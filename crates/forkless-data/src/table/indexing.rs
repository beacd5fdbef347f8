//! Makes a table's index, which has an entry for each cell of the wanted columns, row by row. Several
//! files are read at once, and their cells are added in order.

use std::{
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
    sync::mpsc::{Receiver, sync_channel},
    thread,
};

use forkless_core::{
    Budget, Error, SourceError,
    dataset_api::{Trouble, is_address, release_freed_heap},
    machine::cores,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    columnar,
    contents::Contents,
    given::{GivenTable, Heading, IN_MEMORY},
    input::Input,
    rows::{Chunk, Findings, Rows},
    text::TextTable,
};
use crate::{
    index::{IndexBuilder, IndexSource},
    store::Version,
    without_secrets,
};

/// That of `Cell`, `Overview` and the way in which they are made. An index of another is made anew.
const VERSION: u32 = 1;
/// A longer cell takes several entries, since an index is read in blocks of 64.
pub(super) const ENTRY_BYTES: usize = 8 << 10;
/// What a reader takes, unless its pages are large.
const LOCAL_READER_BYTES: u64 = 4 << 20;
const REMOTE_READER_BYTES: u64 = 12 << 20;
const LOCAL_READERS: usize = 8;
const REMOTE_READERS: usize = 16;
const CHUNKS_AHEAD: usize = 4;
/// Finding the cells of more than this takes long enough to save the index.
const LARGE_BYTES: u64 = 1 << 30;

/// All that is known of a table besides its cells.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Overview {
    pub versions: Vec<Version>,
    pub names: Vec<String>,
    pub contents: Vec<Contents>,
    pub features: Option<String>,
    /// For each part: the rows up to its end, and the hash of its cells.
    pub ends: Vec<u64>,
    pub hashes: Vec<u64>,
    pub file_bytes: u64,
    /// Where each stretch of rows with pages of its own ends. It is empty if no page is read whole.
    pub page_ends: Vec<u64>,
    pub paged_columns: usize,
    /// Each cell that takes several entries, and how many such further entries there are up to its end.
    pub long_cells: Vec<(u64, u64)>,
}

/// A table's files. Each is one part, unless Python has given the table, which is then the only one.
#[derive(Clone)]
pub(super) struct Parts {
    pub inputs: Vec<Input>,
    pub given: Option<GivenTable>,
    pub wanted: Option<Vec<String>>,
}

enum Format {
    Text,
    Arrow,
    Parquet,
}

enum Message {
    Cells(Chunk),
    End(Result<Findings, Error>),
}

pub(super) fn unreadable(path: &Path, cause: &io::Error) -> Error {
    let problem = match cause.kind() {
        _ if Trouble::of(cause).is_some() => {
            return crate::manifest::unreadable(path, cause).into();
        }
        io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof => {
            format!("it is cut short or damaged ({cause}). Download or write it again")
        }
        io::ErrorKind::Other => cause.to_string(),
        _ => return crate::manifest::unreadable(path, cause).into(),
    };
    SourceError::new(path, None, problem).into()
}

fn format_of(input: &Input) -> io::Result<Format> {
    let start = input.open()?.read(0, input.version.len.min(32))?;
    let name = without_secrets(&input.path);
    let extension = name.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let problem = match (&start[..], &*extension) {
        ([b'P', b'A', b'R', b'1', ..], _) => return Ok(Format::Parquet),
        ([0xff, 0xff, 0xff, 0xff, ..] | [b'A', b'R', b'R', b'O', b'W', b'1', ..], _) => {
            return Ok(Format::Arrow);
        }
        ([], _) => "it is empty. Download or write it again",
        (start, _) if start.starts_with(b"version https://git-lfs") => {
            "it is no table, but a Git LFS pointer. Run `git lfs pull`"
        }
        (_, "csv" | "tsv" | "txt" | "json" | "jsonl" | "ndjson") => return Ok(Format::Text),
        (_, "parquet" | "arrow") => {
            "it starts as neither Parquet nor Arrow does. Download or write it again"
        }
        _ => {
            "it is not Parquet or Arrow, and is not named .csv, .tsv, .json or .jsonl. Give one of those"
        }
    };
    Err(io::Error::other(problem))
}

/// The libraries may panic on a damaged file.
fn guarded<T>(path: &Path, work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    let damaged = || unreadable(path, &super::input::damaged("its structure is impossible"));
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(damaged()))
}

/// The class names that `datasets` has noted, for those of `columns` that have any.
fn classes_in<'a>(
    features: Option<&str>,
    columns: impl Iterator<Item = &'a str>,
) -> Vec<(&'a str, Value)> {
    let noted = super::features_by_column(features);
    let classes = columns.map(|name| (name, noted[name]["names"].clone()));
    classes.filter(|column| column.1.is_array()).collect()
}

impl Parts {
    pub fn count(&self) -> usize {
        if self.given.is_some() { 1 } else { self.inputs.len() }
    }

    pub fn is_remote(&self) -> bool {
        self.inputs.iter().any(|input| is_address(&input.path))
    }

    pub fn path_of(&self, part: usize) -> &Path {
        let mut files = self.inputs[part..].iter().filter(|input| input.in_memory.is_none());
        files.next().map_or(Path::new(IN_MEMORY), |input| &input.path)
    }

    fn heading(&self, part: usize) -> Result<Heading, Error> {
        let failed = |cause| unreadable(self.path_of(part), &cause);
        if let Some(given) = &self.given {
            return given.heading().map_err(failed);
        }
        let input = &self.inputs[part];
        match format_of(input).map_err(failed)? {
            Format::Text => {
                let names = TextTable::open(input)?.names(self.wanted.as_deref())?;
                Ok(Heading { names, features: None })
            }
            Format::Arrow => columnar::arrow_heading(input).map_err(failed),
            Format::Parquet => columnar::parquet_heading(input).map_err(failed),
        }
    }

    /// A label is a number, which must mean the same class in every file. `first` is the first's.
    fn check_classes(&self, part: usize, first: &[(&str, Value)]) -> Result<(), Error> {
        if part == 0 || first.is_empty() {
            return Ok(());
        }
        let features = guarded(self.path_of(part), || self.heading(part))?.features;
        let own = classes_in(features.as_deref(), first.iter().map(|column| column.0));
        let Some((name, _)) = own.iter().find(|column| !first.contains(column)) else {
            return Ok(());
        };
        let problem = format!(
            "its column {name:?} has other classes, or another order of them, than in {:?}. Load each by itself, or align them with `datasets`",
            without_secrets(self.path())
        );
        Err(SourceError::new(self.path_of(part), None, problem).into())
    }

    /// Those of `all` that are wanted, or that hold a wanted one, as `a` holds `a.b`.
    fn chosen(&self, all: Vec<String>) -> Result<Vec<String>, Error> {
        let refuse = |problem: String| SourceError::new(self.path(), None, problem).into();
        let Some(wanted) = self.wanted.as_ref().filter(|wanted| !wanted.is_empty()) else {
            return if all.is_empty() { Err(refuse("it has no columns".into())) } else { Ok(all) };
        };
        let mut is_chosen = vec![false; all.len()];
        for name in wanted {
            let (at, _) = super::root_of(name, all.iter().map(String::as_str))
                .ok_or_else(|| refuse(super::no_such_column(name, &all)))?;
            is_chosen[at] = true;
        }
        Ok(all
            .into_iter()
            .zip(is_chosen)
            .filter(|column| column.1)
            .map(|column| column.0)
            .collect())
    }

    pub fn read(
        &self,
        part: usize,
        names: &[String],
        budget: &Budget,
        send: &mut dyn FnMut(Chunk) -> io::Result<()>,
    ) -> Result<Findings, Error> {
        let failed = |cause| unreadable(self.path_of(part), &cause);
        guarded(self.path_of(part), || {
            let mut rows = Rows::new(names, send);
            let (inputs, source) = (&self.inputs, part as u32);
            match &self.given {
                Some(given) => given.read(inputs, &mut rows).map_err(failed)?,
                None => match format_of(&inputs[part]).map_err(failed)? {
                    Format::Text => TextTable::open(&inputs[part])?.read(&mut rows)?,
                    Format::Arrow => {
                        columnar::read_arrow(inputs, source, &mut rows).map_err(failed)?
                    }
                    Format::Parquet => columnar::read_parquet(inputs, source, budget, &mut rows)?,
                },
            }
            rows.finish().map_err(failed)
        })
    }

    /// Adds each part's cells in turn. `receivers` have every so many parts.
    fn collect(
        &self,
        receivers: Vec<Receiver<Message>>,
        overview: &mut Overview,
        index: &mut IndexBuilder<'_>,
    ) -> Result<(), Error> {
        let mut cells = 0;
        for receiver in receivers.iter().cycle().take(self.count()) {
            loop {
                if index.is_done() {
                    return Ok(());
                }
                let chunk = match receiver.recv().expect("a reader ends each of its parts") {
                    Message::Cells(chunk) => chunk,
                    Message::End(findings) => break overview.add(findings?),
                };
                for (cell, line) in chunk.cells() {
                    cell.chunks(ENTRY_BYTES).for_each(|entry| index.push(entry, line as i64));
                    cells += 1;
                    if cell.len() > ENTRY_BYTES {
                        overview.long_cells.push((cells - 1, index.len() - cells));
                    }
                }
                index.report_and_save_if_due();
            }
        }
        Ok(())
    }
}

impl Overview {
    fn add(&mut self, findings: Findings) {
        let first = self.ends.last().copied().unwrap_or(0);
        self.ends.push(first + findings.rows);
        self.hashes.push(findings.hash);
        self.file_bytes += findings.file_bytes;
        self.paged_columns = self.paged_columns.max(findings.paged_columns);
        self.page_ends.extend(findings.page_starts.iter().map(|start| first + start));
        self.contents.iter_mut().zip(findings.contents).for_each(|(all, own)| all.merge(own));
    }
}

impl IndexSource for Parts {
    fn path(&self) -> &Path {
        self.path_of(0)
    }

    fn root(&self) -> &Path {
        Path::new("/")
    }

    fn identity(&self) -> String {
        let names: Vec<_> = self.inputs.iter().map(|input| without_secrets(&input.path)).collect();
        let given = self.given.as_ref().map(GivenTable::identity);
        format!("table {VERSION} {names:?} {given:?} {:?}", self.wanted)
    }

    fn is_unchanged(&self, state: &[u8]) -> bool {
        let versions = self.inputs.iter().map(|input| input.version);
        postcard::from_bytes::<Overview>(state).is_ok_and(|saved| versions.eq(saved.versions))
    }

    fn fill(&self, index: &mut IndexBuilder<'_>) -> Result<Vec<u8>, Error> {
        let budget = index.budget;
        let Heading { names, features } = guarded(self.path(), || self.heading(0))?;
        let names = &self.chosen(names)?;
        let classes = &classes_in(features.as_deref(), names.iter().map(String::as_str));
        index.entries_per_sample = names.len() as u64;
        let mut overview = Overview {
            versions: self.inputs.iter().map(|input| input.version).collect(),
            names: names.clone(),
            contents: vec![Contents::default(); names.len()],
            features,
            ..Overview::default()
        };
        let bytes: u64 = overview.versions.iter().map(|version| version.len).sum();
        if self.is_remote() || (self.given.is_none() && bytes > LARGE_BYTES) {
            index.save();
        }
        let (most, each) = if self.is_remote() {
            (REMOTE_READERS, REMOTE_READER_BYTES)
        } else {
            (cores().min(LOCAL_READERS), LOCAL_READER_BYTES)
        };
        let fitting = (budget.limit_bytes() / 8 / each).max(1) as usize;
        let readers = most.min(fitting).min(self.count());
        let memory = budget.reserve("the index", (readers as u64 * each).min(bytes))?;
        thread::scope(|scope| {
            let mut receivers = Vec::new();
            for first in 0..readers {
                let (sender, receiver) = sync_channel(CHUNKS_AHEAD);
                let read = move || {
                    let send = |message| {
                        sender.send(message).map_err(|_| io::ErrorKind::BrokenPipe.into())
                    };
                    (first..self.count()).step_by(readers).try_for_each(|part| {
                        let mut send_cells = |chunk| send(Message::Cells(chunk));
                        let read = |()| self.read(part, names, budget, &mut send_cells);
                        send(Message::End(self.check_classes(part, classes).and_then(read)))
                    })
                };
                let thread = thread::Builder::new().name("forkless-index".into());
                thread
                    .spawn_scoped(scope, read)
                    .map_err(|cause| unreadable(self.path(), &cause))?;
                receivers.push(receiver);
            }
            self.collect(receivers, &mut overview, index)
        })?;
        release_freed_heap(memory.bytes());
        // They were starts until now.
        if !overview.page_ends.is_empty() {
            overview.page_ends.remove(0);
            overview.page_ends.extend(overview.ends.last());
        }
        Ok(postcard::to_allocvec(&overview).expect("it is plain data"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Cell, Data, Element, Location, Packing, PageCell, SnappyPart};

    fn one_of_each() -> Vec<Cell> {
        let at = |packing| Location { source: 1, range: 2..300, packing };
        let page = PageCell { codec: 6, level: 2, ordinal: 7, pages_in_use: 0 };
        vec![
            Cell::Null,
            Cell::Numbers { element: Element::Int16, shape: vec![1], data: Data::Here(vec![3, 0]) },
            Cell::Numbers {
                element: Element::Float64,
                shape: vec![9],
                data: Data::At(at(Packing::Plain)),
            },
            Cell::Written { text: "0,5".into(), has_decimal_comma: true },
            Cell::Bytes(at(Packing::Snappy(SnappyPart { skip: 4, len: 5 }))),
            Cell::Bytes(at(Packing::Page(page))),
            Cell::List(vec![Cell::Path("a.jpg".into()), Cell::Unsupported]),
            Cell::Struct(vec![("key".into(), Cell::Text("é".into()))]),
        ]
    }

    /// If this fails, the layout has changed: raise `VERSION`, and record a new fixture.
    #[test]
    fn an_index_of_this_version_opens_whole() {
        let saved = include_bytes!("../../tests/fixtures/table-index-v1.bin");
        let (overview, cells): (Overview, Vec<Cell>) = postcard::from_bytes(saved).unwrap();
        assert_eq!((VERSION, &cells), (1, &one_of_each()));
        assert_eq!(overview.contents, Vec::from_iter(cells.iter().map(Contents::of)));
        assert_eq!((&overview.ends[..], &overview.long_cells[..]), (&[4][..], &[(10, 11)][..]));
        assert_eq!(postcard::to_allocvec(&(overview, cells)).unwrap(), saved);
    }
}
