//! Indexes a folder that has a subfolder for each class, in torchvision's order. The `forkless`
//! crate calls [`scan_folder`], and `pairing` uses the same walk through [`scan_tree`].

use std::{
    ffi::{OsStr, OsString},
    fs,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
};

use forkless_core::{Budget, Error, SourceError};

use crate::{
    Index, Kind, NO_LABEL, Packed,
    frame_folder::is_frame,
    index::{IndexBuilder, IndexSource, load},
    is_address,
    kind::is_gif,
    left_out::LeftOut,
    parallel,
    store::Version,
};

/// More than there may be cores, since listing a folder on a network is mostly waiting.
const THREADS: usize = 16;
const MAX_DEPTH: usize = 64;

/// Indexes the samples of `kind` under each subfolder of `root`, following links.
///
/// Classes are the subfolders in the order of their names. If they hold no such file, the files in
/// `root` itself are taken as one class.
pub fn scan_folder(root: &Path, kind: Kind, budget: &Budget) -> Result<Index, Error> {
    if is_address(root) {
        return Err(SourceError::new(
            root,
            None,
            "a folder must be on disk. List its objects in a manifest, or pack them in shards",
        )
        .into());
    }
    load(ClassFolders { root: root.into(), kind }, budget)
}

/// Each folder that was listed, and its stamp. Adding or removing a file changes that stamp.
type FolderStamps = Vec<(OsString, u64)>;

struct ClassFolders {
    root: PathBuf,
    kind: Kind,
}

impl IndexSource for ClassFolders {
    fn path(&self) -> &Path {
        &self.root
    }

    fn root(&self) -> &Path {
        &self.root
    }

    fn identity(&self) -> String {
        match self.kind {
            // The extensions of videos are not another library's, and so may grow.
            Kind::Videos => format!("folder Videos {:?}", self.kind.extensions()),
            kind @ (Kind::Images | Kind::Rasters | Kind::Arrays | Kind::Texts | Kind::Captions) => {
                format!("folder {kind:?}")
            }
        }
    }

    fn is_unchanged(&self, source_state: &[u8]) -> bool {
        let check = |(folder, stamp): &(OsString, u64)| match fs::metadata(self.root.join(folder)) {
            // An index that has looked into a hidden folder may hold its files.
            Ok(_) if Path::new(folder).iter().any(is_hidden) => Err(()),
            Ok(now) if Version::of(&now).stamp == *stamp => Ok(()),
            Ok(_) | Err(_) => Err(()),
        };
        postcard::from_bytes::<FolderStamps>(source_state)
            .is_ok_and(|stamps| parallel::try_map(&stamps, THREADS, check).is_ok())
    }

    fn fill(&self, index: &mut IndexBuilder<'_>) -> Result<Vec<u8>, Error> {
        let root = self.root.as_path();
        let kind = self.kind;
        let budget = index.budget;
        let top = Path::new("");
        let mut scan = Scan::new(root, kind, budget);
        let mut loose_files = 0u64;
        scan.enter(top)?;
        let mut classes =
            list(root, top, kind, &mut scan.left_out, |_| loose_files += 1)?.subfolders;
        classes.sort_unstable();

        let mut names = Vec::new();
        let mut empty = Vec::new();
        // Classes that are listed at once are in memory at once, so a small budget takes one at a time.
        let group_len = if budget.limit_bytes() < 64 << 20 { 1 } else { 4 * THREADS };
        for group in classes.chunks(group_len) {
            let scan_class = |class: &OsString| {
                let mut inner =
                    Scan { ancestors: scan.ancestors.clone(), ..Scan::new(root, kind, budget) };
                inner.walk(Path::new(class))?;
                inner.files.sort_by(|a, b| folder_and_name(a).cmp(&folder_and_name(b)));
                Ok::<_, Error>((inner.files.finish()?, inner.stamps, inner.left_out))
            };
            let scanned = parallel::try_map(group, THREADS, scan_class)?;
            for (class, (files, stamps, left_out)) in group.iter().zip(scanned) {
                scan.stamps.extend(stamps);
                scan.left_out.merge(left_out);
                files.iter().for_each(|(path, _)| index.push(path, names.len() as i64));
                if files.len() == 0 {
                    empty.push(class);
                }
                names.push(class.to_string_lossy());
            }
            index.report_and_save_if_due();
            if index.is_done() {
                return Ok(Vec::new());
            }
        }

        if index.len() == 0 {
            let push = |name: &OsStr| scan.files.push(name.as_bytes(), 0);
            if list(root, top, kind, &mut LeftOut::default(), push)?.is_a_video {
                scan.files.push(b".", 0);
            }
            scan.files.sort_by(Ord::cmp);
            scan.files.finish()?.iter().for_each(|(path, label)| index.push(path, label));
            names = vec![root.file_name().unwrap_or_default().to_string_lossy()];
        } else {
            if let Some(first) = empty.first() {
                let count = empty.len();
                tracing::warn!(
                    "{root:?}: {count} class folders hold no samples, such as {first:?}; they keep their labels"
                );
            }
            if loose_files > 0 {
                tracing::warn!(
                    "{root:?}: {loose_files} files outside the class folders are left out"
                );
            }
        }
        if index.len() == 0 {
            let remedy = scan.left_out.describe().map_or(
                "Put each class's files in a subfolder, or list them in a manifest".into(),
                |sentence| format!("But {sentence}"),
            );
            let extensions = kind.extensions().join(", .");
            let problem = format!("no file ending in .{extensions} was found. {remedy}");
            return Err(SourceError::new(root, None, problem).into());
        }
        scan.left_out.warn(root);
        for name in &names {
            index.push_class(name);
        }
        Ok(postcard::to_allocvec(&scan.stamps).expect("it is plain data"))
    }
}

