//! `forkless bench`, which runs epochs and reports their speed and memory.

use std::{
    io::{self, Write},
    path::PathBuf,
    time::Instant,
};

use anyhow::{Result, ensure};
use forkless::{ByteSize, DataLoader};
use forkless_core::{command_api::as_text, machine};
use serde_json::json;

use crate::source::{BatchSize, ErrorPolicy, Source};

/// Run epochs and report samples a second, time by stage, and peak memory against the budget
#[derive(clap::Args)]
#[command(after_help = "Examples:
  forkless bench photos/ --memory-budget 512MiB
  forkless bench configs/imagenet-val.toml --data imagenet/val --epochs 3 --json")]
pub struct Bench {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    batch_size: BatchSize,
    #[command(flatten)]
    policy: ErrorPolicy,
    /// Passes over the data
    #[arg(long, default_value_t = 1, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..))]
    epochs: u32,
    /// Write a trace, for Perfetto or chrome://tracing
    #[arg(long, value_name = "JSON")]
    trace: Option<PathBuf>,
}

struct Report {
    loader: DataLoader,
    /// The samples and seconds of each epoch.
    epochs: Vec<(u64, f64)>,
    /// How far the peak of resident memory rose, by the kernel's count.
    resident_growth: Option<u64>,
}

impl Bench {
    pub fn run(&self) -> Result<()> {
        let resident_before = machine::resident_bytes();
        let (description, mut options, budget) = self.source.read()?;
        self.batch_size.apply(&mut options);
        self.policy.apply(&mut options)?;
        let loader =
            DataLoader::builder(description.open(&budget)?, &budget).options(options).build()?;
        ensure!(
            !loader.is_empty(),
            "there is no whole batch. Lower batch_size, or turn drop_last off"
        );
        let run =
            || (1..=self.epochs).map(|epoch| self.run_epoch(&loader, epoch)).collect::<Result<_>>();
        let epochs = match &self.trace {
            Some(path) => loader.trace(path, run)??,
            None => run()?,
        };
        let resident = machine::peak_resident_bytes().zip(resident_before);
        let report = Report {
            loader,
            epochs,
            resident_growth: resident.map(|(peak, before)| peak.saturating_sub(before)),
        };
        let out = &mut io::stdout().lock();
        if self.source.json {
            writeln!(out, "{}", report.json())?;
        } else {
            report.write_text(out)?;
        }
        Ok(())
    }

    fn run_epoch(&self, loader: &DataLoader, epoch: u32) -> Result<(u64, f64)> {
        let bar = crate::progress_bar(loader.len(), "batches")
            .with_prefix(format!("epoch {epoch}/{}", self.epochs));
        let start = Instant::now();
        let mut samples = 0;
        for batch in bar.wrap_iter(loader.iter()) {
            samples += batch?.indices().len() as u64;
        }
        Ok((samples, start.elapsed().as_secs_f64()))
    }
}

impl Report {
    fn seconds(&self) -> f64 {
        self.epochs.iter().map(|epoch| epoch.1).sum()
    }

    fn json(&self) -> serde_json::Value {
        let stats = self.loader.stats();
        let stages =
            stats.stage_seconds.iter().map(|(stage, seconds)| (stage.to_string(), json!(seconds)));
        let slowest = stats.slowest.iter().map(|slow| {
            json!({ "index": slow.index, "path": slow.path.as_deref().map(as_text), "seconds": slow.seconds })
        });
        let epochs = self
            .epochs
            .iter()
            .map(|(samples, seconds)| json!({ "samples": samples, "seconds": seconds }));
        json!({
            "samples": stats.samples,
            "seconds": self.seconds(),
            "samples_per_second": stats.samples as f64 / self.seconds(),
            "epochs": epochs.collect::<Vec<_>>(),
            "threads": stats.threads,
            "stage_seconds": stages.collect::<serde_json::Map<_, _>>(),
            "budget_bytes": stats.budget_bytes,
            "peak_bytes": stats.peak_bytes,
            "resident_growth_bytes": self.resident_growth,
            "limit": stats.limit.map(|limit| limit.to_string()),
            "slowest": slowest.collect::<Vec<_>>(),
            "errors": self.loader.errors().iter().map(crate::error_json).collect::<Vec<_>>(),
        })
    }

    fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let stats = self.loader.stats();
        let seconds = self.seconds();
        let samples = stats.samples as f64;
        writeln!(
            out,
            "{:.0} samples/s: {samples} in {seconds:.2} s, threads: {}",
            samples / seconds,
            stats.threads
        )?;
        writeln!(out, "\ntime a sample, on one thread")?;
        let total: f64 = stats.stage_seconds.iter().map(|stage| stage.1).sum();
        for (stage, seconds) in &stats.stage_seconds {
            writeln!(
                out,
                "  {stage:<10} {:>9.3} ms {:>4.0}%",
                1e3 * seconds / samples,
                100.0 * seconds / total
            )?;
        }
        writeln!(out, "\nmemory\n  budget     {:>12}", ByteSize(stats.budget_bytes))?;
        writeln!(out, "  peak       {:>12}  charged to the budget", ByteSize(stats.peak_bytes))?;
        if let Some(growth) = self.resident_growth {
            writeln!(
                out,
                "  resident   {:>12}  growth of the process, by the kernel's count",
                ByteSize(growth)
            )?;
        }
        writeln!(out, "\nslowest")?;
        for slow in stats.slowest.iter().take(3) {
            writeln!(
                out,
                "  {:>9.1} ms  {:?}",
                1e3 * slow.seconds,
                slow.path.clone().unwrap_or_default()
            )?;
        }
        if let Some(limit) = stats.limit {
            writeln!(out, "\nThe limit is {}.", limit.advice())?;
        }
        let errors = self.loader.errors();
        if !errors.is_empty() {
            writeln!(out, "\nskipped or replaced")?;
        }
        errors.iter().try_for_each(|error| writeln!(out, "  {}", crate::printable(error)))
    }
}
