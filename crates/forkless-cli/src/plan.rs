//! `forkless plan`, which works out the memory that loading takes from the files' headers.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use forkless::{Budget, ByteSize, DataLoader, Dataset};
use forkless_core::command_api::{Forecast, as_text};
use serde_json::json;

use crate::source::{BatchSize, Source};

const SAMPLED: u64 = 1000;

/// Work out the memory that loading takes, and the smallest budget that works, from the files' headers
#[derive(clap::Args)]
#[command(after_help = "Examples:
  forkless plan photos/ --batch-size 256 --threads 32
  forkless plan configs/video-window.toml --data train.csv --all --json")]
pub struct Plan {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    batch_size: BatchSize,
    /// Read every header [default: those of 1,000 samples]
    #[arg(long)]
    all: bool,
}

impl Plan {
    pub fn run(&self) -> Result<()> {
        let (description, mut options, budget) = self.source.read()?;
        self.batch_size.apply(&mut options);
        // The budget in question may be too small even to plan in.
        let unlimited = Budget::new(u64::MAX);
        let cache = description.cache_bytes();
        let records = description.uncached().open(&unlimited)?;
        let loader = DataLoader::builder(records.clone(), &unlimited).options(options).build()?;
        let samples = records.len();
        let threads = loader.stats().threads;
        let bar =
            crate::progress_bar(if self.all { samples } else { samples.min(SAMPLED) }, "headers");
        let mut plan = loader.forecast(bar.length().unwrap_or(0), &|| bar.inc(1))?;
        bar.finish_and_clear();
        ensure!(
            plan.unreadable < plan.read,
            "no header can be read. Run `forkless check` to see why"
        );
        let spare = cache + records.spare_helper_bytes(threads as u64);
        plan.peak += spare;
        plan.peak_when_ahead += spare;
        // A cache must leave room beside it.
        plan.smallest_budget += cache;

        let out = &mut io::stdout().lock();
        let largest = records.path(plan.largest_sample.1);
        if self.source.json {
            let fixed = plan.fixed.iter().map(|(name, bytes)| (name.to_string(), json!(bytes)));
            let report = json!({
                "samples": samples,
                "headers_read": plan.read,
                "sampled": plan.read < samples,
                "unreadable": plan.unreadable,
                "threads": threads,
                "fixed_bytes": fixed.collect::<serde_json::Map<_, _>>(),
                "cache_bytes": cache,
                "batch_bytes": plan.batch,
                "usual_sample_bytes": plan.usual_sample,
                "largest_sample_bytes": plan.largest_sample.0,
                "largest_sample": largest.as_deref().map(as_text),
                "smallest_budget_bytes": plan.smallest_budget,
                "peak_bytes": plan.peak,
                "peak_when_ahead_bytes": plan.peak_when_ahead,
                "budget_bytes": budget.limit_bytes(),
            });
            return Ok(writeln!(out, "{report}")?);
        }
        if plan.read < samples {
            writeln!(
                out,
                "From a sample of {} headers among {samples}. A larger file may be among the rest; --all reads every one.",
                plan.read
            )?;
        } else {
            writeln!(out, "From every header, of {samples} samples.")?;
        }
        if plan.unreadable > 0 {
            writeln!(
                out,
                "{} cannot be read and are left out; `forkless check` lists them.",
                plan.unreadable
            )?;
        }
        let largest =
            largest.map_or_else(|| "the largest".into(), |path| format!("the largest, {path:?}"));
        Ok(write_table(out, &plan, cache, &largest, threads, &budget)?)
    }
}

fn write_table(
    out: &mut impl Write,
    plan: &Forecast,
    cache: u64,
    largest: &str,
    threads: usize,
    budget: &Budget,
) -> io::Result<()> {
    let mut row = |bytes: u64, what: &str| writeln!(out, "{:>12}  {what}", ByteSize(bytes));
    plan.fixed.iter().try_for_each(|(name, bytes)| row(*bytes, name))?;
    if cache > 0 {
        row(cache, "the cache, when it is full")?;
    }
    row(plan.batch, "a batch")?;
    row(plan.usual_sample, "loading a usual sample")?;
    row(plan.largest_sample.0, &format!("loading {largest}"))?;
    row(
        plan.smallest_budget,
        &format!(
            "the smallest budget that works ({} bytes), one sample at a time",
            plan.smallest_budget
        ),
    )?;
    row(plan.peak, &format!("the peak on {threads} threads, if each batch is taken at once"))?;
    row(plan.peak_when_ahead, "the peak if the consumer is the slower, and read-ahead fills up")?;
    let verdict = match budget.limit_bytes() {
        limit if limit < plan.smallest_budget => "is too small",
        limit if limit < plan.peak => "works, but with less at once",
        _ => "is enough",
    };
    row(
        budget.limit_bytes(),
        &format!("the {}budget, which {verdict}", if budget.is_soft() { "default " } else { "" }),
    )
}
