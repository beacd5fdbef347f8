//! From a path as a manifest spells it to the path on this machine.

use std::{borrow::Cow, ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

use unicode_normalization::UnicodeNormalization;

use crate::{Kind, text};

#[derive(Clone, Copy, PartialEq)]
enum Spelling {
    Literal,
    /// UTF-8, with slashes for backslashes.
    Portable,
    /// As `Portable`, with accents joined to their letters, as most systems store them.
    Composed,
    /// As `Portable`, with accents apart, as macOS stores them.
    Decomposed,
}

impl Spelling {
    const ALL: [Self; 4] = [Self::Portable, Self::Literal, Self::Composed, Self::Decomposed];

    fn of(self, cell: &[u8]) -> Vec<u8> {
        let portable = text(cell).replace('\\', "/");
        match self {
            Self::Literal => cell.to_vec(),
            Self::Portable => portable.into(),
            Self::Composed => portable.nfc().collect::<String>().into(),
            Self::Decomposed => portable.nfd().collect::<String>().into(),
        }
    }
}

pub(crate) struct Paths<'a> {
    root: &'a Path,
    pub kind: Kind,
    /// How the disk spells names with accents, and names with only backslashes. The first such
    /// name that is found decides, so that start-up does not touch every file.
    spellings: [Option<Spelling>; 2],
    lookups_left: u32,
}

impl<'a> Paths<'a> {
    pub fn new(root: &'a Path, kind: Kind) -> Self {
        Self { root, kind, spellings: [None; 2], lookups_left: 100 }
    }

    pub fn local<'c>(&mut self, cell: &'c [u8]) -> Cow<'c, [u8]> {
        let kind = usize::from(cell.is_ascii());
        if cell.is_ascii() && !cell.contains(&b'\\') {
            return cell.into();
        }
        if self.spellings[kind].is_none() && self.lookups_left > 0 {
            self.lookups_left -= 1;
            self.spellings[kind] = self.find(cell);
        }
        self.spellings[kind].unwrap_or(Spelling::Portable).of(cell).into()
    }

    pub fn exists(&self, cell: &[u8]) -> bool {
        self.find(cell).is_some()
    }

    fn find(&self, cell: &[u8]) -> Option<Spelling> {
        let is_plain = cell.is_ascii() && !cell.contains(&b'\\');
        let mut candidates = Spelling::ALL.into_iter().take(if is_plain { 1 } else { usize::MAX });
        let takes_folders = self.kind == Kind::Videos && !cell.is_empty();
        candidates.find(|spelling| {
            let found = self.root.join(OsStr::from_bytes(&spelling.of(cell))).metadata();
            found.is_ok_and(|found| found.is_file() || (takes_folders && found.is_dir()))
        })
    }
}
