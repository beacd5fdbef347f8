//! Matches files from several folders by their names, such as images with their masks. The
//! `forkless` crate calls it for records whose columns are folders or patterns.

use std::{os::unix::ffi::OsStrExt, path::Path};

use forkless_core::{Budget, Error, SourceError};

use crate::{Index, Kind, NO_LABEL, Names, Packed, folder::scan_tree};

/// Files are partners if they have the same key: their subfolder, and their stem or the part of
/// the name that `*` matches.
type Key<'a> = (&'a [u8], &'a [u8]);

/// Whether `source` is a folder, or a pattern such as `flow/*_10.png`.
pub fn can_be_paired(source: &Path) -> bool {
    let has_a_star = source.as_os_str().as_bytes().contains(&b'*') && !crate::is_address(source);
    source.is_dir() || (has_a_star && !source.exists())
}

/// Indexes each folder or pattern, subfolders included, so that partners have the same number.
///
/// A file without all of its partners is an error, or is left out if `skips_unpaired`.
pub fn pair_files(
    sources: &[(&Path, Kind)],
    skips_unpaired: bool,
    budget: &Budget,
) -> Result<Vec<Index>, Error> {
    let listings = sources.iter().map(|&(source, kind)| Listing::read(source, kind, budget));
    let listings: Vec<Listing<'_>> = listings.collect::<Result<_, _>>()?;
    let listing_without = |key: Key<'_>| listings.iter().find(|other| !other.has(key));
    let mut indexes = Vec::new();
    for listing in &listings {
        let mut paired = Packed::new(budget);
        let mut unpaired = Vec::new();
        for path in listing.paths() {
            match listing_without(listing.key(path)) {
                None => paired.push(path, NO_LABEL),
                Some(other) if unpaired.len() < 3 => unpaired.push((path, other)),
                Some(_) => {}
            }
        }
        if let Some(&(first, other)) = unpaired.first()
            && (!skips_unpaired || paired.len() == 0)
        {
            let total = listing.files.len();
            let names = unpaired.iter().map(|(path, _)| String::from_utf8_lossy(path));
            let or_skip = if paired.len() == 0 { "" } else { ", or set skip_unpaired" };
            let problem = format!(
                "{} of its {total} files have no partner in {:?}, such as {:?}. Add the missing \
                 files, like {:?}{or_skip}; if the names differ, give patterns such as \"*_mask.png\"",
                total - paired.len(),
                other.source,
                names.collect::<Vec<_>>(),
                other.example_name(listing.key(first))
            );
            return Err(SourceError::new(listing.source, None, problem).into());
        }
        indexes.push(Index::new(listing.folder, paired)?);
    }
    Ok(indexes)
}

/// Indexes each folder or pattern, with the file of each of the `names` in turn. A name may have
/// its subfolder, and an extension. A file of names is found from `root`.
pub fn name_files(
    sources: &[(&Path, Kind)],
    names: &Names,
    root: &Path,
    budget: &Budget,
) -> Result<Vec<Index>, Error> {
    let mut listings = Vec::new();
    for &(source, kind) in sources {
        let mut listing = Listing::read(source, kind, budget)?;
        listing.files.sort_by(|a, b| listing.naming.stem(a).cmp(&listing.naming.stem(b)));
        listings.push((listing, Packed::new(budget)));
    }
    names.for_each(root, |name| {
        let name = name.replace('\\', "/");
        for (listing, chosen) in &mut listings {
            chosen.push(listing.file_named(&name)?, NO_LABEL);
        }
        Ok(())
    })?;
    listings.into_iter().map(|(listing, chosen)| Index::new(listing.folder, chosen)).collect()
}

/// A pattern's folder, and what stands before its `*` and after it.
pub(crate) fn split_pattern(source: &Path) -> Result<(&Path, [&[u8]; 2]), SourceError> {
    let name = source.file_name().unwrap_or_default().as_bytes();
    let parts: Vec<&[u8]> = name.split(|&byte| byte == b'*').collect();
    let folder =
        source.parent().filter(|folder| folder != &Path::new("")).unwrap_or(Path::new("."));
    match parts[..] {
        [before, after] if !folder.as_os_str().as_bytes().contains(&b'*') => {
            Ok((folder, [before, after]))
        }
        _ => {
            let problem = "a pattern has one *, in the file's name. Subfolders are searched anyway";
            Err(SourceError::new(source, None, problem))
        }
    }
}

/// The files of one source, in the order of their keys.
struct Listing<'a> {
    source: &'a Path,
    folder: &'a Path,
    naming: Naming<'a>,
    files: Packed,
}

#[derive(Clone, Copy)]
enum Naming<'a> {
    Stem(Kind),
    /// What stands before the `*`, and after it.
    Pattern(&'a [u8], &'a [u8]),
}

