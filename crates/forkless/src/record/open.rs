//! Finds the files of every column.

use std::{
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use forkless_core::{
    Budget, Error,
    dataset_api::{folder_of, join},
};
use forkless_data::{
    Index, ManifestOptions, NO_LABEL, Packed, Shards, can_be_paired, pair_files, read_manifest,
};
use xxhash_rust::xxh3::xxh3_64;

use super::column::{Column, Files, Kind, Values};

/// Gives each column of files its index. Relative paths start from `root`, and a manifest's own
/// from its folder.
pub(crate) fn open_columns(
    mut columns: Vec<Column>,
    (root, shards): (&Path, &[PathBuf]),
    (manifest, skips_unpaired): (&ManifestOptions, bool),
    budget: &Budget,
) -> Result<Vec<Column>, Error> {
    let invalid = |column: &Column, problem: &str| {
        Error::InvalidArgument(format!("field {:?}: {problem}", column.name))
    };
    let (mut to_pair, mut in_shards, mut extensions) = (Vec::new(), Vec::new(), Vec::new());
    for (at, column) in columns.iter_mut().enumerate() {
        if column.kind == Kind::Videos {
            column.frames.get_or_insert_default();
        }
        column.validate().map_err(|problem| invalid(column, &problem))?;
        let index = match (&column.files.0, column.kind.files()) {
            (Values::Source(extension), Some(_)) if !shards.is_empty() => {
                extensions.push(extension.to_string_lossy().trim_start_matches('.').to_owned());
                in_shards.push(at);
                continue;
            }
            (Values::Source(source), Some(kind)) => {
                let source = join(root, source);
                if can_be_paired(&source) {
                    to_pair.push((at, source, kind));
                    continue;
                }
                let options = ManifestOptions { kind, ..manifest.clone() };
                read_manifest(&source, folder_of(&source), &options, budget)?
            }
            (Values::Paths(paths), _) => {
                let mut index = Packed::new(budget);
                for path in paths.iter().map(|path| path.as_os_str().as_bytes()) {
                    if path.contains(&0) {
                        return Err(invalid(column, "a path holds NUL"));
                    }
                    index.push(path, NO_LABEL);
                }
                Index::new(root, index)?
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
    if !shards.is_empty() {
        let patterns: Vec<_> = shards.iter().map(|pattern| join(root, pattern)).collect();
        let shards = Arc::new(Shards::open(&patterns, extensions, budget)?);
        for (slot, at) in in_shards.into_iter().enumerate() {
            columns[at].files = Files(Values::Member(shards.clone(), slot));
        }
    }
    Ok(columns)
}

/// A list that has a folder's stems in another order, as `glob` gives them, would pair wrongly.
fn check_order(list: &Column, folder: &Column) -> Result<(), String> {
    let Some((listed, paired)) = list.index().zip(folder.index()) else { return Ok(()) };
    let path = |index: &Index, at| index.get(at).unwrap_or_default().0;
    let stem =
        |index: &Index, at| xxh3_64(path(index, at).file_stem().unwrap_or_default().as_bytes());
    let stems =
        |index: &Index| (0..index.len()).map(|at| stem(index, at)).fold(0, u64::wrapping_add);
    match (0..listed.len().min(paired.len())).find(|&at| stem(listed, at) != stem(paired, at)) {
        Some(at) if stems(listed) == stems(paired) => Err(format!(
            "it has the stems of {:?} in another order, so {:?} would go with {:?}. Give both as \
             folders, which are paired by name, or both as lists",
            folder.name,
            path(listed, at),
            path(paired, at)
        )),
        _ => Ok(()),
    }
}

fn files(index: Index) -> Files {
    Files(Values::Index(Arc::new(index)))
}

/// The number of samples, which all columns must agree on.
pub(super) fn common_len(columns: &[Column]) -> Result<u64, String> {
    let mut lens = columns.iter().filter_map(|column| Some((&column.name, column.len()?)));
    let (name, first) = lens.next().ok_or("records need a field of files or of values")?;
    match lens.find(|other| other.1 != first) {
        None => Ok(first),
        Some((other, len)) => Err(format!(
            "field {name:?} has {first} samples, but field {other:?} has {len}. Give each field one for every \
             sample, or give folders, which are paired by name"
        )),
    }
}
