//! Finds the text file that goes with each picture of a list, such as its labels or its caption.
//! Nothing is listed: a text's path is worked out from its picture's.

use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use forkless_core::SourceError;

use crate::{index::absolute, pairing::split_pattern};

/// So many pictures are tried, to tell how the two trees of folders correspond.
const PICTURES_TRIED: u64 = 256;

/// The rule by which a picture's path gives its text's.
#[derive(Debug)]
pub struct TextPartners {
    /// The folder of pictures that `folder` corresponds to.
    base: PathBuf,
    folder: PathBuf,
    /// What stands before the stem in a name, and after it.
    around: [OsString; 2],
}

impl TextPartners {
    /// `source` is a folder of `.txt` files, or a pattern. It is an error if no picture has a partner.
    pub fn find(
        source: &Path,
        count: u64,
        picture: impl Fn(u64) -> PathBuf,
    ) -> Result<Self, SourceError> {
        let (folder, around) =
            if source.is_dir() { (source, [&b""[..], b".txt"]) } else { split_pattern(source)? };
        let mut common = picture(0);
        for path in (0..count).map(&picture) {
            while !path.parent().is_some_and(|parent| parent.starts_with(&common)) && common.pop() {
            }
        }
        let rules = || {
            common.ancestors().map(|base| Self {
                base: base.into(),
                folder: absolute(folder),
                around: around.map(|part| OsStr::from_bytes(part).into()),
            })
        };
        let has_partner = |rule: &Self, at: u64| rule.path_for(&picture(at)).exists();
        let tried = || (0..count).step_by(count.div_ceil(PICTURES_TRIED).max(1) as usize);
        let scored =
            rules().map(|rule| (tried().filter(|&at| has_partner(&rule, at)).count(), rule));
        let best = scored.min_by_key(|(found, _)| std::cmp::Reverse(*found));
        let best = best.filter(|(found, _)| *found > 0);
        // Nearly all of the pictures may be background.
        let with_any = || rules().find(|rule| (0..count).any(|at| has_partner(rule, at)));
        let (found, rule) = best.or_else(|| Some((0, with_any()?))).ok_or_else(|| {
            let first = picture(0);
            let wanted = rules().next().map(|rule| rule.path_for(&first)).unwrap_or_default();
            let problem = format!(
                "it has no file for any of the {count} pictures, such as {wanted:?} for {first:?}. Check the two paths"
            );
            SourceError::new(source, None, problem)
        })?;
        let total = tried().count();
        if 2 * found < total
            && let Some(alone) = tried().find(|&at| !has_partner(&rule, at))
        {
            tracing::warn!(
                "{source:?} has no file for {} of the {total} pictures that were tried, such as {:?}. Check their names",
                total - found,
                rule.path_for(&picture(alone))
            );
        }
        Ok(rule)
    }

    /// The file need not exist.
    pub fn path_for(&self, picture: &Path) -> PathBuf {
        let within = picture.strip_prefix(&self.base).unwrap_or(picture);
        let [before, after] = &self.around;
        let name = OsString::from_iter([before, picture.file_stem().unwrap_or_default(), after]);
        self.folder.join(within).with_file_name(name)
    }
}
