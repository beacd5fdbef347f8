//! Takes a loader through passes, epochs and saved states, for comparing with Python's loader.

use anyhow::{Context, Result, bail};
use forkless::DataLoader;
use forkless_core::LoaderOptions;
use serde_json::{Value, json};

/// `script` has actions between commas: `take N` batches of a new pass, `finish` a new pass,
/// `epoch N`, `save`, and `load` what was saved. The result has the labels that each one loaded and
/// the state after it, and also the loader's default options.
pub fn run(loader: &DataLoader, script: &str) -> Result<Value> {
    let mut saved = None;
    let mut results = Vec::new();
    for action in script.split(',') {
        let mut labels = Vec::new();
        match action.split_whitespace().collect::<Vec<_>>()[..] {
            ["take", count] => labels = take(loader, count.parse()?)?,
            ["finish"] => labels = take(loader, usize::MAX)?,
            ["epoch", epoch] => loader.set_epoch(epoch.parse()?),
            ["save"] => saved = Some(loader.state_dict()),
            ["load"] => loader.load_state_dict(saved.as_ref().context("nothing is saved")?)?,
            _ => bail!("{action:?} is no action"),
        }
        results.push(json!({ "labels": labels, "state": loader.state_dict() }));
    }
    Ok(json!({ "results": results, "defaults": LoaderOptions::default() }))
}

fn take(loader: &DataLoader, batches: usize) -> Result<Vec<i64>> {
    let mut labels = Vec::new();
    for batch in loader.iter().take(batches) {
        labels.extend(batch?["label"].values::<i64>());
    }
    Ok(labels)
}
