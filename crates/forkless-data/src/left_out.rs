//! Counts the media that a scan of folders leaves out, so that one warning can name it.

use std::{collections::BTreeMap, ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

use crate::Kind;

#[derive(Default)]
pub(crate) struct LeftOut {
    by_extension: BTreeMap<&'static str, u64>,
    in_hidden_folders: u64,
}

impl LeftOut {
    /// Notes a file that is not a sample of `kind`, if it looks as though it was meant to be one.
    pub fn add_file(&mut self, name: &OsStr, kind: Kind) {
        if let Some(extension) = kind.related_extension(name.as_bytes()) {
            *self.by_extension.entry(extension).or_default() += 1;
        }
    }

    /// Notes the samples directly in a hidden folder, unless a tool is known to keep copies there.
    pub fn add_hidden_folder(&mut self, folder: &Path, kind: Kind) {
        if !folder.ends_with(".ipynb_checkpoints") && !folder.ends_with("__MACOSX") {
            let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
            let samples = entries.filter(|entry| kind.takes(entry.file_name().as_bytes()));
            self.in_hidden_folders += samples.count() as u64;
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.in_hidden_folders += other.in_hidden_folders;
        for (extension, count) in other.by_extension {
            *self.by_extension.entry(extension).or_default() += count;
        }
    }

    /// A sentence about them, if there are any.
    pub fn describe(&self) -> Option<String> {
        let counts = self.by_extension.iter();
        let mut parts: Vec<_> =
            counts.map(|(extension, count)| format!("{count} ending in .{extension}")).collect();
        if self.in_hidden_folders > 0 {
            parts.push(format!("{} in hidden folders", self.in_hidden_folders));
        }
        let list = parts.join(", ");
        (!parts.is_empty()).then(|| {
            format!("some files that look like media are left out: {list}. To load them, list them in a manifest")
        })
    }

    pub fn warn(&self, root: &Path) {
        if let Some(sentence) = self.describe() {
            tracing::warn!("{root:?}: {sentence}");
        }
    }
}
