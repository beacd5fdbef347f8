//! Which samples make each batch of a Rust loader's epoch: all or a subset, in turn or by weight,
//! and perhaps sorted into buckets.

use std::sync::Arc;

use crate::{
    Budget, Error, LoaderOptions, Reservation,
    engine::DynDataset,
    order::{BatchOrder, Buckets, EpochKey, Grouping, Schedule},
    rng::key,
    state::Position,
};

pub(crate) type Orders = Box<dyn Iterator<Item = BatchOrder> + Send>;

pub(crate) struct Epochs {
    dataset: Arc<dyn DynDataset>,
    options: LoaderOptions,
    subset: Option<Arc<[u64]>>,
    /// The sum of the weights up to and with each sample.
    weight_sums: Option<Vec<f64>>,
    /// The samples that an epoch may have, unless that is all of them.
    candidates: Option<Arc<[u64]>>,
    /// With the number of batches that all ranks get between them.
    buckets: Option<(Buckets, u64)>,
    /// A hash of all the above, which is 0 for a plain order.
    fingerprint: u64,
    _memory: Option<Reservation>,
}

impl Epochs {
    pub fn new(
        dataset: Arc<dyn DynDataset>,
        options: LoaderOptions,
        subset: Option<Vec<u64>>,
        weights: Option<Vec<f64>>,
        budget: &Budget,
    ) -> Result<Self, Error> {
        let all = dataset.len();
        if let Some(index) = subset.iter().flatten().find(|&&index| index >= all) {
            return Err(Error::InvalidArgument(format!(
                "the subset has sample {index}, but the dataset has only {all}"
            )));
        }
        let subset: Option<Arc<[u64]>> = subset.map(Into::into);
        let len = subset.as_ref().map_or(all, |subset| subset.len() as u64);
        let index_at = |place: u64| subset.as_ref().map_or(place, |subset| subset[place as usize]);
        let weight_sums = weights.as_deref().map(|weights| sums_of(weights, len)).transpose()?;
        let candidates = match &weights {
            Some(weights) if weights.contains(&0.0) => Some(
                (0..len).filter(|&place| weights[place as usize] > 0.0).map(index_at).collect(),
            ),
            Some(_) | None => subset.clone(),
        };

        let mut buckets = None;
        let mut hashed: Vec<u64> = subset.as_deref().unwrap_or_default().into();
        hashed.extend(weights.iter().flatten().map(|weight| weight.to_bits()));
        let mut bytes = 8 * hashed.len() as u64;
        if !options.buckets.is_empty() {
            let sorted = Buckets::new(&options.buckets, dataset.hooks(), budget)?;
            let (size, drop_last) = (options.batch_size as u64, options.drop_last);
            let count = match weights {
                Some(_) => sorted.batches_of_any(len, size, drop_last),
                None => sorted.batches_of((0..len).map(index_at), size, drop_last),
            };
            hashed.extend(options.buckets.as_flattened().iter().map(|&side| side as u64));
            hashed.extend([size, count]);
            bytes += sorted.size_bytes();
            buckets = Some((sorted, count));
        }
        // The candidates may be one more list.
        let memory = (bytes > 0).then(|| budget.reserve("the order", 2 * bytes)).transpose()?;
        let fingerprint = key(&hashed);
        Ok(Self {
            dataset,
            options,
            subset,
            weight_sums,
            candidates,
            buckets,
            fingerprint,
            _memory: memory,
        })
    }

    /// The samples in an epoch.
    pub fn len(&self) -> u64 {
        self.subset.as_ref().map_or(self.dataset.len(), |subset| subset.len() as u64)
    }

    /// A hash of the data, and of all that decides its order apart from the seed.
    pub fn fingerprint(&self) -> u64 {
        self.dataset.hooks().fingerprint() ^ self.fingerprint
    }

    pub fn buckets(&self) -> Option<&Buckets> {
        self.buckets.as_ref().map(|(buckets, _)| buckets)
    }

