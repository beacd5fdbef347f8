//! Turns a path as a manifest or a COCO file spells it into the path on this machine.

use std::{borrow::Cow, ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

use unicode_normalization::UnicodeNormalization;

use crate::{Kind, encoding::Charset};

/// How many names are looked for on disk before the search for a spelling is given up.
const MAX_LOOKUPS: u32 = 100;

/// The ways in which a name in a manifest may be spelled on disk.
#[derive(Clone, Copy)]
enum Spelling {
    /// The manifest's own bytes, which need not be text.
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

    fn of(self, cell: &[u8], charset: Charset) -> Result<Vec<u8>, &'static str> {
        let portable = || charset.decode(cell).map(|text| text.replace('\\', "/"));
        Ok(match self {
            Self::Literal => cell.to_vec(),
            Self::Portable => portable()?.into(),
            Self::Composed => portable()?.nfc().collect::<String>().into(),
            Self::Decomposed => portable()?.nfd().collect::<String>().into(),
        })
    }
}

pub(crate) struct Paths<'a> {
    root: &'a Path,
    pub kind: Kind,
    pub charset: Charset,
    /// How the disk spells names with accents. The first such name that is found decides, so that
    /// start-up does not touch every file.
    accent_spelling: Option<Spelling>,
    /// The same for names in ASCII that have backslashes.
    backslash_spelling: Option<Spelling>,
    lookups_left: u32,
}

impl<'a> Paths<'a> {
    pub fn new(root: &'a Path, kind: Kind, charset: Charset) -> Self {
        Self {
            root,
            kind,
            charset,
            accent_spelling: None,
            backslash_spelling: None,
            lookups_left: MAX_LOOKUPS,
        }
    }

    /// An error if the cell is neither text nor, byte for byte, the name of a file.
    pub fn local<'c>(&mut self, cell: &'c [u8]) -> Result<Cow<'c, [u8]>, &'static str> {
        if has_one_spelling(cell) {
            return Ok(cell.into());
        }
        match self.spelling_for(cell).of(cell, self.charset) {
            Ok(path) => Ok(path.into()),
            Err(_) if self.is_sample(cell) => Ok(cell.into()),
            Err(problem) => Err(problem),
        }
    }

    /// Whether the cell names a sample on disk, in any spelling.
    pub fn exists(&self, cell: &[u8]) -> bool {
        self.find_spelling(cell).is_some()
    }

    fn spelling_for(&mut self, cell: &[u8]) -> Spelling {
        let mut spelling = *self.known_spelling(cell);
        if spelling.is_none() && self.lookups_left > 0 {
            self.lookups_left -= 1;
            spelling = self.find_spelling(cell);
            *self.known_spelling(cell) = spelling;
        }
        spelling.unwrap_or(Spelling::Portable)
    }

    fn known_spelling(&mut self, cell: &[u8]) -> &mut Option<Spelling> {
        if cell.is_ascii() { &mut self.backslash_spelling } else { &mut self.accent_spelling }
    }

    fn find_spelling(&self, cell: &[u8]) -> Option<Spelling> {
        let candidates: &[Spelling] =
            if has_one_spelling(cell) { &[Spelling::Literal] } else { &Spelling::ALL };
        let is_found = |spelling: &Spelling| {
            spelling.of(cell, self.charset).is_ok_and(|path| self.is_sample(&path))
        };
        candidates.iter().copied().find(is_found)
    }

    /// Whether `path` is a file, or a folder that may hold the frames of a video.
    fn is_sample(&self, path: &[u8]) -> bool {
        let takes_folders = self.kind == Kind::Videos && !path.is_empty();
        let found = self.root.join(OsStr::from_bytes(path)).metadata();
        found.is_ok_and(|found| found.is_file() || (takes_folders && found.is_dir()))
    }
}

fn has_one_spelling(cell: &[u8]) -> bool {
    cell.is_ascii() && !cell.contains(&b'\\')
}