impl Naming<'_> {
    fn stem(self, path: &[u8]) -> Option<&[u8]> {
        Some(self.key(path)?.1)
    }

    fn key(self, path: &[u8]) -> Option<Key<'_>> {
        let (folder, name) =
            path.split_at(memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1));
        let is_hidden = |part: &[u8]| part.starts_with(b".") || part == b"__MACOSX";
        if path.split(|&byte| byte == b'/').any(is_hidden) {
            return None;
        }
        let stem = match self {
            Self::Stem(kind) if kind.takes(name) => &name[..memchr::memrchr(b'.', name)?],
            // A folder of frames.
            Self::Stem(_) => name,
            Self::Pattern(before, after) => name.strip_prefix(before)?.strip_suffix(after)?,
        };
        Some((folder, stem))
    }
}

impl<'a> Listing<'a> {
    fn read(source: &'a Path, kind: Kind, budget: &Budget) -> Result<Self, Error> {
        let refuse = |problem: String| Err(SourceError::new(source, None, problem).into());
        let (folder, naming) = if source.is_dir() {
            (source, Naming::Stem(kind))
        } else {
            let (folder, [before, after]) = split_pattern(source)?;
            (folder, Naming::Pattern(before, after))
        };
        let (all, left_out) = scan_tree(folder, kind, budget)?;
        // A pattern leaves files out on purpose.
        if let Naming::Stem(_) = naming {
            left_out.warn(folder);
        }
        let mut files = Packed::new(budget);
        let matching = all.iter().map(|row| row.0).filter(|path| naming.key(path).is_some());
        matching.for_each(|path| files.push(path, NO_LABEL));
        files.sort_by(|a, b| (naming.key(a), a).cmp(&(naming.key(b), b)));
        let listing = Self { source, folder, naming, files: files.finish()? };

        let same_key = listing
            .paths()
            .zip(listing.paths().skip(1))
            .find(|(a, b)| listing.key(a) == listing.key(b));
        if let Some([a, b]) = same_key.map(|(a, b)| [a, b].map(String::from_utf8_lossy)) {
            return refuse(format!(
                "{a:?} and {b:?} have the same stem. Give a pattern that picks one, such as \"*.png\""
            ));
        }
        if listing.files.len() == 0 {
            return refuse(format!(
                "it has no file that ends in .{}. Check the path",
                kind.extensions().join(", .")
            ));
        }
        Ok(listing)
    }

    fn paths(&self) -> impl Iterator<Item = &[u8]> {
        self.files.iter().map(|row| row.0)
    }

    fn key<'p>(&self, path: &'p [u8]) -> Key<'p> {
        self.naming.key(path).expect("only files with a key are listed")
    }

    /// The files must be in the order of their stems.
    fn file_named(&self, name: &str) -> Result<&[u8], String> {
        let (folder, last) = name.split_at(name.rfind('/').map_or(0, |slash| slash + 1));
        let folder = folder.trim_start_matches("./").as_bytes();
        let without_extension =
            last.rsplit_once('.').filter(|_| Kind::Images.could_be(last.as_bytes()));
        for stem in [last].into_iter().chain(without_extension.map(|parts| parts.0)) {
            let of_stem = self.files.equal_by(|path| self.key(path).1.cmp(stem.as_bytes()));
            let found: Vec<&[u8]> = of_stem.collect();
            let exact = found.iter().find(|path| self.key(path).0 == folder);
            match (exact, &found[..]) {
                (Some(&path), _) => return Ok(path),
                (None, &[path]) if folder.is_empty() => return Ok(path),
                (None, &[first, second, ..]) if folder.is_empty() => {
                    let [first, second] = [first, second].map(String::from_utf8_lossy);
                    return Err(format!(
                        "{name:?} may be {first:?} or {second:?} in {:?}. Put its subfolder before it",
                        self.source
                    ));
                }
                (None, _) => {}
            }
        }
        Err(format!("{name:?} has no file in {:?}. Add the file, or remove the name", self.source))
    }

    /// What the file of `key` would be called, to judge by the first of this listing.
    fn example_name(&self, (folder, stem): Key<'_>) -> String {
        let first = self.paths().next().expect("a listing has a file");
        let [before, after] = match self.naming {
            Naming::Pattern(before, after) => [before, after],
            Naming::Stem(_) => {
                [&[][..], &first[self.key(first).0.len() + self.key(first).1.len()..]]
            }
        };
        String::from_utf8_lossy(&[folder, before, stem, after].concat()).into()
    }

    fn has(&self, key: Key<'_>) -> bool {
        self.files.contains_by(|path| self.key(path).cmp(&key))
    }
}