    /// This rank's steps from `start` on. With buckets, a position is a batch and not a sample.
    pub fn schedule(&self, start: u64) -> Schedule {
        match self.buckets {
            Some((_, count)) => Schedule { batch_size: 1, ..self.options.schedule(count, start) },
            None => self.options.schedule(self.len(), start),
        }
    }

    /// This rank's batch for each of its steps.
    pub fn orders(self: Arc<Self>, key: EpochKey, start: Position) -> Orders {
        let schedule = self.schedule(start.samples);
        let shards = self.dataset.hooks().shards().filter(|_| self.subset.is_none());
        let order = key.order(self.len(), self.options.shuffle, shards, start.shard_order);
        let epochs = self.clone();
        let index_at = move |position: u64| {
            let place = match &epochs.weight_sums {
                Some(sums) => {
                    let drawn = key.weighted_draw(position) * sums[sums.len() - 1];
                    sums.partition_point(|&sum| sum <= drawn) as u64
                }
                None => order.index_at(position),
            };
            epochs.subset.as_ref().map_or(place, |subset| subset[place as usize])
        };
        if self.buckets.is_some() {
            return self.orders_by_bucket(schedule, index_at);
        }
        Box::new((0..schedule.steps()).map(move |step| {
            let positions = schedule.positions(step);
            self.batch(positions.start, positions.map(&index_at).collect())
        }))
    }

    fn orders_by_bucket(
        self: Arc<Self>,
        schedule: Schedule,
        index_at: impl Fn(u64) -> u64 + Send + 'static,
    ) -> Orders {
        let LoaderOptions { batch_size, drop_last, .. } = self.options;
        let (buckets, count) = self.buckets.as_ref().expect("it has been checked");
        let mut grouping = Grouping::new(buckets, batch_size, drop_last, *count);
        let epochs = self.clone();
        let mut position = 0;
        let mut all = (0..=self.len())
            .flat_map(move |at| match epochs.buckets() {
                Some(buckets) if at < epochs.len() => {
                    Vec::from_iter(grouping.push(buckets, index_at(at)))
                }
                Some(_) | None => grouping.finish(),
            })
            .map(move |indices| {
                position += indices.len() as u64;
                self.batch(position - indices.len() as u64, indices)
            });
        // A rank that would be left without a last batch gets one of the first again.
        let first: Vec<BatchOrder> = all.by_ref().take(schedule.world_size as usize).collect();
        let mut numbered = (0..).zip(first.clone().into_iter().chain(all));
        Box::new((0..schedule.steps()).filter_map(move |step| {
            let wanted = schedule.positions(step).start;
            match wanted.checked_sub(schedule.len) {
                Some(beyond) => Some(first[beyond as usize % first.len()].clone()),
                None => numbered.find(|(number, _)| *number == wanted).map(|(_, order)| order),
            }
        }))
    }

    fn batch(&self, first_position: u64, indices: Vec<u64>) -> BatchOrder {
        BatchOrder {
            first_position,
            capacity: self.len().min(self.options.batch_size as u64) as usize,
            candidates: self.candidates.clone(),
            bucket: self.buckets().and_then(|buckets| buckets.shape_of(indices[0])),
            indices,
        }
    }
}

fn sums_of(weights: &[f64], len: u64) -> Result<Vec<f64>, Error> {
    let mut total = 0.0;
    let mut add = |weight: &f64| {
        total += weight;
        total
    };
    let sums: Vec<f64> = weights.iter().map(&mut add).collect();
    let problem = if weights.len() as u64 != len {
        format!("there are {} weights, but {len} samples. Give one for each", weights.len())
    } else if weights.iter().any(|&weight| weight < 0.0) || !total.is_normal() {
        "weights must be finite numbers from 0 up, and not all 0".into()
    } else {
        return Ok(sums);
    };
    Err(Error::InvalidArgument(problem))
}
