//! A text file that lists samples, one a line.

mod cells;
mod layout;
mod lines;
mod paths;

use std::{collections::HashMap, path::Path};

use forkless_core::{Budget, Error, SourceError};

use crate::{Index, IndexBuilder, NO_LABEL, index::LABEL_BOUND, text};
use layout::Layout;
use lines::{Line, Lines};
use paths::Paths;

const LINES_EXAMINED: usize = 64;
const MAX_CLASSES: usize = 1 << 20;

/// Settles what a manifest leaves ambiguous.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ManifestOptions {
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
    let paths = Paths::new(root);
    let layout = layout::detect(&first_lines, &paths, options).map_err(error)?;
    let samples = &first_lines[layout.preamble..];
    let mut rows = Rows {
        layout,
        paths,
        labels: if options.class_names {
            Labels::Names { forced: true }
        } else {
            Labels::Undecided
        },
        classes: HashMap::new(),
        index: IndexBuilder::new(root, budget),
    };
    for line in samples {
        rows.add(&line.text).map_err(|problem| error((line.number, problem)))?;
    }
    while lines.read(&mut line)? {
        rows.add(&line.text).map_err(|problem| error((line.number, problem)))?;
    }
    if !rows.classes.is_empty() {
        rows.index.sort_classes();
    }
    rows.index.finish()
}

#[derive(Clone, Copy)]
enum Labels {
    Undecided,
    Numbers,
    Names { forced: bool },
}

struct Rows<'a> {
    layout: Layout,
    paths: Paths<'a>,
    labels: Labels,
    classes: HashMap<String, i64>,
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
            cell.ok_or_else(|| format!("the row has no {what}. Give it one, or remove the row"))
        };
        let path = self.paths.local(cell(self.layout.path, "path")?);
        let label = match self.layout.label {
            Some(at) => self.label(&text(cell(at, "label")?))?,
            None => NO_LABEL,
        };
        self.index.push(&path, label);
        Ok(())
    }

    fn label(&mut self, label: &str) -> Result<i64, String> {
        let number = number(label);
        if let Labels::Undecided = self.labels {
            self.labels =
                if number.is_some() { Labels::Numbers } else { Labels::Names { forced: false } };
        }
        let problem = match (self.labels, number) {
            (Labels::Numbers, Some(Some(whole))) => return Ok(whole),
            (Labels::Names { forced: true }, _) | (Labels::Names { .. }, None) => {
                return self.class(label);
            }
            (Labels::Numbers, Some(None)) => "is not a whole number below 2^55",
            (Labels::Numbers, None) => "is a name, but those above are numbers",
            _ => "is a number, but those above are names",
        };
        Err(format!(
            "the label {label:?} {problem}. Correct it, or set class_names to take every label as a name"
        ))
    }

    fn class(&mut self, name: &str) -> Result<i64, String> {
        if let Some(&label) = self.classes.get(name) {
            return Ok(label);
        }
        if self.classes.len() == MAX_CLASSES {
            return Err(format!(
                "there are over {MAX_CLASSES} class names. Number the labels, or check label_column"
            ));
        }
        let label = self.index.push_class(name);
        self.classes.insert(name.to_owned(), label);
        Ok(label)
    }
}

/// `None` for a name, and `Some(None)` for a number that cannot be a label.
fn number(label: &str) -> Option<Option<i64>> {
    if let Ok(whole) = label.parse::<i64>() {
        return Some((whole.unsigned_abs() < LABEL_BOUND as u64).then_some(whole));
    }
    if !label.bytes().all(|byte| byte.is_ascii_digit() || b"+-.,eE".contains(&byte)) {
        return None;
    }
    let value: f64 = label.replace(',', ".").parse().ok()?;
    // `1,000` and `1.000` are one or a thousand, depending on who wrote them.
    let may_be_grouped = label.rsplit_once([',', '.']).is_some_and(|(_, digits)| digits.len() == 3);
    let is_exact = value.fract() == 0.0 && value.abs() < (1u64 << 53) as f64;
    Some((is_exact && (value == 0.0 || !may_be_grouped)).then_some(value as i64))
}
