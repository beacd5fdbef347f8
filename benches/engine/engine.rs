//! The engine alone, on samples that cost nothing: `engine [ROUNDS]` prints a table of their rates.

use std::{env, time::Instant};

use anyhow::Result;
use forkless_core::{BoxError, Budget, DType, DataLoader, Dataset, Needs, Sample, Slot};

const SAMPLES: u64 = 500_000;
const THREADS: [usize; 3] = [1, 2, 64];

struct Numbers {
    /// Real samples take working memory from the budget, and give it back.
    takes_memory: bool,
}

impl Dataset for Numbers {
    type Plan = ();

    fn len(&self) -> u64 {
        SAMPLES
    }

    fn plan(&self, _: &mut Sample<'_>) -> Result<((), Needs), BoxError> {
        let needs = Needs::new().field("number", DType::I64, &[]);
        Ok(((), if self.takes_memory { needs.scratch(1 << 20).heap(100 << 10) } else { needs }))
    }

    fn execute(&self, (): (), sample: &mut Sample<'_>, mut slot: Slot<'_>) -> Result<(), BoxError> {
        slot.field(0)[0] = sample.index();
        Ok(())
    }
}

fn rate(takes_memory: bool, threads: usize) -> Result<f64> {
    let builder = DataLoader::builder(Numbers { takes_memory }, &Budget::new(1 << 30));
    let loader = builder.batch_size(256).shuffle(true).threads(threads).build()?;
    let (start, mut sum) = (Instant::now(), 0);
    for batch in &loader {
        sum += batch?["number"].values::<i64>().iter().sum::<i64>() as u64;
    }
    assert_eq!(sum, SAMPLES * (SAMPLES - 1) / 2);
    Ok(SAMPLES as f64 / start.elapsed().as_secs_f64())
}

fn main() -> Result<()> {
    let rounds: usize = env::args().nth(1).map_or(Ok(7), |rounds| rounds.parse())?;
    println!("| a sample | threads | samples/s | range |\n|---|--:|--:|--:|");
    for (name, takes_memory) in [("writes a number", false), ("also takes memory", true)] {
        let mut rates = THREADS.map(|_| Vec::new());
        for _ in 0..rounds {
            for (rates, threads) in rates.iter_mut().zip(THREADS) {
                rates.push(rate(takes_memory, threads)?);
            }
        }
        for (mut rates, threads) in rates.into_iter().zip(THREADS) {
            rates.sort_by(f64::total_cmp);
            let [least, median, most] = [0, rounds / 2, rounds - 1].map(|at| rates[at]);
            println!("| {name} | {threads} | {median:.0} | {least:.0} to {most:.0} |");
        }
    }
    Ok(())
}
