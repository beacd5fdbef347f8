//! Finds the files of every column.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    os::unix::ffi::OsStrExt,
    path::Path,
    sync::Arc,
};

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
    if let Some((folder, ..)) = to_pair.first() {
        let is_listed = |at: usize| to_pair.iter().all(|paired| paired.0 != at);
        for (_, list) in columns.iter().enumerate().filter(|(at, _)| is_listed(*at)) {
            check_order(list, &columns[*folder]).map_err(|problem| invalid(list, &problem))?;
        }
    }
    Ok(columns)
}

/// A list that has a folder's stems in another order, as `glob` gives them, would pair wrongly.
fn check_order(list: &Column, folder: &Column) -> Result<(), String> {
    let Some((listed, paired)) = list.index().zip(folder.index()) else { return Ok(()) };
    let stem = |index: &Index, at| {
        BuildHasherDefault::<DefaultHasher>::new().hash_one(index.path(at).file_stem())
    };
    let stems =
        |index: &Index| (0..index.len()).map(|at| stem(index, at)).fold(0, u64::wrapping_add);
    match (0..listed.len().min(paired.len())).find(|&at| stem(listed, at) != stem(paired, at)) {
        Some(at) if stems(listed) == stems(paired) => Err(format!(
            "it has the stems of {:?} in another order, so {:?} would go with {:?}. Give both as \
             folders, which are paired by name, or both as lists",
            folder.name,
            listed.path(at),
            paired.path(at)
        )),
        _ => Ok(()),
    }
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
