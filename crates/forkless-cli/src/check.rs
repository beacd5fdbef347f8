//! `forkless check`, which decodes every file and lists the bad ones.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Result, ensure};
use forkless::{DataLoader, Dataset, Error};
use serde_json::json;

use crate::{good_rows::GoodRows, source::Source};

/// Decode every file in full, in helper processes, and list each bad one. The exit code is 1 if there is any
#[derive(clap::Args)]
#[command(after_help = "Examples:
  forkless check photos/
  forkless check train.csv --root /data/videos --output good.csv")]
pub struct Check {
    #[command(flatten)]
    source: Source,
    /// Write a manifest of the good samples, with their labels as numbers
    #[arg(short, long, value_name = "CSV")]
    output: Option<PathBuf>,
}

impl Check {
    /// Whether all are good.
    pub fn run(&self) -> Result<bool> {
        let (description, options, budget) = self.source.read()?;
        ensure!(
            !self.output.as_ref().is_some_and(|output| self.source.is(&description, output)),
            "--output is the source itself, whose other columns would be lost. Give another name"
        );
        let records = description.uncached().isolated().open(&budget)?;
        if let Some(first) = records.classes().iter().find(|name| !name.is_empty())
            && !self.source.json
        {
            eprintln!(
                "The labels are class names: {} in all, from {first:?} on.",
                records.classes().iter().filter(|name| !name.is_empty()).count()
            );
        }
        let mut good = match &self.output {
            Some(path) => Some(GoodRows::create(path, &records)?),
            None => None,
        };
        let loader = DataLoader::builder(records.full_decode()?, &budget)
            .seed(options.seed)
            .threads(options.threads);
        // A long video must not hold up the short ones behind it.
        let loader = loader.prefetch_batches(256).watch_memory(false).build()?;
        let bar = crate::progress_bar(loader.len(), "samples");
        let out = &mut io::stdout().lock();
        let mut listed = Vec::new();
        let mut bad = 0;
        for (index, result) in (0..).zip(bar.wrap_iter(loader.iter())) {
            match result {
                Ok(_) => {
                    if let Some(good) = &mut good {
                        good.add(index)?;
                    }
                }
                Err(Error::Sample(error)) => {
                    bad += 1;
                    if self.source.json {
                        listed.push(crate::error_json(&error));
                    } else {
                        bar.suspend(|| writeln!(out, "{}", crate::printable(&error)))?;
                    }
                }
                Err(other) => return Err(other.into()),
            }
        }
        bar.finish_and_clear();
        if let Some(good) = good {
            good.finish()?;
        }
        if self.source.json {
            writeln!(out, "{}", json!({ "samples": records.len(), "errors": listed }))?;
        } else {
            writeln!(out, "{bad} of {} samples are bad", records.len())?;
        }
        Ok(bad == 0)
    }
}
