//! `forkless check`, which decodes every file and lists the bad ones.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use forkless::{DataLoader, Dataset, Error, command_api::Recordset};
use forkless_data::NO_LABEL;
use serde_json::json;

use crate::source::Source;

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
                        good.add(&records, index)?;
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

/// The manifest that `--output` asks for. It is written under another name, and renamed when complete.
struct GoodRows {
    path: PathBuf,
    unfinished: PathBuf,
    rows: csv::Writer<File>,
    has_labels: bool,
}

impl GoodRows {
    fn create(path: &Path, records: &Recordset) -> Result<Self> {
        let (_, first_label) = records.row(0).context(
            "--output is for a folder or a manifest. For records and shards, use --json",
        )?;
        ensure!(!path.is_dir(), "--output is the folder {path:?}. Give a file's name");
        let path = std::path::absolute(path)?;
        let has_labels = first_label != NO_LABEL;
        let unfinished = path.with_extension(format!("{}.part", std::process::id()));
        let mut file =
            File::create(&unfinished).with_context(|| format!("cannot write {path:?}"))?;
        // Every path is quoted, but the heading is not.
        writeln!(file, "{}", if has_labels { "path,label" } else { "path" })?;
        let rows =
            csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(file);
        Ok(Self { path, unfinished, rows, has_labels })
    }

    fn add(&mut self, records: &Recordset, index: u64) -> Result<()> {
        let (path, label) = records.row(index).context("the dataset's index cannot be read")?;
        // With a dot in front, no spreadsheet takes a name such as `=1+1.jpg` for a formula.
        let within = self.path.parent().and_then(|folder| path.strip_prefix(folder).ok());
        let path = within.map_or(path.clone(), |within| Path::new(".").join(within));
        let path = path.as_os_str().as_bytes();
        let written = if self.has_labels {
            self.rows.write_record([path, label.to_string().as_bytes()])
        } else {
            self.rows.write_record([path])
        };
        written.with_context(|| format!("cannot write {:?}", self.path))
    }

    fn finish(mut self) -> Result<()> {
        let written = self.rows.flush().and_then(|()| fs::rename(&self.unfinished, &self.path));
        written.with_context(|| format!("cannot write {:?}", self.path))
    }
}

impl Drop for GoodRows {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.unfinished);
    }
}
