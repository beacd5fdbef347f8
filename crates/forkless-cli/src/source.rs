//! The arguments that say what to load, which every subcommand takes.

use std::path::PathBuf;

use anyhow::{Result, bail};
use forkless::{Budget, ByteSize, Config, DataLoader, OnError};
use forkless_data::Kind;

/// What a folder or manifest is loaded with when no config is given.
fn default_config(kind: Kind) -> Config {
    let (frames, batch_size) = match kind {
        Kind::Videos => (r#"frames = { type = "Segments", count = 8, random = true }"#, 8),
        _ => ("", 64),
    };
    let text = format!(
        "loader = {{ batch_size = {batch_size}, shuffle = true }}\n[dataset]\n{frames}{TRANSFORMS}"
    );
    Config::parse(&text).expect("it is valid")
}

const TRANSFORMS: &str = r#"
transforms = [
    { type = "RandomResizedCrop", size = 224 },
    { type = "RandomHorizontalFlip" },
    { type = "ToTensor" },
    { type = "Normalize", mean = [0.485, 0.456, 0.406], std = [0.229, 0.224, 0.225] },
]
"#;

#[derive(clap::Args)]
pub struct Source {
    /// A TOML config, a folder or a manifest. The last two get ImageNet's training transforms, and videos 8 frames a clip
    source: PathBuf,
    /// A folder or manifest to read in place of the one that the config names
    #[arg(long, value_name = "PATH")]
    data: Option<PathBuf>,
    /// Loading threads [default: one for each core]
    #[arg(long, value_name = "COUNT")]
    threads: Option<usize>,
    /// A hard limit, such as 512MiB [default: a quarter of the available memory]
    #[arg(long, value_name = "SIZE")]
    memory_budget: Option<ByteSize>,
    /// Samples in a batch [default: the config's, or 64 images or 8 clips]
    #[arg(long, value_name = "COUNT")]
    batch_size: Option<usize>,
    /// What to do with a file that cannot be loaded [default: the config's, or raise]
    #[arg(long, value_name = "POLICY", value_parser = ["raise", "skip", "replace"])]
    on_error: Option<String>,
    /// Decode in helper processes, so that a file which crashes a decoder is only an error
    #[arg(long)]
    isolate: bool,
}

impl Source {
    pub fn open(&self) -> Result<DataLoader> {
        let is_config = self.source.extension().is_some_and(|e| e.eq_ignore_ascii_case("toml"))
            && !self.source.is_dir();
        let config = match (is_config, &self.data) {
            (true, None) => Config::from_file(&self.source)?,
            (true, Some(data)) => Config::from_file(&self.source)?.with_data(data),
            (false, None) => default_config(Kind::guess(&self.source)).with_data(&self.source),
            (false, Some(_)) => {
                bail!("--data goes with a TOML config, but {:?} is not one", self.source)
            }
        };
        let config = if self.isolate { config.isolated() } else { config };
        let budget = self.memory_budget.map_or_else(|| config.budget(), |size| Budget::new(size.0));
        let mut loader = config.open(&budget)?;
        if let Some(threads) = self.threads {
            loader = loader.threads(threads);
        }
        if let Some(samples) = self.batch_size {
            loader = loader.batch_size(samples);
        }
        if let Some(policy) = &self.on_error {
            loader = loader.on_error(serde_json::from_value::<OnError>(policy.as_str().into())?);
        }
        Ok(loader.build()?)
    }
}
