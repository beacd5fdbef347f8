//! Indexes a manifest: a text file that lists samples, one a line. The `forkless` crate calls
//! [`read_manifest`].
//!
//! `lines` reads the file, and `layout` and `columns` work out its form from the first lines. Each line
//! is then divided by `cells` or `json_lines`, and `paths`, `labels` and `seconds` interpret its cells.

mod cells;
mod columns;
mod json_array;
mod json_lines;
mod labels;
mod layout;
mod lines;
mod paths;
mod seconds;

use std::{
    borrow::Cow,
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use forkless_core::{Budget, Error, SourceError, dataset_api::Address};

use crate::{
    Classes, Index, Kind, NO_LABEL, Segment,
    classes::{Numbering, compare_with_others},
    encoding::Charset,
    index::{CHECKED_STRICTLY, IndexBuilder, IndexSource, LARGE_BYTES, absolute, load},
    store::{Version, version_of},
};
pub(crate) use cells::Split;
use columns::Columns;
pub(crate) use json_lines::{Object, parse as parse_object};
use labels::Labels;
use layout::Layout;
pub(crate) use lines::{Line, Lines, unreadable};
pub(crate) use paths::Paths;

/// A manifest's form is worked out from this many lines.
const LINES_EXAMINED: usize = 64;

/// Settles what a manifest leaves ambiguous.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ManifestOptions {
    /// What the paths lead to.
    pub kind: Kind,
    /// The heading, or the number from 1, of the column of paths.
    pub path_column: Option<String>,
    /// The same for the column of labels. An empty string means that there are no labels.
    pub label_column: Option<String>,
    /// Take labels as names even where they look like numbers.
    pub class_names: bool,
    /// How class names are numbered. `None` sorts them, and insists that other datasets agree.
    pub classes: Option<Classes>,
    /// Nothing reads the labels, so they need not agree with other datasets'.
    pub labels_are_unused: bool,
    /// The column of the second at which each sample starts in its video. An empty string means
    /// that the files are already cut.
    pub start_column: Option<String>,
    /// The same for the second at which it ends.
    pub end_column: Option<String>,
}

impl ManifestOptions {
    fn has_segments(&self) -> bool {
        self.start_column.iter().chain(&self.end_column).any(|column| !column.is_empty())
    }
}

/// Indexes the samples that `manifest` lists. Relative paths start from `root`.
pub fn read_manifest(
    manifest: &Path,
    root: &Path,
    options: &ManifestOptions,
    budget: &Budget,
) -> Result<Index, Error> {
    Address::parse(root).map_err(|problem| SourceError::new(root, None, problem))?;
    let version = version_of(manifest).map_err(|cause| lines::unreadable(manifest, &cause))?;
    let mut source = Manifest {
        path: manifest.into(),
        root: root.into(),
        options: options.clone(),
        version,
        allowed: None,
    };
    let for_errors = Manifest { path: absolute(manifest), root: absolute(root), ..source.clone() };
    let mut index = match &options.classes {
        None | Some(Classes::Own) => load(source, budget)?,
        Some(Classes::Names(names)) => {
            source.options.class_names |=
                names.iter().any(|name| labels::is_number(name.as_bytes()));
            load_with_classes(source, names, budget)?
        }
    };
    index.has_segments = options.has_segments();
    index.manifest = Some(for_errors.into());
    if !options.labels_are_unused {
        compare_with_others(
            &index,
            manifest,
            options.label_column.as_deref(),
            options.classes.as_ref(),
        )?;
    }
    Ok(index)
}

fn load_with_classes(source: Manifest, names: &[String], budget: &Budget) -> Result<Index, Error> {
    let numbering = Numbering::given(names)?;
    let index = load(source.clone(), budget)?;
    let new_labels = if index.classes().is_empty() && !names.is_empty() {
        let mut rows = (0..index.len()).flat_map(|at| index.row(at));
        rows.try_for_each(|(_, label)| numbering.check_number(label)).map(|()| Vec::new())
    } else {
        index.classes().iter().map(|name| numbering.label(name)).collect()
    };
    match new_labels {
        Ok(new_labels) => Ok(index.renumbered(new_labels, names.to_vec())),
        Err(problem) => {
            // An index keeps no line numbers, so the file is read again to find the one at fault.
            drop(index);
            let without_line = SourceError::new(&source.path, None, problem).into();
            Err(load(Manifest { allowed: Some(numbering), ..source }, budget)
                .err()
                .unwrap_or(without_line))
        }
    }
}

#[derive(Clone)]
pub(crate) struct Manifest {
    path: PathBuf,
    root: PathBuf,
    options: ManifestOptions,
    version: Version,
    /// If present, a label outside these classes is an error.
    allowed: Option<Numbering>,
}

