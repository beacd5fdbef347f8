//! `forkless preview`, which draws samples as the model gets them.

mod sheet;
mod tiles;

use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use forkless::{DataLoader, Dataset, Error, OnError, Unequal};
use forkless_core::command_api::as_text;
use serde_json::json;
use sheet::Sheet;

use crate::source::{ErrorPolicy, Source};

/// Draw a contact sheet of samples as the model gets them, with masks, boxes and flow over their images
#[derive(clap::Args)]
#[command(after_help = "Examples:
  forkless preview photos/ -o sheet.png
  forkless preview configs/recipes/optical-flow.toml --data FlyingChairs -o flow.png --count 4
  forkless preview instances_val2017.json --root val2017 -o boxes.png")]
pub struct Preview {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    policy: ErrorPolicy,
    /// The PNG file to write
    #[arg(short, long, value_name = "PNG")]
    output: PathBuf,
    /// How many samples to draw
    #[arg(long, default_value_t = 12, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..=256))]
    count: u16,
}

impl Preview {
    pub fn run(&self) -> Result<()> {
        let is_png =
            self.output.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("png"));
        ensure!(is_png, "the sheet is a PNG file, so end {:?} in .png", self.output);
        let (description, mut options, budget) = self.source.read()?;
        self.policy.apply(&mut options)?;
        let records = description.uncached().for_viewing().open(&budget)?;
        // A sample's draws go by its position, so they are those that it gets in any batch.
        options.batch_size = 1;
        options.unequal = Unequal::Raise;
        let skips = std::mem::replace(&mut options.on_error, OnError::Raise) != OnError::Raise;
        let loader = DataLoader::builder(records.clone(), &budget).options(options).build()?;
        let mut sheet = Sheet::default();
        let mut shown = Vec::new();
        let is_shown = |batch: &Result<_, Error>| match batch {
            Err(Error::Sample(error)) if skips => {
                eprintln!("left out: {}", crate::printable(error));
                false
            }
            _ => true,
        };
        for batch in loader.iter().filter(is_shown).take(self.count.into()) {
            let batch = batch?;
            let tiles = tiles::of_sample(&records, &batch);
            ensure!(
                !tiles.is_empty(),
                "there is nothing to draw. Give the dataset images, videos, masks, depth or flow"
            );
            shown.push((batch.indices()[0], sheet.add(tiles)));
        }
        ensure!(!shown.is_empty(), "no sample can be loaded");
        sheet.save(&self.output).with_context(|| format!("cannot write {:?}", self.output))?;

        let out = &mut io::stdout().lock();
        if self.source.json {
            let mut samples = Vec::new();
            for (index, tiles) in &shown {
                let path = records.path(*index).as_deref().map(as_text);
                samples.push(json!({ "index": index, "path": path, "tiles": tiles }));
            }
            writeln!(out, "{}", json!({ "output": as_text(&self.output), "samples": samples }))?;
            return Ok(());
        }
        writeln!(out, "{:?} shows, in rows from the top left:", self.output)?;
        for (index, _) in &shown {
            writeln!(out, "  sample {index}: {:?}", records.path(*index).unwrap_or_default())?;
        }
        Ok(())
    }
}
