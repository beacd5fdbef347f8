//! A whole pipeline in a TOML file, which Rust programs and the command read.

mod suggest;

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use forkless_core::{
    Budget, ByteSize, DataLoader, DataLoaderBuilder, Error, LoaderOptions, SourceError,
};
use serde::Deserialize;

use crate::source::{self, Description};

/// The newest version of the file format.
const VERSION: u32 = 1;
const MAX_BYTES: u64 = 1 << 20;

/// A dataset, its transforms, a loader's settings and a budget, read from a TOML file.
///
/// ```no_run
/// let config = forkless::Config::from_file("configs/imagenet-val.toml")?.with_data("/data/val");
/// let loader = config.open(&config.budget())?.threads(8).build()?;
/// # Ok::<(), forkless::Error>(())
/// ```
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    version: Version,
    memory_budget: Option<ByteSize>,
    dataset: Description,
    loader: LoaderOptions,
}

/// A file without one is of version 1.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(try_from = "u32")]
struct Version;

impl TryFrom<u32> for Version {
    type Error = String;

    fn try_from(version: u32) -> Result<Self, String> {
        if version != VERSION {
            return Err(format!(
                "the config has version {version}, but this forkless reads version {VERSION}. Upgrade forkless"
            ));
        }
        Ok(Self)
    }
}

impl Config {
    /// Reads a config. Relative paths in it start from the file's own folder.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let text = read_text(path).map_err(|problem| SourceError::new(path, None, problem))?;
        let mut config =
            Self::parse(&text).map_err(|(line, problem)| SourceError::new(path, line, problem))?;
        config.dataset.resolve_paths(path.parent().unwrap_or(Path::new("")));
        Ok(config)
    }

    /// A config from its text, or the line at fault and the problem.
    fn parse(text: &str) -> Result<Self, (Option<u64>, String)> {
        #[derive(Deserialize)]
        struct Versioned {
            #[serde(default, rename = "version")]
            _version: Version,
        }
        // The version comes first, since a newer file's keys are bound to be unknown.
        toml::from_str::<Versioned>(text).and_then(|_| toml::from_str(text)).map_err(|error| {
            let line = error.span().map(|span| {
                let at = suggest::locate(error.message(), text, span.start);
                1 + text.bytes().take(at).filter(|&byte| byte == b'\n').count() as u64
            });
            (line, suggest::with_suggestion(error.message()))
        })
    }

    /// Reads `data`, a folder or a manifest, in place of what the config names. With `fields`, it
    /// is the folder that their paths start from.
    #[must_use]
    pub fn with_data(mut self, data: impl Into<PathBuf>) -> Self {
        self.dataset.set_data(data.into());
        self
    }

    /// A new budget of the config's `memory_budget`, or else the process's default budget.
    pub fn budget(&self) -> Budget {
        self.memory_budget.map_or_else(Budget::default, |size| Budget::new(size.0))
    }

    /// Opens the dataset, and gives a builder that has the config's settings.
    pub fn open(&self, budget: &Budget) -> Result<DataLoaderBuilder, Error> {
        let dataset = self.dataset.open(budget)?;
        Ok(DataLoader::builder(dataset, budget).options(self.loader.clone()))
    }
}

/// The config that the command uses for a folder, a manifest or other data when it is given none.
pub fn config_for_data(data: &Path) -> Config {
    Config::parse(&source::default_config(data))
        .expect("a source's own config is valid")
        .with_data(data)
}

/// A config's `[dataset]` and `[loader]`, for the command to change before it opens them.
pub fn split_config(config: Config) -> (Description, LoaderOptions) {
    (config.dataset, config.loader)
}

fn read_text(path: &Path) -> Result<String, String> {
    let unreadable =
        |cause| format!("it cannot be read: {cause}. Check the path and its permissions");
    let mut text = Vec::new();
    let file = std::fs::File::open(path).map_err(unreadable)?;
    forkless_data::as_utf8(file)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut text))
        .map_err(unreadable)?;
    if text.len() as u64 > MAX_BYTES {
        return Err("it is over 1 MiB, too large for a config. List samples in a manifest".into());
    }
    Ok(forkless_data::text(&text)?.into_owned())
}
