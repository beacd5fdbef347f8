//! Finds the files of every column.

use std::{os::unix::ffi::OsStrExt, path::Path, sync::Arc};

use forkless_core::{Budget, Error};
use forkless_data::{
    Index, IndexBuilder, ManifestOptions, NO_LABEL, can_be_paired, pair_files, read_manifest,
};

use super::column::{Column, Files, Kind, Values};

/// Gives each column of files its index. Relative paths start from `root`, and a manifest's own
/// from its folder.
pub(crate) fn open_columns(
    mut columns: Vec<Column>,
    root: &Path,
    (manifest, skips_unpaired): (&ManifestOptions, bool),
    budget: &Budget,
) -> Result<Vec<Column>, Error> {
    let invalid = |column: &Column, problem: &str| {
        Error::InvalidArgument(format!("field {:?}: {problem}", column.name))
    };
    let mut to_pair = Vec::new();
    for (at, column) in columns.iter_mut().enumerate() {
        if column.kind == Kind::Videos {
            column.frames.get_or_insert_default();
        }
        column.validate().map_err(|problem| invalid(column, &problem))?;
        let index = match (&column.files.0, column.kind.files()) {
            (Values::Source(source), Some(kind)) => {
                let source = root.join(source);
                if can_be_paired(&source) {
                    to_pair.push((at, source, kind));
                    continue;
                }
                let options = ManifestOptions { kind, ..manifest.clone() };
                read_manifest(&source, source.parent().unwrap_or(root), &options, budget)?
            }
            (Values::Paths(paths), _) => {
                let mut index = IndexBuilder::new(root, budget);
                for path in paths.iter().map(|path| path.as_os_str().as_bytes()) {
                    if path.contains(&0) {
                        return Err(invalid(column, "a path holds NUL"));
                    }
                    index.push(path, NO_LABEL);
                }
                index.finish()?
            }
            _ => continue,
        };
        column.files = files(index);
    }
    let sources: Vec<_> =
        to_pair.iter().map(|(_, source, kind)| (source.as_path(), *kind)).collect();
    for ((at, ..), index) in to_pair.iter().zip(pair_files(&sources, skips_unpaired, budget)?) {
        columns[*at].files = files(index);
    }
    Ok(columns)
}

fn files(index: Index) -> Files {
    Files(Values::Index(Arc::new(index)))
}

/// The number of samples, which all columns must agree on.
pub(super) fn common_len(columns: &[Column]) -> Result<u64, String> {
    let len = |column: &Column| {
        column.index().map(|index| index.len()).or(column.table().map(|table| table.len()))
    };
    let mut lens = columns.iter().filter_map(|column| Some((&column.name, len(column)?)));
    let (name, first) = lens.next().ok_or("records need a field of files or of values")?;
    match lens.find(|other| other.1 != first) {
        None => Ok(first),
        Some((other, len)) => Err(format!(
            "field {name:?} has {first} samples, but field {other:?} has {len}. Give each field one for every \
             sample, or give folders, which are paired by name"
        )),
    }
}
