//! A text file that lists samples, one a line.

mod cells;
mod json_lines;
mod labels;
mod layout;
mod lines;
mod paths;

use std::path::{Path, PathBuf};

use forkless_core::{Budget, Error, SourceError};

use crate::{
    Index, Kind, NO_LABEL,
    index::{IndexBuilder, IndexSource, LARGE_BYTES, load},
    store::{Version, version_of},
    text,
};
use json_lines::{Keys, NESTED};
use labels::Labels;
use layout::Layout;
pub(crate) use lines::unreadable;
use lines::{Line, Lines};
pub(crate) use paths::Paths;

const LINES_EXAMINED: usize = 64;

/// Settles what a manifest leaves ambiguous.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ManifestOptions {
    /// What the paths lead to.
    pub kind: Kind,
    /// The heading, or the number from 1, of the column of paths.
    pub path_column: Option<String>,
    /// Likewise for labels. Empty for none.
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
        // Taken again, so that a repair notices a change.
        let version =
            version_of(&self.path).map_err(|cause| lines::unreadable(&self.path, &cause))?;
        if version.len > LARGE_BYTES / 2 {
            index.save();
        }
        read_rows(self, version, index).map(|()| version.stamp.to_le_bytes().into())
    }
}

fn read_rows(
    Manifest { path: manifest, root, options, .. }: &Manifest,
    version: Version,
    index: &mut IndexBuilder<'_>,
) -> Result<(), Error> {
    let mut lines = Lines::open(manifest, version)?;
    let (mut first_lines, mut line) = (Vec::new(), Line::default());
    while first_lines.len() < LINES_EXAMINED && lines.read(&mut line)? {
        first_lines.push(line.clone());
    }
    if first_lines.is_empty() {
        return Err(
            SourceError::new(manifest, None, "it is empty. Write one `path label` a line").into()
        );
    }
    let error = |(number, problem)| SourceError::new(manifest, Some(number), problem);
    let paths = Paths::new(root, options.kind);
    let keys =
        lines.is_json.then(|| Keys::take_over(&mut first_lines)).transpose().map_err(error)?;
    let layout = layout::detect(&first_lines, &paths, options, lines.is_json).map_err(error)?;
    let samples = &first_lines[layout.preamble..];
    let has_number = |line: &&Line| {
        layout
            .label
            .and_then(|at| labels::number(&text(layout.split.cells(&line.text).get(at)?)))
            .is_some()
    };
    if let Some(line) = first_lines[..layout.preamble].last().filter(has_number) {
        tracing::warn!(
            "{}",
            error((line.number, "it names no file, so it is taken for a title".into()))
        );
    }
    let mut rows = Rows { layout, paths, labels: Labels::new(options.class_names), index };
    for line in samples {
        rows.add(&line.text).map_err(|problem| error((line.number, problem)))?;
    }
    while !rows.index.is_done() && lines.read(&mut line)? {
        let converted = keys.iter().try_for_each(|keys| keys.convert(&mut line));
        converted
            .and_then(|()| rows.add(&line.text))
            .map_err(|problem| error((line.number, problem)))?;
    }
    if rows.labels.has_classes() {
        rows.index.sort_classes();
    }
    Ok(())
}

struct Rows<'a, 'i> {
    layout: Layout,
    paths: Paths<'a>,
    labels: Labels,
    index: &'a mut IndexBuilder<'i>,
}

impl Rows<'_, '_> {
    fn add(&mut self, line: &[u8]) -> Result<(), String> {
        // Files joined with `cat` repeat their header.
        if self.layout.header.as_deref() == Some(line) {
            return Ok(());
        }
        let cells = self.layout.split.cells(line);
        if cells.len() > self.layout.width {
            return Err(format!(
                "the row has {} cells where the first has {}. Put quotes around text that holds \
                 the delimiter",
                cells.len(),
                self.layout.width
            ));
        }
        let cell = |at: usize, what: &str| {
            let cell = cells.get(at).filter(|cell| !cell.is_empty());
            if cell.is_some_and(|cell| **cell == *NESTED.as_bytes()) {
                return Err(format!(
                    "its {what} is a list, an object or a long text. Give one value, or choose another key, or for no label \"\", with {what}_column"
                ));
            }
            cell.ok_or_else(|| {
                format!(
                    "the row has no {what}. Give it one, remove the row, or check {what}_column"
                )
            })
        };
        let path = self.paths.local(cell(self.layout.path, "path")?);
        let is_sum = |word: &&str| word.as_bytes().eq_ignore_ascii_case(&path);
        if ["total", "grand total", "sum"].iter().any(is_sum) && !self.paths.exists(&path) {
            return Err("the row is a spreadsheet's sum, not a sample. Remove it".into());
        }
        let label = match self.layout.label {
            Some(at) => self.labels.read(&text(cell(at, "label")?), self.index)?,
            None => NO_LABEL,
        };
        self.index.push(&path, label);
        Ok(())
    }
}
