//! Where saved indexes are kept, and the lock under which one is written. `builder` calls it.
//!
//! An index is never saved beside the data, which may be read-only.

use std::{
    env,
    fs::{self, DirBuilder, File, OpenOptions},
    hash::{BuildHasher, RandomState},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use super::saved::VERSION;
use crate::sys;

pub(super) const FOLDER_VARIABLE: &str = "FORKLESS_INDEX_DIR";

/// The paths at which one index may be saved, in order of preference.
#[derive(Clone)]
pub(super) struct Locations(Vec<PathBuf>);

/// An index file that is being written, under a temporary name. It holds a lock that other ranks
/// wait for, and which the kernel releases if this process dies.
pub(super) struct PendingFile {
    final_path: PathBuf,
    temporary_path: PathBuf,
    _lock: File,
}

impl Locations {
    pub fn new(name: u128) -> Self {
        let file_name = format!("{name:032x}.v{VERSION}.index");
        Self(folders().iter().map(|folder| folder.join(&file_name)).collect())
    }

    /// False if there was none left.
    pub fn drop_first(&mut self) -> bool {
        (!self.0.is_empty()).then(|| self.0.remove(0)).is_some()
    }

    /// Opens each saved copy that exists.
    pub fn open_files(&self) -> impl Iterator<Item = File> {
        self.0.iter().filter(|path| is_trusted(path)).filter_map(|path| File::open(path).ok())
    }

    /// Waits for any other writer. `None` if no folder can be written to.
    pub fn lock_for_writing(&self) -> Option<PendingFile> {
        self.0.iter().find_map(|path| PendingFile::lock(path))
    }
}

impl PendingFile {
    fn lock(path: &Path) -> Option<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(path.parent()?).ok()?;
        if !is_trusted(path) {
            return None;
        }
        let lock = create(&path.with_extension("lock")).ok()?;
        let extension = match sys::lock_exclusively(&lock) {
            Ok(()) => "part".to_owned(),
            // On a file system without locks, each writer needs a random name of its own.
            Err(_) => format!("{:x}.part", RandomState::new().hash_one(0)),
        };
        Some(Self {
            final_path: path.into(),
            temporary_path: path.with_extension(extension),
            _lock: lock,
        })
    }

    pub fn create(&self) -> io::Result<File> {
        create(&self.temporary_path)
    }

    /// Gives the file its final name. It is not synced: if a crash of the machine damages it, its
    /// checksums show that, and it is made again.
    pub fn publish(&self) -> io::Result<()> {
        fs::rename(&self.temporary_path, &self.final_path)
    }

    pub fn folder(&self) -> &Path {
        self.final_path.parent().unwrap_or(&self.final_path)
    }
}

impl Drop for PendingFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.temporary_path);
    }
}

/// The folder that the user has chosen, or else the cache folder and then a temporary one.
fn folders() -> Vec<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    if let Some(chosen) = variable(FOLDER_VARIABLE) {
        return vec![chosen];
    }
    match variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache"))) {
        Some(cache) => vec![cache.join("forkless"), temporary_folder()],
        None => vec![temporary_folder()],
    }
}

fn temporary_folder() -> PathBuf {
    env::temp_dir().join(format!("forkless-{}", sys::user_id()))
}

/// Any user could have made the temporary folder, so it is used only if this user owns it.
fn is_trusted(path: &Path) -> bool {
    let Some(folder) = path.parent() else { return false };
    let is_own = |folder: fs::Metadata| folder.is_dir() && folder.uid() == sys::user_id();
    folder != temporary_folder() || fs::symlink_metadata(folder).is_ok_and(is_own)
}

fn create(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).create(true).truncate(true).mode(0o600).open(path)
}