impl Manifest {
    /// Whether its columns are clear from its first lines, as they must be for an index that was
    /// saved under laxer rules to be right.
    fn has_clear_columns(&self) -> Result<bool, SourceError> {
        let mut reader = Reader::open(self, self.version)?;
        let first_lines = reader.first_lines()?;
        if !reader.lines.is_json {
            return reader.text_layout(&first_lines).map(|_| true);
        }
        let (_, columns) = reader.json_layout(&first_lines)?;
        Ok(columns.label.is_some() || self.options.label_column.is_some())
    }
}

impl IndexSource for Manifest {
    fn path(&self) -> &Path {
        &self.path
    }

    fn root(&self) -> &Path {
        &self.root
    }

    fn identity(&self) -> String {
        let ManifestOptions {
            kind,
            path_column,
            label_column,
            class_names,
            start_column,
            end_column,
            classes: _,
            labels_are_unused: _,
        } = &self.options;
        let mut identity =
            format!("manifest {kind:?} {path_column:?} {label_column:?} {class_names}");
        if start_column.is_some() || end_column.is_some() {
            identity += &format!(" {start_column:?} {end_column:?}");
        }
        identity
    }

    fn is_unchanged(&self, source_state: &[u8]) -> bool {
        match source_state.strip_prefix(&self.version.stamp.to_le_bytes()) {
            Some(_) if self.allowed.is_some() => false,
            Some([CHECKED_STRICTLY]) => true,
            Some(_) => self.has_clear_columns().unwrap_or(false),
            None => false,
        }
    }

    fn fill(&self, index: &mut IndexBuilder<'_>) -> Result<Vec<u8>, Error> {
        // The version is taken again, so that the repair of a saved index notices a changed file.
        let version =
            version_of(&self.path).map_err(|cause| lines::unreadable(&self.path, &cause))?;
        if version.len > LARGE_BYTES / 2 {
            index.save();
        }
        Reader::open(self, version)?.read(index)?;
        Ok([&version.stamp.to_le_bytes()[..], &[CHECKED_STRICTLY]].concat())
    }
}

/// Adds the samples of one manifest to an index.
struct Reader<'a> {
    manifest: &'a Manifest,
    lines: Lines<'a>,
    paths: Paths<'a>,
    labels: Labels,
}

impl<'a> Reader<'a> {
    fn open(manifest: &'a Manifest, version: Version) -> Result<Self, SourceError> {
        let lines = Lines::open(&manifest.path, version)?;
        let paths = Paths::new(&manifest.root, manifest.options.kind, lines.charset);
        let labels = Labels::new(manifest.options.class_names, manifest.allowed.clone());
        Ok(Self { manifest, lines, paths, labels })
    }

    fn first_lines(&mut self) -> Result<Vec<Line>, SourceError> {
        let mut first_lines = Vec::new();
        let mut line = Line::default();
        while first_lines.len() < LINES_EXAMINED && self.lines.read(&mut line)? {
            first_lines.push(line.clone());
        }
        if first_lines.is_empty() {
            let problem = "it is empty. Write one `path label` a line";
            return Err(SourceError::new(&self.manifest.path, None, problem));
        }
        Ok(first_lines)
    }

    fn read(mut self, index: &mut IndexBuilder<'_>) -> Result<(), SourceError> {
        let first_lines = self.first_lines()?;
        if self.lines.is_json {
            self.read_json(&first_lines, index)?;
        } else {
            self.read_text(&first_lines, index)?;
        }
        if self.labels.has_classes() {
            index.sort_classes();
        }
        Ok(())
    }

    fn text_layout(&self, first_lines: &[Line]) -> Result<Layout, SourceError> {
        layout::of_text(first_lines, &self.paths, &self.manifest.options)
            .map_err(|(line, problem)| self.error(line, problem))
    }

    fn read_text(
        &mut self,
        first_lines: &[Line],
        index: &mut IndexBuilder<'_>,
    ) -> Result<(), SourceError> {
        let Layout { split, columns, width, preamble, header } = self.text_layout(first_lines)?;
        let (titles, samples) = first_lines.split_at(preamble);
        if let Some(title) = titles.last()
            && let Some(label) = columns.label
            && split.cells(&title.text).get(label).is_some_and(|cell| labels::is_number(cell))
        {
            let problem = "it names no file, so it is taken for a title";
            tracing::warn!("{}", self.error(title.number, problem.into()));
        }

        self.for_each_line(samples, index, |reader, line, index| {
            // Files joined with `cat` repeat their header.
            if header.as_deref() == Some(line) {
                return Ok(());
            }
            let cells = split.cells(line);
            if cells.len() > width {
                return Err(format!(
                    "the row has {} cells where the first has {width}. Put quotes around text that \
                     holds the delimiter",
                    cells.len()
                ));
            }
            let cell = |column: usize| cells.get(column).map_or(&[][..], |cell| cell).into();
            reader.add_sample(columns, cell, index)
        })
    }