/// Every sample of `kind` under `root`, in no order and with no label, and the media that is not one.
pub(crate) fn scan_tree(
    root: &Path,
    kind: Kind,
    budget: &Budget,
) -> Result<(Packed, LeftOut), Error> {
    let mut scan = Scan::new(root, kind, budget);
    scan.walk(Path::new(""))?;
    Ok((scan.files.finish()?, scan.left_out))
}

/// Tools leave copies of pictures in such folders.
fn is_hidden(folder: &OsStr) -> bool {
    folder.as_bytes().starts_with(b".") || folder == "__MACOSX"
}

/// torchvision sorts folders by their whole path, then the names within each.
fn folder_and_name(path: &[u8]) -> (&[u8], &[u8]) {
    path.split_at(memchr::memrchr(b'/', path).unwrap_or(0))
}

struct Scan<'a> {
    root: &'a Path,
    kind: Kind,
    files: Packed,
    stamps: FolderStamps,
    left_out: LeftOut,
    /// The device and inode of each folder from the root down to the current one.
    ancestors: Vec<(u64, u64)>,
}

impl<'a> Scan<'a> {
    fn new(root: &'a Path, kind: Kind, budget: &Budget) -> Self {
        Self {
            root,
            kind,
            files: Packed::new(budget),
            stamps: Vec::new(),
            left_out: LeftOut::default(),
            ancestors: Vec::new(),
        }
    }

    /// Records a visit to `folder`. False if it is a link back to a folder that encloses it.
    fn enter(&mut self, folder: &Path) -> Result<bool, SourceError> {
        let path = self.root.join(folder);
        let metadata = fs::metadata(&path).map_err(|cause| unreadable(&path, &cause))?;
        let identity = (metadata.dev(), metadata.ino());
        if self.ancestors.len() > MAX_DEPTH {
            let problem =
                format!("folders are nested over {MAX_DEPTH} deep. List the files in a manifest");
            return Err(SourceError::new(&path, None, problem));
        }
        let is_new = !self.ancestors.contains(&identity);
        if is_new {
            self.ancestors.push(identity);
        }
        self.stamps.push((folder.into(), Version::of(&metadata).stamp));
        Ok(is_new)
    }

    fn walk(&mut self, folder: &Path) -> Result<(), SourceError> {
        if self.enter(folder)? {
            let push =
                |name: &OsStr| self.files.push(folder.join(name).as_os_str().as_bytes(), NO_LABEL);
            let Listing { subfolders, is_a_video } =
                list(self.root, folder, self.kind, &mut self.left_out, push)?;
            if is_a_video {
                self.files.push(folder.as_os_str().as_bytes(), NO_LABEL);
            }
            for subfolder in subfolders {
                self.walk(&folder.join(subfolder))?;
            }
            self.ancestors.pop();
        }
        Ok(())
    }
}

struct Listing {
    subfolders: Vec<OsString>,
    /// The folder is itself a sample: videos are wanted, and it holds numbered pictures but no video.
    is_a_video: bool,
}

/// Calls `found` with the name of each sample that is directly in `folder`.
fn list(
    root: &Path,
    folder: &Path,
    kind: Kind,
    left_out: &mut LeftOut,
    mut found: impl FnMut(&OsStr),
) -> Result<Listing, SourceError> {
    let path = root.join(folder);
    let mut subfolders = Vec::new();
    let mut samples = 0;
    let mut frames = 0;
    let mut first_gif = None;
    for entry in fs::read_dir(&path).map_err(|cause| unreadable(&path, &cause))? {
        let entry = entry.map_err(|cause| unreadable(&path, &cause))?;
        let file_type = entry.file_type().map_err(|cause| unreadable(&entry.path(), &cause))?;
        let name = entry.file_name();
        let is_sample = kind.takes(name.as_bytes());
        let is_frame = kind == Kind::Videos && is_frame(name.as_bytes());
        // A link that is named like a sample is not followed, so that start-up need not touch
        // every file.
        if file_type.is_dir()
            || (file_type.is_symlink() && !is_sample && !is_frame && entry.path().is_dir())
        {
            if is_hidden(&name) {
                left_out.add_hidden_folder(&entry.path(), kind);
            } else {
                subfolders.push(name);
            }
        } else if is_sample
            && kind == Kind::Videos
            && first_gif.is_none()
            && is_gif(name.as_bytes())
        {
            first_gif = Some(name);
        } else if is_sample {
            samples += 1;
            found(&name);
        } else {
            frames += u64::from(is_frame);
            left_out.add_file(&name, kind);
        }
    }
    let is_a_video = samples == 0 && frames > 1;
    match first_gif {
        // One GIF among frames is their preview.
        Some(gif) if is_a_video => left_out.add_file(&gif, kind),
        Some(gif) => found(&gif),
        None => {}
    }
    Ok(Listing { subfolders, is_a_video })
}

fn unreadable(path: &Path, cause: &std::io::Error) -> SourceError {
    let problem = format!("the folder cannot be read: {cause}. Check the path and its permissions");
    SourceError::new(path.components().as_path(), None, problem)
}
