//! Where saved indexes live. It is never beside the data, which may be read-only.

use std::{
    env,
    fs::{self, DirBuilder, File, OpenOptions},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use rustix::{
    fs::{FlockOperation, flock},
    process::geteuid,
};

use super::saved::VERSION;

pub(super) const VARIABLE: &str = "FORKLESS_INDEX_DIR";

/// The places that one index may have, the best first.
pub(super) struct Home(Vec<PathBuf>);

/// The right to write an index. Other ranks wait for it, and the kernel ends it with its process.
pub(super) struct Draft {
    path: PathBuf,
    unfinished: PathBuf,
    _lock: File,
}

impl Home {
    pub fn new(name: u128) -> Self {
        let variable =
            |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
        let usual =
            cache.map(|cache| cache.join("forkless")).into_iter().chain([Self::last_resort()]);
        let folders = variable(VARIABLE).map_or_else(|| usual.collect(), |folder| vec![folder]);
        Self(
            folders
                .iter()
                .map(|folder| folder.join(format!("{name:032x}.v{VERSION}.index")))
                .collect(),
        )
    }

    fn last_resort() -> PathBuf {
        env::temp_dir().join(format!("forkless-{}", geteuid().as_raw()))
    }

    /// Anyone could have made the folder among the temporary files.
    fn is_trusted(path: &Path) -> bool {
        let is_own = |folder: fs::Metadata| folder.is_dir() && folder.uid() == geteuid().as_raw();
        path.parent().is_some_and(|folder| {
            folder != Self::last_resort() || fs::symlink_metadata(folder).is_ok_and(is_own)
        })
    }

    pub fn files(&self) -> impl Iterator<Item = File> {
        self.0.iter().filter(|path| Self::is_trusted(path)).filter_map(|path| File::open(path).ok())
    }

    /// Waits for any other writer. `None` if no folder can be written to.
    pub fn draft(&self) -> Option<Draft> {
        self.0.iter().find_map(|path| {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(path.parent()?)
                .ok()
                .filter(|()| Self::is_trusted(path))?;
            let lock = create(&path.with_extension("lock")).ok()?;
            // On a file system without locks, each writer needs a name of its own.
            let unfinished =
                match rustix::io::retry_on_intr(|| flock(&lock, FlockOperation::LockExclusive)) {
                    Ok(()) => path.with_extension("part"),
                    Err(_) => path.with_extension(format!(
                        "{:x}.part",
                        std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0)
                    )),
                };
            Some(Draft { path: path.clone(), unfinished, _lock: lock })
        })
    }
}

impl Draft {
    pub fn create(&self) -> io::Result<File> {
        create(&self.unfinished)
    }

    /// There is no sync: what a crash of the machine damages is noticed and made again.
    pub fn publish(&self) -> io::Result<()> {
        fs::rename(&self.unfinished, &self.path)
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.unfinished);
    }
}

fn create(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).create(true).truncate(true).mode(0o600).open(path)
}
