//! From a path as a manifest spells it to the path on this machine.

use std::{borrow::Cow, ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

use crate::text;

pub(super) struct Paths<'a> {
    root: &'a Path,
    /// Whether unusual bytes and backslashes are really in the names on disk. The first such name
    /// that exists in either spelling decides, so that start-up does not touch every file.
    literal: Option<bool>,
}

impl<'a> Paths<'a> {
    pub fn new(root: &'a Path) -> Self {
        Self { root, literal: None }
    }

    pub fn local<'c>(&mut self, cell: &'c [u8]) -> Cow<'c, [u8]> {
        if self.literal == Some(true) || (!cell.contains(&b'\\') && str::from_utf8(cell).is_ok()) {
            return cell.into();
        }
        let converted = from_windows(cell);
        if self.literal.is_none() {
            self.literal = [(cell, true), (&converted, false)]
                .into_iter()
                .find_map(|(spelling, literal)| self.is_file(spelling).then_some(literal));
        }
        if self.literal == Some(true) { cell.into() } else { converted.into() }
    }

    pub fn exists(&self, cell: &[u8]) -> bool {
        self.is_file(cell) || self.is_file(&from_windows(cell))
    }

    fn is_file(&self, path: &[u8]) -> bool {
        self.root.join(OsStr::from_bytes(path)).is_file()
    }
}

fn from_windows(cell: &[u8]) -> Vec<u8> {
    text(cell).replace('\\', "/").into_bytes()
}
