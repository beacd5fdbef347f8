//! `forkless preview`, which draws samples as the model gets them.

mod sheet;
mod tiles;

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use forkless::{
    Batch, DType, DataLoader, Dataset, Error, Field, OnError, Unequal, command_api::Recordset,
};
use forkless_core::command_api::as_text;
use serde_json::json;
use sheet::{Sheet, Tile};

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
        check_name(&self.output)?;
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
            shown.push((batch.indices()[0], class_of(&records, &batch), sheet.add(tiles)));
        }
        ensure!(!shown.is_empty(), "no sample can be loaded");
        sheet.save(&self.output).with_context(|| format!("cannot write {:?}", self.output))?;

        let out = &mut io::stdout().lock();
        if self.source.json {
            let mut samples = Vec::new();
            for (index, class, tiles) in &shown {
                let path = records.path(*index).as_deref().map(as_text);
                samples
                    .push(json!({ "index": index, "path": path, "class": class, "tiles": tiles }));
            }
            writeln!(out, "{}", json!({ "output": as_text(&self.output), "samples": samples }))?;
            return Ok(());
        }
        writeln!(out, "{:?} shows, in rows from the top left:", self.output)?;
        for (index, class, _) in &shown {
            let path = records.path(*index).unwrap_or_default();
            let class = class.map(|name| format!(", of the class {name:?}")).unwrap_or_default();
            writeln!(out, "  sample {index}: {path:?}{class}")?;
        }
        Ok(())
    }
}

fn check_name(sheet: &Path) -> Result<()> {
    let is_png = sheet.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("png"));
    ensure!(is_png, "the sheet is a PNG file, so end {sheet:?} in .png");
    Ok(())
}

/// The name of the label of a batch of one sample, if the source gives names.
fn class_of<'a>(records: &'a Recordset, batch: &Batch) -> Option<&'a String> {
    let is_label = |field: &&Field| field.name() == "label" && field.dtype() == DType::I64;
    let &[label] = batch.fields().iter().find(is_label)?.values::<i64>() else { return None };
    records.classes().get(usize::try_from(label).ok()?).filter(|name| !name.is_empty())
}

/// A picture that Python has made: its width and height, its RGB pixels, and the corners of its boxes.
pub type GivenPicture = ([usize; 2], Vec<u8>, Vec<[f32; 4]>);

/// Draws each sample's pictures, and gives the places of their tiles.
pub fn save_sheet(samples: Vec<Vec<GivenPicture>>, path: &Path) -> Result<Vec<Vec<[usize; 4]>>> {
    check_name(path)?;
    let tile = |([width, height], pixels, boxes): GivenPicture| {
        let colour_at =
            |x, y| [0, 1, 2].map(|at| f32::from(pixels[3 * (y * width + x) + at]) / 255.0);
        let mut tile = Tile::new([width, height], colour_at);
        boxes.into_iter().for_each(|corners| tile.outline(corners, 0.0, [1.0, 1.0, 0.0]));
        tile
    };
    let mut sheet = Sheet::default();
    let places =
        samples.into_iter().map(|sample| sheet.add(sample.into_iter().map(tile).collect()));
    let places = places.collect();
    sheet.save(path).with_context(|| format!("cannot write {path:?}"))?;
    Ok(places)
}