    fn parse_json(&self, line: &[u8]) -> Result<Object, String> {
        json_lines::parse(&self.lines.charset.decode(line)?)
    }

    /// The keys of the first lines, and which of them are used.
    fn json_layout(&mut self, first_lines: &[Line]) -> Result<(Vec<String>, Columns), SourceError> {
        let mut keys = Vec::new();
        let mut objects = Vec::new();
        for line in first_lines {
            let object =
                self.parse_json(&line.text).map_err(|problem| self.error(line.number, problem))?;
            json_lines::collect_keys(&object, &mut keys);
            objects.push(object);
        }
        // From here on, cells come out of parsed objects, so they are UTF-8.
        self.paths.charset = Charset::Utf8;
        let columns = layout::of_json(
            &keys,
            &objects,
            first_lines[0].number,
            &self.paths,
            &self.manifest.options,
        )
        .map_err(|(line, problem)| self.error(line, problem))?;
        Ok((keys, columns))
    }

    fn read_json(
        &mut self,
        first_lines: &[Line],
        index: &mut IndexBuilder<'_>,
    ) -> Result<(), SourceError> {
        let (keys, columns) = self.json_layout(first_lines)?;
        self.for_each_line(first_lines, index, |reader, line, index| {
            let object = reader.parse_json(line)?;
            for key in object.keys().filter(|key| !keys.contains(key)) {
                columns::check_late_key(key, columns, &reader.manifest.options)?;
            }
            reader.add_sample(columns, |column| json_lines::cell(&object, &keys[column]), index)
        })
    }

    /// Calls `add` for the lines that have been read already, and then for the rest of the file.
    fn for_each_line(
        &mut self,
        already_read: &[Line],
        index: &mut IndexBuilder<'_>,
        mut add: impl FnMut(&mut Self, &[u8], &mut IndexBuilder<'_>) -> Result<(), String>,
    ) -> Result<(), SourceError> {
        for line in already_read {
            if index.is_done() {
                break;
            }
            index.line = line.number;
            add(self, &line.text, index).map_err(|problem| self.error(line.number, problem))?;
        }
        let mut line = Line::default();
        while !index.is_done() && self.lines.read(&mut line)? {
            index.line = line.number;
            add(self, &line.text, index).map_err(|problem| self.error(line.number, problem))?;
        }
        Ok(())
    }

    fn add_sample<'c>(
        &mut self,
        columns: Columns,
        cell: impl Fn(usize) -> Cow<'c, [u8]>,
        index: &mut IndexBuilder<'_>,
    ) -> Result<(), String> {
        let path = cell(columns.path);
        check_cell(&path, "path")?;
        let mut path = self.paths.local(&path)?;
        Address::parse(OsStr::from_bytes(&path).as_ref())?;
        let is_sum = |word: &&str| word.as_bytes().eq_ignore_ascii_case(&path);
        if ["total", "grand total", "sum"].iter().any(is_sum) && !self.paths.exists(&path) {
            return Err("the row is a spreadsheet's sum, not a sample. Remove it".into());
        }
        let label = match columns.label.map(&cell) {
            Some(label) => {
                check_cell(&label, "label")?;
                self.labels.read(&self.paths.charset.decode(&label)?, index)?
            }
            None => NO_LABEL,
        };
        if columns.start.is_some() || columns.end.is_some() {
            let read = |column: Option<usize>, what| {
                column.map(|column| seconds::read(&cell(column), what)).transpose()
            };
            Segment::new(read(columns.start, "start")?, read(columns.end, "end")?)?
                .append_to(path.to_mut());
        }
        index.push(&path, label);
        Ok(())
    }

    fn error(&self, line: u64, problem: String) -> SourceError {
        SourceError::new(&self.manifest.path, Some(line), problem)
    }
}

/// `what` is "path" or "label".
fn check_cell(cell: &[u8], what: &str) -> Result<(), String> {
    match cell {
        [] => Err(format!(
            "the row has no {what}. Give it one, remove the row, or check {what}_column"
        )),
        json_lines::UNUSABLE => Err(format!(
            "its {what} is a list, an object or a long text. Give one value, or choose another \
             key, or for no label \"\", with {what}_column"
        )),
        _ => Ok(()),
    }
}
