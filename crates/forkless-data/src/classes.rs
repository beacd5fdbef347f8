//! Decides which number each class name gets, so that a training set and its validation set never
//! disagree unnoticed. Folders and manifests pass their index through here when it has been read.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, Weak},
};

use forkless_core::{Error, SourceError, dataset_api::lock};
use serde::Deserialize;
use unicode_normalization::UnicodeNormalization;

use crate::{Index, index::absolute, without_secrets};

/// How a dataset numbers its class names.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Written")]
pub enum Classes {
    /// In sorted order, whatever other datasets have.
    Own,
    /// These names, in the order of their labels. Any other name is an error.
    Names(Vec<String>),
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "classes must be a list of names, or \"own\"")]
enum Written {
    Word(String),
    Names(Vec<String>),
}

impl TryFrom<Written> for Classes {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        match written {
            Written::Names(names) => Ok(Self::Names(names)),
            Written::Word(word) if word == "own" => Ok(Self::Own),
            Written::Word(word) => {
                Err(format!("classes is {word:?}, but must be a list of names, or \"own\""))
            }
        }
    }
}

impl<T: AsRef<str>> From<&[T]> for Classes {
    fn from(names: &[T]) -> Self {
        Self::Names(names.iter().map(|name| name.as_ref().to_owned()).collect())
    }
}

impl<T: AsRef<str>, const N: usize> From<[T; N]> for Classes {
    fn from(names: [T; N]) -> Self {
        names.as_slice().into()
    }
}

/// The label of each of some names. Accents match whether they are composed or not.
#[derive(Clone, PartialEq)]
pub(crate) struct Numbering(HashMap<String, i64>);

impl Numbering {
    fn of(names: &[String]) -> Self {
        Self(names.iter().map(|name| name.nfc().collect()).zip(0..).collect())
    }

    /// That of the names which a user has given.
    pub fn given(names: &[String]) -> Result<Self, Error> {
        let numbering = Self::of(names);
        match (0..).zip(names).find(|(label, name)| numbering.label(name) != Ok(*label)) {
            Some((_, name)) => {
                Err(Error::InvalidArgument(format!("classes has {name:?} twice. Remove one")))
            }
            None => Ok(numbering),
        }
    }

    pub fn label(&self, name: &str) -> Result<i64, String> {
        self.0.get(&name.nfc().collect::<String>()).copied().ok_or_else(|| {
            format!(
                "the class {name:?} is not among the {} names in `classes`. Correct its name, or add \
                 it to `classes`",
                self.0.len()
            )
        })
    }

    /// Refuses a label that was written as a number, and that no name has.
    pub fn check_number(&self, label: i64) -> Result<(), String> {
        let count = self.0.len() as i64;
        if count == 0 || (crate::NO_LABEL..count).contains(&label) {
            return Ok(());
        }
        Err(format!(
            "the label is {label}, but the names in `classes` have labels from 0 to {}. Correct it, \
             or give all the names",
            count - 1
        ))
    }

    /// A name with its two labels, if the two seem to be of one task and disagree.
    fn disagreement<'a>(&'a self, other: &Self) -> Option<(&'a str, i64, i64)> {
        let shared = || {
            self.0.iter().filter_map(|(name, &own)| Some((name.as_str(), own, *other.0.get(name)?)))
        };
        let is_one_task = 2 * shared().count() >= self.0.len().min(other.0.len());
        shared().filter(|(_, own, others)| is_one_task && own != others).min()
    }
}

/// A dataset that this process has opened.
struct Opened {
    source: PathBuf,
    label_column: Option<String>,
    numbering: Numbering,
    /// It was opened without `classes`, and so has been compared with those before it.
    was_compared: bool,
    is_alive: Weak<()>,
}

impl Opened {
    /// A model outlives its training set, so a dataset that has been dropped still counts for those
    /// beside it, as `data/train` does for `data/val`.
    fn counts_for(&self, new: &Self) -> bool {
        self.is_alive.strong_count() > 0 || self.source.parent() == new.source.parent()
    }
}

static OPENED: Mutex<Vec<Opened>> = Mutex::new(Vec::new());

/// Notes how `index` numbers its names. Unless `classes` was given, it must agree with the other
/// datasets of the process.
pub(crate) fn compare_with_others(
    index: &Index,
    source: &Path,
    label_column: Option<&str>,
    classes: Option<&Classes>,
) -> Result<(), Error> {
    if index.classes().is_empty() {
        return Ok(());
    }
    let new = Opened {
        source: without_secrets(&absolute(source)),
        label_column: label_column.map(str::to_owned),
        numbering: Numbering::of(index.classes()),
        was_compared: classes.is_none(),
        is_alive: Arc::downgrade(&index.alive),
    };
    let mut opened = lock(&OPENED);
    let is_same_source =
        |old: &Opened| (&old.source, &old.label_column) == (&new.source, &new.label_column);
    // Data that is read again may have been edited, and then takes the place of its former self.
    opened.retain(|old| {
        let is_alive = old.is_alive.strong_count() > 0;
        let is_outdated = old.was_compared && new.was_compared && old.numbering != new.numbering;
        !is_same_source(old) || (is_alive && !is_outdated)
    });
    let others = || opened.iter().filter(|old| old.counts_for(&new));
    let has_passed = others().any(|old| old.was_compared && old.numbering == new.numbering);
    if new.was_compared && !has_passed {
        for old in others() {
            if let Some((name, own, other)) = new.numbering.disagreement(&old.numbering) {
                let problem = format!(
                    "it would give the class {name:?} the label {own}, but {:?} gives it {other}. \
                     To number them alike, give the other dataset's names, as in \
                     classes=train.classes. If they are unrelated, give classes=\"own\"",
                    old.source
                );
                return Err(SourceError::new(source, None, problem).into());
            }
        }
    }
    opened.push(new);
    Ok(())
}
