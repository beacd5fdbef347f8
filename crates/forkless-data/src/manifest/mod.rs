//! Indexes a manifest: a text file that lists samples, one a line. The `forkless` crate calls
//! [`read_manifest`].
//!
//! `lines` reads the file, and `layout` works out its form from the first lines. Each line is then
//! divided by `cells` or `json_lines`, and `paths` and `labels` interpret its two cells.

mod cells;
mod json_array;
mod json_lines;
mod labels;
mod layout;
mod lines;
mod paths;

use std::path::{Path, PathBuf};

use forkless_core::{Budget, Error, SourceError};

use crate::{
    Index, Kind, NO_LABEL,
    encoding::Charset,
    index::{IndexBuilder, IndexSource, LARGE_BYTES, load},
    store::{Version, version_of},
};
use labels::Labels;
use layout::Layout;
pub(crate) use lines::unreadable;
use lines::{Line, Lines};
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
}

/// Indexes the samples that `manifest` lists. Relative paths start from `root`.
pub fn read_manifest(
    manifest: &Path,
    root: &Path,
    options: &ManifestOptions,
    budget: &Budget,
) -> Result<Index, Error> {
    let version = version_of(manifest).map_err(|cause| lines::unreadable(manifest, &cause))?;
    load(
        Manifest { path: manifest.into(), root: root.into(), options: options.clone(), version },
        budget,
    )
}

struct Manifest {
    path: PathBuf,
    root: PathBuf,
    options: ManifestOptions,
    version: Version,
}

impl IndexSource for Manifest {
    fn path(&self) -> &Path {
        &self.path
    }

    fn root(&self) -> &Path {
        &self.root
    }

    fn identity(&self) -> String {
        let ManifestOptions { kind, path_column, label_column, class_names } = &self.options;
        format!("manifest {kind:?} {path_column:?} {label_column:?} {class_names}")
    }

    fn is_unchanged(&self, source_state: &[u8]) -> bool {
        source_state == self.version.stamp.to_le_bytes()
    }

    fn fill(&self, index: &mut IndexBuilder<'_>) -> Result<Vec<u8>, Error> {
        // The version is taken again, so that the repair of a saved index notices a changed file.
        let version =
            version_of(&self.path).map_err(|cause| lines::unreadable(&self.path, &cause))?;
        if version.len > LARGE_BYTES / 2 {
            index.save();
        }
        let lines = Lines::open(&self.path, version)?;
        let paths = Paths::new(&self.root, self.options.kind, lines.charset);
        let labels = Labels::new(self.options.class_names);
        let reader = Reader { manifest: self, lines, paths, labels, index };
        reader.read()?;
        Ok(version.stamp.to_le_bytes().into())
    }
}

/// Adds the samples of one manifest to an index.
struct Reader<'a, 'i> {
    manifest: &'a Manifest,
    lines: Lines<'a>,
    paths: Paths<'a>,
    labels: Labels,
    index: &'a mut IndexBuilder<'i>,
}

impl Reader<'_, '_> {
    fn read(mut self) -> Result<(), SourceError> {
        let mut first_lines = Vec::new();
        let mut line = Line::default();
        while first_lines.len() < LINES_EXAMINED && self.lines.read(&mut line)? {
            first_lines.push(line.clone());
        }
        if first_lines.is_empty() {
            let problem = "it is empty. Write one `path label` a line";
            return Err(SourceError::new(&self.manifest.path, None, problem));
        }
        if self.lines.is_json {
            self.read_json(&first_lines)?;
        } else {
            self.read_text(&first_lines)?;
        }
        if self.labels.has_classes() {
            self.index.sort_classes();
        }
        Ok(())
    }

    fn read_text(&mut self, first_lines: &[Line]) -> Result<(), SourceError> {
        let Layout { split, columns, width, preamble, header } =
            layout::of_text(first_lines, &self.paths, &self.manifest.options)
                .map_err(|(line, problem)| self.error(line, problem))?;
        let (titles, samples) = first_lines.split_at(preamble);
        if let Some(title) = titles.last()
            && let Some(label) = columns.label
            && split.cells(&title.text).get(label).is_some_and(|cell| labels::is_number(cell))
        {
            let problem = "it names no file, so it is taken for a title";
            tracing::warn!("{}", self.error(title.number, problem.into()));
        }

        self.for_each_line(samples, |reader, line| {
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
            let cell = |column: usize| cells.get(column).map_or(&[][..], |cell| cell);
            reader.add_sample(cell(columns.path), columns.label.map(cell))
        })
    }

    fn read_json(&mut self, first_lines: &[Line]) -> Result<(), SourceError> {
        let charset = self.lines.charset;
        let parse = |line: &[u8]| json_lines::parse(&charset.decode(line)?);
        let mut keys = Vec::new();
        let mut objects = Vec::new();
        for line in first_lines {
            let object = parse(&line.text).map_err(|problem| self.error(line.number, problem))?;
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

        self.for_each_line(first_lines, |reader, line| {
            let object = parse(line)?;
            let cell = |column: usize| json_lines::cell(&object, &keys[column]);
            reader.add_sample(&cell(columns.path), columns.label.map(cell).as_deref())
        })
    }

    /// Calls `add` for the lines that have been read already, and then for the rest of the file.
    fn for_each_line(
        &mut self,
        already_read: &[Line],
        mut add: impl FnMut(&mut Self, &[u8]) -> Result<(), String>,
    ) -> Result<(), SourceError> {
        for line in already_read {
            add(self, &line.text).map_err(|problem| self.error(line.number, problem))?;
        }
        let mut line = Line::default();
        while !self.index.is_done() && self.lines.read(&mut line)? {
            add(self, &line.text).map_err(|problem| self.error(line.number, problem))?;
        }
        Ok(())
    }

    /// `label` is `None` if the manifest has no labels.
    fn add_sample(&mut self, path: &[u8], label: Option<&[u8]>) -> Result<(), String> {
        check_cell(path, "path")?;
        let path = self.paths.local(path)?;
        let is_sum = |word: &&str| word.as_bytes().eq_ignore_ascii_case(&path);
        if ["total", "grand total", "sum"].iter().any(is_sum) && !self.paths.exists(&path) {
            return Err("the row is a spreadsheet's sum, not a sample. Remove it".into());
        }
        let label = match label {
            Some(label) => {
                check_cell(label, "label")?;
                self.labels.read(&self.paths.charset.decode(label)?, self.index)?
            }
            None => NO_LABEL,
        };
        self.index.push(&path, label);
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
