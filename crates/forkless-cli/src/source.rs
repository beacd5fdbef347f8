//! The arguments that say what to load, which subcommands share.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use forkless::{
    Budget, ByteSize, Config,
    command_api::{Description, config_for_data, split_config},
};
use forkless_core::{LoaderOptions, dataset_api::without_secrets};

#[derive(clap::Args)]
pub struct Source {
    /// A TOML config, a folder, a manifest, COCO's JSON, a pattern of tar shards, a table in Parquet or Arrow, or a LeRobot folder. Without a config, it gets the usual transforms for training. The Python package's command also takes file.py:name, for a dataset or a loader of your own
    source: PathBuf,
    /// A folder or manifest to read in place of the one that the config names
    #[arg(long, value_name = "PATH")]
    data: Option<PathBuf>,
    /// Loading threads [default: one for each core]
    #[arg(long, value_name = "COUNT")]
    threads: Option<usize>,
    /// A hard limit, such as 512MiB [default: a soft limit of a quarter of the available memory]
    #[arg(long, value_name = "SIZE")]
    memory_budget: Option<ByteSize>,
    /// Decode in helper processes, so that a file which crashes a decoder is only an error
    #[arg(long)]
    isolate: bool,
    /// The folder that a manifest's paths start from [default: the manifest's]
    #[arg(long, value_name = "FOLDER")]
    root: Option<PathBuf>,
    /// A manifest's column of paths, by heading or by number from 1 [default: detected]
    #[arg(long, value_name = "COLUMN")]
    path_column: Option<String>,
    /// Likewise for labels, or "" for none
    #[arg(long, value_name = "COLUMN")]
    label_column: Option<String>,
    /// A manifest's column of the second at which each sample starts in its video, or "" if the files are already cut
    #[arg(long, value_name = "COLUMN")]
    start_column: Option<String>,
    /// Likewise for the second at which it ends
    #[arg(long, value_name = "COLUMN")]
    end_column: Option<String>,
    /// Take every label as a name, even one that looks like a number
    #[arg(long)]
    class_names: bool,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

impl Source {
    /// Whether `path` is the source or the list of samples that it names.
    pub fn is(&self, description: &Description, path: &Path) -> bool {
        let mut own = [&*self.source]
            .into_iter()
            .chain(description.list_file())
            .flat_map(|own| own.canonicalize());
        path.canonicalize().is_ok_and(|path| own.any(|own| own == path))
    }

    /// The config, with what the command line changes.
    pub fn read(&self) -> Result<(Description, LoaderOptions, Budget)> {
        let is_python = self.source.to_string_lossy().contains(".py:") && !self.source.exists();
        ensure!(
            !is_python,
            "a dataset in a Python file needs the command that the Python package installs"
        );
        let is_config = self.source.extension().is_some_and(|e| e.eq_ignore_ascii_case("toml"))
            && !self.source.is_dir();
        let mut config = if is_config {
            Config::from_file(&self.source)?
        } else {
            config_for_data(&self.source)
        };
        if let Some(data) = &self.data {
            ensure!(
                is_config,
                "--data goes with a TOML config, but {:?} is not one",
                without_secrets(&self.source)
            );
            config = config.with_data(data);
        }
        let budget = self.memory_budget.map_or_else(|| config.budget(), |size| Budget::new(size.0));
        let (description, mut options) = split_config(config);
        let mut description = description
            .with_columns(self.path_column.clone(), self.label_column.clone(), self.class_names)
            .with_segment_columns(self.start_column.clone(), self.end_column.clone());
        description.root = self.root.clone().or(description.root);
        options.threads = self.threads.unwrap_or(options.threads);
        if self.isolate {
            description = description.isolated();
        }
        Ok((description.isolating_videos(options.threads), options, budget))
    }
}

/// For the subcommands that make batches.
#[derive(clap::Args)]
pub struct BatchSize {
    /// Samples in a batch [default: the config's, or 64 images or 8 clips]
    #[arg(long, value_name = "COUNT")]
    batch_size: Option<usize>,
}

impl BatchSize {
    pub fn apply(&self, options: &mut LoaderOptions) {
        options.batch_size = self.batch_size.unwrap_or(options.batch_size);
    }
}

/// For the subcommands that a bad file can stop.
#[derive(clap::Args)]
pub struct ErrorPolicy {
    /// What to do with a file that cannot be loaded [default: the config's, or raise]
    #[arg(long, value_name = "POLICY", value_parser = ["raise", "skip", "replace"])]
    on_error: Option<String>,
}

impl ErrorPolicy {
    pub fn apply(&self, options: &mut LoaderOptions) -> Result<()> {
        if let Some(policy) = &self.on_error {
            options.on_error = serde_json::from_value(policy.as_str().into())?;
        }
        Ok(())
    }
}
