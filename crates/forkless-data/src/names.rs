//! The stems of a split, such as VOC's `train.txt`, by which `pairing` chooses files.

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use forkless_core::{Error, SourceError};
use serde::Deserialize;

use crate::{encoding::open_text, join, manifest::unreadable, text};

const MAX_BYTES: u64 = 256 << 20;

/// Which files of some folders make a dataset, and in which order.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a list of stems, or a file that has one on each line")]
pub enum Names {
    /// A text file with one stem on each line.
    File(PathBuf),
    /// The stems themselves.
    List(Vec<String>),
}

impl From<PathBuf> for Names {
    fn from(file: PathBuf) -> Self {
        Self::File(file)
    }
}

impl From<&str> for Names {
    fn from(file: &str) -> Self {
        Self::File(file.into())
    }
}

impl From<Vec<String>> for Names {
    fn from(stems: Vec<String>) -> Self {
        Self::List(stems)
    }
}

impl Names {
    /// Calls `take` for each name. Its problem becomes an error that says where the name stands.
    pub(crate) fn for_each(
        &self,
        root: &Path,
        mut take: impl FnMut(&str) -> Result<(), String>,
    ) -> Result<(), Error> {
        let path = match self {
            Self::File(path) => join(root, path),
            Self::List(names) => {
                let invalid = |problem| Error::InvalidArgument(format!("names: {problem}"));
                if names.is_empty() {
                    return Err(invalid("the list is empty".into()));
                }
                return names.iter().try_for_each(|name| take(name.trim()).map_err(invalid));
            }
        };
        let error = |line, problem: String| SourceError::new(&path, line, problem).into();
        let mut bytes = Vec::new();
        open_text(&path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|cause| unreadable(&path, &cause))?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(error(None, "it is over 256 MiB, too large for a list of stems".into()));
        }
        let all =
            crate::with_line_feeds(&text(&bytes).map_err(|problem| error(None, problem.into()))?);
        if all.trim().is_empty() {
            return Err(error(None, "it is empty. Write one stem on each line".into()));
        }
        let lines = (1..).zip(all.lines().map(str::trim));
        lines
            .filter(|(_, name)| !name.is_empty())
            .try_for_each(|(line, name)| take(name).map_err(|problem| error(Some(line), problem)))
    }
}
