//! Finds the files of a table, from paths, patterns, addresses and the folders that `datasets` saves.

use std::path::{Path, PathBuf};

use forkless_core::{
    Error, SourceError,
    dataset_api::{is_address, join},
};
use serde::Deserialize;

use super::indexing::unreadable;
use crate::{Recording, json::read_small, shards::expand_braces, store::list_hub};

const STATE: &str = "state.json";
/// The table beside the pictures of a folder that is laid out for `datasets`.
const METADATA: [&str; 3] = ["metadata.jsonl", "metadata.csv", "metadata.parquet"];

/// The files that `sources` stand for, in order.
pub fn table_files(sources: &[PathBuf]) -> Result<Vec<PathBuf>, Error> {
    let mut files = Vec::new();
    for source in sources {
        let expanded = expand_braces(source);
        for path in expanded.map_err(|problem| SourceError::new(source, None, problem))? {
            if path.is_dir() {
                files.extend(in_folder(&path)?);
            } else if is_pattern(&path) {
                files.extend(matching(&path)?);
            } else {
                files.push(path);
            }
        }
    }
    if files.is_empty() {
        return Err(Error::InvalidArgument("the table's list of files is empty".into()));
    }
    Ok(files)
}

/// Whether `path` is named as only a table would be. A file of text may also be a manifest.
pub fn is_a_table(path: &Path) -> bool {
    if path.is_dir() {
        return path.join("dataset_info.json").exists() && path.join(STATE).exists()
            || path.join("dataset_dict.json").exists();
    }
    let name = crate::without_secrets(path);
    name.extension().is_some_and(|extension| {
        ["parquet", "arrow", "feather"].iter().any(|known| extension == *known)
    })
}

/// Whether it is a file whose `file_name` column names pictures, as `datasets` reads one.
pub fn is_metadata(file: &Path) -> bool {
    METADATA.iter().any(|name| file.ends_with(name))
}

fn is_pattern(path: &Path) -> bool {
    let marks: &[char] = if is_address(path) { &['*'] } else { &['*', '?', '['] };
    crate::without_secrets(path).to_string_lossy().contains(marks) && !path.exists()
}

fn matching(pattern: &Path) -> Result<Vec<PathBuf>, Error> {
    let refuse = |problem: &str| Error::from(SourceError::new(pattern, None, problem));
    let invalid = |error: glob::PatternError| refuse(&format!("it is no pattern: {}", error.msg));
    let text = pattern.to_str().ok_or_else(|| refuse("a pattern must be UTF-8"))?;
    // Hidden files include those that macOS writes beside others.
    let options = glob::MatchOptions {
        require_literal_separator: true,
        require_literal_leading_dot: true,
        ..glob::MatchOptions::new()
    };
    let mut files = if text.starts_with("hf://") {
        let before = &text[..text.find('*').unwrap_or(0)];
        let folder = Path::new(&text[..before.rfind('/').unwrap_or(0)]);
        let wanted = glob::Pattern::new(text).map_err(invalid)?;
        let mut all = list_hub(folder).map_err(|cause| unreadable(pattern, &cause))?;
        all.retain(|file| wanted.matches_with(&file.to_string_lossy(), options));
        all
    } else if is_address(pattern) {
        return Err(refuse(
            "only a disk and hf:// can be listed. Give a list, or numbers in braces, as in train-{00..15}.parquet",
        ));
    } else {
        // A folder that exists is meant as it is written, brackets and all.
        let folder = pattern.ancestors().find(|folder| folder.is_dir()).and_then(Path::to_str);
        let (folder, rest) = text.split_at(folder.map_or(0, str::len));
        let found = glob::glob_with(&(glob::Pattern::escape(folder) + rest), options);
        let found = found.map_err(invalid)?.collect::<Result<Vec<_>, _>>();
        let mut all = found.map_err(|error| unreadable(error.path(), error.error()))?;
        all.retain(|file| !file.is_dir());
        all
    };
    files.sort();
    if files.is_empty() {
        return Err(refuse("no file matches it. Check the pattern"));
    }
    Ok(files)
}

fn in_folder(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    #[derive(Deserialize)]
    struct State {
        _data_files: Vec<DataFile>,
    }
    #[derive(Deserialize)]
    struct DataFile {
        filename: PathBuf,
    }
    #[derive(Deserialize)]
    struct Splits {
        splits: Vec<String>,
    }
    let existing = |name: &str| Some(folder.join(name)).filter(|path| path.exists());
    let problem = if let Some(state) = existing(STATE) {
        let State { _data_files: files } = read_small(&state)?;
        return Ok(files.iter().map(|file| join(folder, &file.filename)).collect());
    } else if let Some(splits) = existing("dataset_dict.json") {
        let Splits { splits } = read_small(&splits)?;
        format!("it has the splits {splits:?}. Give the folder of one")
    } else if let Some(metadata) = METADATA.into_iter().find_map(existing) {
        return Ok(vec![metadata]);
    } else if Recording::is_at(folder) {
        "it is a robot's dataset. Open it with LeRobot".into()
    } else {
        // Its files may be of several splits, which must not be mixed.
        "it is a folder that `save_to_disk` has not written. Give a pattern of its files, such as \
         \"data/train-*.parquet\""
            .into()
    };
    Err(SourceError::new(folder, None, problem).into())
}
