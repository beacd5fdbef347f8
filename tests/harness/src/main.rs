//! Runs a config in a process of its own, for the tests that compare with Python's libraries and
//! with the kernel's memory figures. It prints one JSON object.

mod script;

use std::{fs, io::Write, path::PathBuf, thread, time::Duration};

use anyhow::Result;
use clap::Parser;
use forkless::{Config, Error, Field};
use serde_json::{Map, Value, json};

#[derive(Parser)]
struct Arguments {
    config: PathBuf,
    #[arg(long, default_value_t = 1)]
    epochs: u32,
    /// Append every batch's images to this file.
    #[arg(long)]
    dump: Option<PathBuf>,
    /// Hold each of the first two batches for this many milliseconds.
    #[arg(long, default_value_t = 0)]
    stall: u64,
    /// Do these things with the loader in place of whole epochs; see `script.rs`.
    #[arg(long)]
    script: Option<String>,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let status_before = fs::read_to_string("/proc/self/status")?;
    let config = Config::from_file(&arguments.config)?;
    let budget = config.budget();
    let loader = config.open(&budget)?.build()?;
    if let Some(script) = arguments.script {
        println!("{}", script::run(&loader, &script)?);
        return Ok(());
    }
    let mut dump = arguments.dump.map(fs::File::create).transpose()?;

    let mut batches = Vec::new();
    for result in (0..arguments.epochs).flat_map(|_| loader.iter()) {
        batches.push(match result {
            Ok(batch) => {
                let image = &batch.fields()[0];
                dump.as_mut().map(|file| file.write_all(image.bytes())).transpose()?;
                if batches.len() < 2 {
                    thread::sleep(Duration::from_millis(arguments.stall));
                }
                let shape = |field: &Field| {
                    if field.is_list() { json!("list") } else { json!(field.shape()) }
                };
                let fields: Map<_, _> = batch
                    .fields()
                    .iter()
                    .map(|field| (field.name().into(), shape(field)))
                    .collect();
                let labels = batch
                    .fields()
                    .iter()
                    .find(|field| field.name() == "label" && field.shape().len() == 1);
                json!({
                    "fields": fields,
                    "indices": batch.indices(),
                    "labels": labels.map(Field::values::<i64>),
                    "shape": image.shape(),
                    "dtype": image.dtype(),
                })
            }
            Err(error) => describe(&error),
        });
    }
    let report = json!({
        "batches": batches,
        "peak_bytes": budget.peak_bytes(),
        "status_before": status_before,
        "status_after": fs::read_to_string("/proc/self/status")?,
    });
    println!("{report}");
    Ok(())
}

fn describe(error: &Error) -> Value {
    let required =
        if let Error::Budget(error) = error { Some(error.required_bytes()) } else { None };
    json!({ "error": error.to_string(), "required_bytes": required })
}
