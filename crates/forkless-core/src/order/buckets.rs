//! Makes batches of pictures that have much the same shape. The loader and the Python package both
//! pass their order through it.

use std::{collections::VecDeque, mem};

use crate::{Budget, Error, hooks::Hooks};

const MAX_BUCKETS: usize = 256;
const MAX_SIDE: usize = 1 << 20;

/// The shapes that batches may have, and the one that is nearest to each sample's.
#[derive(Debug)]
pub struct Buckets {
    /// Heights and widths.
    shapes: Vec<[usize; 2]>,
    of_sample: Vec<u8>,
}

impl Buckets {
    /// Says what is wrong with `shapes`.
    pub fn check(shapes: &[[usize; 2]]) -> Result<(), Error> {
        let has_sides = shapes.as_flattened().iter().all(|side| (1..=MAX_SIDE).contains(side));
        if has_sides && (1..=MAX_BUCKETS).contains(&shapes.len()) {
            return Ok(());
        }
        Err(Error::InvalidArgument(format!(
            "buckets must be from 1 to {MAX_BUCKETS} pairs of a height and a width, each from 1 to {MAX_SIDE}"
        )))
    }

    /// Asks the dataset for the size of every sample.
    pub fn new(shapes: &[[usize; 2]], dataset: &dyn Hooks, budget: &Budget) -> Result<Self, Error> {
        Self::check(shapes)?;
        let logarithms = |[height, width]: [f64; 2]| [(width / height).ln(), (width * height).ln()];
        let of_shapes: Vec<_> =
            shapes.iter().map(|shape| logarithms(shape.map(|side| side as f64))).collect();
        // Of shapes with the same proportions, the nearest in area is taken.
        let nearest = |size: &[u32; 2]| {
            let [ratio, area] = logarithms(size.map(|side| side.max(1).into()));
            let distance = |at: &usize| {
                1e9 * (of_shapes[*at][0] - ratio).abs() + (of_shapes[*at][1] - area).abs()
            };
            (0..shapes.len()).min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap_or(0) as u8
        };
        let of_sample = dataset.picture_sizes(budget)?.iter().map(nearest).collect();
        Ok(Self { shapes: shapes.into(), of_sample })
    }

    /// The memory that it takes.
    pub fn size_bytes(&self) -> u64 {
        self.of_sample.len() as u64
    }

    /// The shape of a batch that starts with this sample. `None` if there is no such sample.
    pub fn shape_of(&self, index: u64) -> Option<[usize; 2]> {
        Some(self.shapes[usize::from(*self.of_sample.get(index as usize)?)])
    }

    /// How many batches exactly these samples make, in any order.
    pub fn batches_of(
        &self,
        indices: impl Iterator<Item = u64>,
        batch_size: u64,
        drop_last: bool,
    ) -> u64 {
        let batches =
            |count: u64| if drop_last { count / batch_size } else { count.div_ceil(batch_size) };
        self.counts(indices).into_iter().map(batches).sum()
    }

    /// A number of batches that any `samples` of the dataset can be made into. Ranks whose samples
    /// differ keep step by it.
    pub fn batches_of_any(&self, samples: u64, batch_size: u64, drop_last: bool) -> u64 {
        let counts = self.counts(0..self.of_sample.len() as u64);
        let most_left_over =
            counts.iter().filter(|&&count| count > 0).count() as u64 * (batch_size - 1);
        if drop_last {
            samples.saturating_sub(most_left_over).div_ceil(batch_size)
        } else {
            samples.min((samples + most_left_over) / batch_size)
        }
    }

    fn counts(&self, indices: impl Iterator<Item = u64>) -> Vec<u64> {
        let mut counts = vec![0; self.shapes.len()];
        indices.for_each(|index| counts[usize::from(self.of_sample[index as usize])] += 1);
        counts
    }
}

/// Sorts one epoch's samples into a given number of batches, as they come.
#[derive(Debug)]
pub struct Grouping {
    /// For each bucket, the batch that is being filled.
    open: Vec<Vec<u64>>,
    full: VecDeque<Vec<u64>>,
    batch_size: usize,
    drop_last: bool,
    batches_left: u64,
}

impl Grouping {
    /// `batches` is what one of the two counts of [`Buckets`] gives.
    pub fn new(buckets: &Buckets, batch_size: usize, drop_last: bool, batches: u64) -> Self {
        let open = vec![Vec::new(); buckets.shapes.len()];
        Self { open, full: VecDeque::new(), batch_size, drop_last, batches_left: batches }
    }

    /// Takes the next sample, and gives the next batch if one is due.
    pub fn push(&mut self, buckets: &Buckets, index: u64) -> Option<Vec<u64>> {
        let open = &mut self.open[usize::from(buckets.of_sample[index as usize])];
        open.push(index);
        if open.len() == self.batch_size {
            self.full.push_back(mem::take(open));
        }
        // The last few are held back, since `finish` may have to split them.
        if self.full.len() <= self.open.len() || self.batches_left == 0 {
            return None;
        }
        self.batches_left -= 1;
        self.full.pop_front()
    }

    /// The remaining batches. The largest are halved until there are enough.
    pub fn finish(&mut self) -> Vec<Vec<u64>> {
        let mut batches = Vec::from(mem::take(&mut self.full));
        let wanted = mem::take(&mut self.batches_left) as usize;
        if !self.drop_last {
            batches.extend(self.open.iter_mut().map(mem::take).filter(|batch| !batch.is_empty()));
            while batches.len() < wanted
                && let Some(largest) = batches.iter_mut().max_by_key(|batch| batch.len())
                && largest.len() > 1
            {
                let half = largest.split_off(largest.len() / 2);
                batches.push(half);
            }
        }
        batches.truncate(wanted);
        batches
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Rng;

    #[test]
    fn any_samples_make_the_stated_number_of_unmixed_batches() {
        let mut rng = Rng::new(0);
        for _ in 0..3000 {
            let [len, kinds, batch_size] = [90, 6, 8].map(|most| 1 + rng.below(most));
            let buckets = Buckets {
                shapes: (1..=kinds as usize).map(|side| [side, 1]).collect(),
                of_sample: (0..len).map(|_| rng.below(kinds) as u8).collect(),
            };
            let mut drawn: Vec<u64> = (0..rng.below(120)).map(|_| rng.below(len)).collect();
            let drop_last = rng.chance(0.5);
            let count = if rng.chance(0.5) {
                buckets.batches_of(drawn.iter().copied(), batch_size, drop_last)
            } else {
                buckets.batches_of_any(drawn.len() as u64, batch_size, drop_last)
            };
            let mut grouping = Grouping::new(&buckets, batch_size as usize, drop_last, count);
            let mut batches: Vec<_> =
                drawn.iter().filter_map(|&index| grouping.push(&buckets, index)).collect();
            batches.extend(grouping.finish());
            assert_eq!(batches.len() as u64, count);
            for batch in &batches {
                assert!(batch.iter().all(|&at| buckets.shape_of(at) == buckets.shape_of(batch[0])));
                assert!(batch.len() as u64 == batch_size || !(drop_last || batch.is_empty()));
            }
            let mut given = batches.concat();
            given.sort_unstable();
            drawn.sort_unstable();
            assert!(drop_last || given == drawn);
        }
    }
}
