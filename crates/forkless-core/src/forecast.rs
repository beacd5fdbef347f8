//! Works out the memory that a loader will take from its samples' headers, for `forkless plan`.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
};

use crate::{
    Error, LoaderOptions, Unequal,
    budget::Class,
    engine::{Demand, DynDataset, Engine},
    order::{Buckets, EpochKey},
    single_sample::load_one_sample,
};

/// What [`DataLoader::forecast`](crate::DataLoader::forecast) finds, in bytes.
#[derive(Clone, Debug)]
pub struct Forecast {
    /// The samples whose headers were read.
    pub read: u64,
    /// Those of them that gave an error, and are left out of the figures.
    pub unreadable: u64,
    /// What stays for as long as the dataset does, by owner.
    pub fixed: Vec<(&'static str, u64)>,
    /// The largest batch.
    pub batch: u64,
    /// What loading a sample usually takes.
    pub usual_sample: u64,
    /// The most that it takes, and that sample's index.
    pub largest_sample: (u64, u64),
    /// The least that loads every sample that was read, one at a time.
    pub smallest_budget: u64,
    /// With no limit, if the consumer takes each batch at once.
    pub peak: u64,
    /// With no limit, if the consumer is the slower, so that read-ahead fills up.
    pub peak_when_ahead: u64,
}

/// What one sample takes.
#[derive(Clone, Copy, Default)]
struct Cost {
    index: u64,
    /// The buffers of a whole batch of samples like it.
    batch: u64,
    /// Its own working memory.
    working: u64,
}

/// Plans `count` samples, spread over the first epoch, with the random choices that they get there.
pub(crate) fn forecast(
    dataset: &dyn DynDataset,
    options: &LoaderOptions,
    buckets: Option<&Buckets>,
    engine: &Engine,
    count: u64,
    on_sample: &(dyn Fn() + Sync),
) -> Result<Forecast, Error> {
    let (budget, threads) = (engine.budget(), engine.threads() as u64);
    let len = dataset.len();
    let count = count.min(len);
    let key = EpochKey::new(options.seed, 0);
    let order = key.order(len, options.shuffle, dataset.hooks().shards(), None);
    let rows = len.min(options.batch_size as u64);
    let cost_at = |position: u64| {
        let index = order.index_at(position);
        let mut demand = Demand::default();
        let plan = |sample: &mut crate::Sample<'_>| {
            sample.index = index;
            sample.batch.bucket = buckets.and_then(|buckets| buckets.shape_of(index));
            dataset.plan(sample, &mut |sample, needs, _| {
                demand = Demand { needs, extra: sample.extra.asked, planning: sample.extra.peak };
                Ok(())
            })?;
            Ok(((), Default::default()))
        };
        let planned =
            load_one_sample(budget, &mut key.stream(position, 0), plan, |(), _, _| Ok(()))?;
        on_sample();
        Ok::<_, Error>(planned.ok().map(|()| Cost {
            index,
            batch: demand.batch_bytes(rows as usize),
            working: demand.working_bytes(),
        }))
    };
    let next = AtomicU64::new(0);
    let work = || {
        let mut tally = Tally::default();
        loop {
            let number = next.fetch_add(1, Relaxed);
            if number >= count {
                return Ok::<_, Error>(tally);
            }
            let position = u128::from(number) * u128::from(len) / u128::from(count);
            tally.add(cost_at(position as u64)?);
        }
    };
    let tallies = thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        workers
            .into_iter()
            .map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect::<Result<Vec<_>, _>>()
    })?;

    let usage = budget.ledger().usage();
    let fixed = usage
        .accounts
        .iter()
        .filter(|(account, bytes)| account.class == Class::Fixed && *bytes > 0);
    let fixed: Vec<_> = fixed.map(|(account, bytes)| (account.name, *bytes)).collect();
    let largest = tallies
        .iter()
        .map(|tally| tally.largest)
        .max_by_key(|cost| cost.working)
        .unwrap_or_default();
    let mut costs: Vec<Cost> =
        tallies.iter().flat_map(|tally| tally.first.iter().copied()).collect();
    costs.sort_by_key(|cost| cost.working);
    let batch = tallies.iter().map(|tally| tally.batch).max().unwrap_or(0);
    let usual_batch = match options.unequal {
        Unequal::List => {
            costs.iter().map(|cost| cost.batch).sum::<u64>() / costs.len().max(1) as u64
        }
        Unequal::Raise | Unequal::Pad => batch,
    };
    let working = |share: f64| {
        costs.get((share * costs.len() as f64) as usize).map_or(0, |cost| cost.working)
    };
    // Sooner or later the largest sample loads beside others that are larger than most.
    let in_flight = largest.working + (threads.min(len).max(1) - 1) * working(0.9);
    let always: u64 = fixed.iter().map(|(_, bytes)| bytes).sum();
    let held = options.held_batches;
    // The batches that it takes to occupy every thread, and those of a whole epoch.
    let started = 1 + threads.div_ceil(rows.max(1));
    let all = len.div_ceil(rows.max(1));
    let peak = |batches: u64| always + (batches + held).min(all) * usual_batch + in_flight;
    Ok(Forecast {
        read: count,
        unreadable: tallies.iter().map(|tally| tally.unreadable).sum(),
        batch,
        usual_sample: working(0.5),
        largest_sample: (largest.working, largest.index),
        smallest_budget: always + (1 + held) * batch + largest.working,
        peak: peak(started),
        peak_when_ahead: peak(started.max(options.prefetch_batches as u64) + 1),
        fixed,
    })
}

/// One thread's findings, which stay small for any number of samples.
#[derive(Default)]
struct Tally {
    first: Vec<Cost>,
    largest: Cost,
    batch: u64,
    unreadable: u64,
}

impl Tally {
    fn add(&mut self, cost: Option<Cost>) {
        let Some(cost) = cost else {
            self.unreadable += 1;
            return;
        };
        if self.first.len() < 1 << 14 {
            self.first.push(cost);
        }
        self.batch = self.batch.max(cost.batch);
        self.largest = std::cmp::max_by_key(self.largest, cost, |cost| cost.working);
    }
}
