//! The iterator that `DataLoader::iter` returns. It orders batches from the engine in the loader's
//! own order, and keeps the loader's position up to date.

use std::{fmt, iter::FusedIterator, sync::Arc, time::Instant};

use super::{LoaderInner, epochs::Orders};
use crate::{
    Batch, Error,
    engine::{Consumer, PassSettings, WaitOutcome},
    order::Schedule,
};

/// One pass over a dataset, from [`DataLoader::iter`](crate::DataLoader::iter).
///
/// After a sample's error it goes on with the next batch. After too many errors, a sample too large
/// for the budget, or lasting trouble with the machine or the network, it ends.
/// If held batches leave no room, drop some and ask again: the batch
/// is not lost. Asking again with still no room ends the pass.
pub struct Batches {
    loader: Arc<LoaderInner>,
    progress: Progress,
    was_refused: bool,
    /// Its number among the loader's passes.
    number: u64,
    /// How many batches it has delivered, or errors in their place.
    steps: u64,
    last_delivery: Option<Instant>,
}

enum Progress {
    NotStarted,
    Running(Consumer, Schedule, Orders),
    Ended,
}

impl Batches {
    pub(crate) fn new(loader: Arc<LoaderInner>) -> Self {
        Self {
            loader,
            progress: Progress::NotStarted,
            was_refused: false,
            number: 0,
            steps: 0,
            last_delivery: None,
        }
    }

    fn start(&mut self) -> Progress {
        let LoaderInner { engine, dataset, options, epochs, .. } = &*self.loader;
        let (number, start) = self.loader.cursor().begin();
        self.number = number;
        let settings = PassSettings::new(dataset.clone(), options, start.epoch);
        let orders = epochs.clone().orders(settings.key, start);
        let consumer = Consumer::start(engine.clone(), settings);
        Progress::Running(consumer, epochs.schedule(start.samples), orders)
    }
}

impl Iterator for Batches {
    type Item = Result<Batch, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let asked = Instant::now();
        if let Progress::NotStarted = self.progress {
            self.progress = self.start();
        }
        let Progress::Running(consumer, schedule, orders) = &mut self.progress else { return None };
        consumer.fill(orders);
        let mut waited = consumer.wait(None);
        while let WaitOutcome::Skipped = waited {
            self.steps += 1;
            consumer.fill(orders);
            waited = consumer.wait(None);
        }
        let was_refused =
            std::mem::replace(&mut self.was_refused, matches!(waited, WaitOutcome::NoRoom(_)));
        let item = match waited {
            // Its samples may be good, so a saved state still has them to come.
            WaitOutcome::Batch(Err(error @ Error::Unavailable(_))) => Some(Err(error)),
            WaitOutcome::Batch(result) => {
                self.steps += 1;
                self.loader.cursor().advance(self.number, Some(schedule.reached(self.steps)));
                Some(result)
            }
            WaitOutcome::Empty => {
                self.loader.cursor().advance(self.number, None);
                None
            }
            WaitOutcome::NoRoom(error) if !was_refused => Some(Err(error.into())),
            WaitOutcome::NoRoom(_) | WaitOutcome::NotYet | WaitOutcome::Skipped => None,
        };
        if item.is_none() || consumer.cannot_go_on() {
            self.progress = Progress::Ended;
        } else {
            consumer.fill(orders);
        }
        let monitor = &self.loader.engine.monitor;
        if let Some(Ok(_)) = item {
            let worked = self.last_delivery.replace(Instant::now()).map(|last| asked - last);
            warn(monitor.delivered(asked.elapsed(), worked));
        }
        item
    }
}

impl Drop for Batches {
    fn drop(&mut self) {
        self.progress = Progress::Ended;
        warn(self.loader.engine.monitor.pass_ended());
    }
}

fn warn(of_memory: Option<String>) {
    if let Some(warning) = of_memory {
        tracing::warn!("{warning}");
    }
}

impl FusedIterator for Batches {}

impl fmt::Debug for Batches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batches").finish_non_exhaustive()
    }
}
