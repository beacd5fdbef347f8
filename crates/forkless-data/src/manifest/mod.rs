//! A text file that lists samples, one a line.

mod cells;
mod labels;
mod layout;
mod lines;
mod paths;

use std::path::Path;

use forkless_core::{Budget, Error, SourceError};

use crate::{Index, IndexBuilder, Kind, NO_LABEL, text};
use labels::Labels;
use layout::Layout;
use lines::{Line, Lines};
use paths::Paths;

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
    let mut lines = Lines::open(manifest)?;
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
    let layout = layout::detect(&first_lines, &paths, options).map_err(error)?;
    let samples = &first_lines[layout.preamble..];
    let mut rows = Rows {
        layout,
        paths,
        labels: Labels::new(options.class_names),
        index: IndexBuilder::new(root, budget),
    };
    for line in samples {
        rows.add(&line.text).map_err(|problem| error((line.number, problem)))?;
    }
    while lines.read(&mut line)? {
        rows.add(&line.text).map_err(|problem| error((line.number, problem)))?;
    }
    if rows.labels.has_classes() {
        rows.index.sort_classes();
    }
    rows.index.finish()
}

struct Rows<'a> {
    layout: Layout,
    paths: Paths<'a>,
    labels: Labels,
    index: IndexBuilder,
}

impl Rows<'_> {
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
            cell.ok_or_else(|| {
                format!(
                    "the row has no {what}. Give it one, remove the row, or check {what}_column"
                )
            })
        };
        let path = self.paths.local(cell(self.layout.path, "path")?);
        let label = match self.layout.label {
            Some(at) => self.labels.read(&text(cell(at, "label")?), &mut self.index)?,
            None => NO_LABEL,
        };
        self.index.push(&path, label);
        Ok(())
    }
}
