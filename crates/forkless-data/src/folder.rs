//! A folder with a subfolder for each class, in torchvision's order.

use std::{
    ffi::{OsStr, OsString},
    fs,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::Path,
};

use forkless_core::{Budget, Error, SourceError};

use crate::{Index, IndexBuilder, Kind, NO_LABEL, frame_folder::frame_number};

const MAX_DEPTH: usize = 64;

/// Indexes the samples of `kind` under each subfolder of `root`, following links.
///
/// Classes are the subfolders in the order of their names. If they hold no such file, the files in
/// `root` itself are taken as one class.
pub fn scan_folder(root: &Path, kind: Kind, budget: &Budget) -> Result<Index, Error> {
    let mut scan = Scan { root, kind, index: IndexBuilder::new(root, budget), trail: Vec::new() };
    let top = Path::new("");
    scan.enter(top)?;
    let mut loose_files = 0u64;
    let mut classes = list(root, top, kind, |_| loose_files += 1)?.subfolders;
    classes.sort_unstable();

    let mut names = Vec::new();
    let mut empty = Vec::new();
    for class in &classes {
        let (name, start) = (class.to_string_lossy(), scan.index.len());
        // Tools leave copies of pictures in these.
        if matches!(&*name, ".ipynb_checkpoints" | "__MACOSX") {
            continue;
        }
        scan.walk(Path::new(class), names.len() as i64)?;
        scan.index.sort_from(start, |a, b| folder_and_name(a).cmp(&folder_and_name(b)));
        let is_empty = scan.index.len() == start;
        if is_empty && name.starts_with('.') {
            continue;
        }
        empty.extend(is_empty.then_some(class));
        names.push(name);
    }

    if scan.index.len() == 0 {
        if list(root, top, kind, |name| scan.index.push(name.as_bytes(), 0))?.is_a_video {
            scan.index.push(b".", 0);
        }
        scan.index.sort_from(0, Ord::cmp);
        names = vec![root.file_name().unwrap_or_default().to_string_lossy()];
    } else {
        if let Some(first) = empty.first() {
            let count = empty.len();
            tracing::warn!(
                "{root:?}: {count} class folders hold no samples, such as {first:?}; they keep their labels"
            );
        }
        if loose_files > 0 {
            tracing::warn!("{root:?}: {loose_files} files outside the class folders are left out");
        }
    }
    if scan.index.len() == 0 {
        let problem = format!(
            "no file ending in .{} was found. Put each class's files in a subfolder, or list them \
             in a manifest",
            kind.extensions().join(", .")
        );
        return Err(SourceError::new(root, None, problem).into());
    }
    for name in &names {
        scan.index.push_class(name);
    }
    scan.index.finish()
}

/// Every sample of `kind` under `root`, in no order and with no label.
pub(crate) fn scan_tree(root: &Path, kind: Kind, budget: &Budget) -> Result<Index, Error> {
    let mut scan = Scan { root, kind, index: IndexBuilder::new(root, budget), trail: Vec::new() };
    scan.walk(Path::new(""), NO_LABEL)?;
    scan.index.finish()
}

/// torchvision sorts folders by their whole path, then the names within each.
fn folder_and_name(path: &[u8]) -> (&[u8], &[u8]) {
    path.split_at(memchr::memrchr(b'/', path).unwrap_or(0))
}

struct Scan<'a> {
    root: &'a Path,
    kind: Kind,
    index: IndexBuilder,
    /// The device and inode of each folder from the root down to the current one.
    trail: Vec<(u64, u64)>,
}

impl Scan<'_> {
    /// False for a link back to a folder that encloses it.
    fn enter(&mut self, folder: &Path) -> Result<bool, SourceError> {
        let path = self.root.join(folder);
        let metadata = fs::metadata(&path).map_err(|cause| unreadable(&path, &cause))?;
        let identity = (metadata.dev(), metadata.ino());
        if self.trail.len() > MAX_DEPTH {
            let problem =
                format!("folders are nested over {MAX_DEPTH} deep. List the files in a manifest");
            return Err(SourceError::new(&path, None, problem));
        }
        let is_new = !self.trail.contains(&identity);
        self.trail.extend(is_new.then_some(identity));
        Ok(is_new)
    }

    fn walk(&mut self, folder: &Path, label: i64) -> Result<(), SourceError> {
        if self.enter(folder)? {
            let push =
                |name: &OsStr| self.index.push(folder.join(name).as_os_str().as_bytes(), label);
            let Listing { subfolders, is_a_video } = list(self.root, folder, self.kind, push)?;
            if is_a_video {
                self.index.push(folder.as_os_str().as_bytes(), label);
            }
            for subfolder in subfolders {
                self.walk(&folder.join(subfolder), label)?;
            }
            self.trail.pop();
        }
        Ok(())
    }
}

struct Listing {
    subfolders: Vec<OsString>,
    /// Videos are wanted, and it has none but holds numbered pictures.
    is_a_video: bool,
}

/// Reports the samples directly in a folder.
fn list(
    root: &Path,
    folder: &Path,
    kind: Kind,
    mut found: impl FnMut(&OsStr),
) -> Result<Listing, SourceError> {
    let path = root.join(folder);
    let (mut subfolders, mut samples, mut frames) = (Vec::new(), 0, 0);
    for entry in fs::read_dir(&path).map_err(|cause| unreadable(&path, &cause))? {
        let entry = entry.map_err(|cause| unreadable(&path, &cause))?;
        let file_type = entry.file_type().map_err(|cause| unreadable(&entry.path(), &cause))?;
        let name = entry.file_name();
        let is_sample = kind.takes(name.as_bytes());
        let is_frame = kind == Kind::Videos && frame_number(name.as_bytes()).is_some();
        // A link named like a sample is taken on trust, so that start-up does not touch every file.
        if file_type.is_dir()
            || (file_type.is_symlink() && !is_sample && !is_frame && entry.path().is_dir())
        {
            subfolders.push(name);
        } else if is_sample {
            samples += 1;
            found(&name);
        } else {
            frames += u64::from(is_frame);
        }
    }
    let is_hidden = folder.file_name().is_some_and(|name| name.as_bytes().starts_with(b"."));
    Ok(Listing { subfolders, is_a_video: samples == 0 && frames > 1 && !is_hidden })
}

fn unreadable(path: &Path, cause: &std::io::Error) -> SourceError {
    let problem = format!("the folder cannot be read: {cause}. Check the path and its permissions");
    SourceError::new(path.components().as_path(), None, problem)
}
