//! Divides an epoch among ranks: which positions each loads at each step. Loaders order batches by it.

use std::ops::Range;

/// At every step the ranks take one batch each, from consecutive positions. So one number says how
/// far all of them have come, however many ranks there are.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Schedule {
    pub len: u64,
    /// The position to begin at.
    pub start: u64,
    pub batch_size: u64,
    pub drop_last: bool,
    pub rank: u64,
    pub world_size: u64,
    /// Whether a short last step is divided as it is, and not padded to equal parts.
    pub exact: bool,
}

impl Schedule {
    /// How many batches this rank gets.
    pub fn steps(&self) -> u64 {
        let full = self.len.saturating_sub(self.start) / self.stride();
        full + u64::from(!self.drop_last && !self.positions(full).is_empty())
    }

    /// This rank's positions. Those from `len` on are padding, which starts the epoch over.
    pub fn positions(&self, step: u64) -> Range<u64> {
        let first = self.reached(step);
        let rank = self.rank;
        let count = (self.len - first).min(self.stride());
        // Every rank gets `each` positions, and the first `longer` ranks get one more.
        let (each, longer) = if self.exact {
            (count / self.world_size, count % self.world_size)
        } else {
            (count.div_ceil(self.world_size), 0)
        };
        let start = first + rank * each + rank.min(longer);
        start..start + each + u64::from(rank < longer)
    }

    /// The first position that no rank has had after so many steps.
    pub fn reached(&self, steps: u64) -> u64 {
        self.start.saturating_add(steps.saturating_mul(self.stride())).min(self.len)
    }

    fn stride(&self) -> u64 {
        self.batch_size.saturating_mul(self.world_size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Rng;

    #[test]
    fn ranks_cover_what_is_left_once_and_in_step() {
        let mut rng = Rng::new(0);
        for _ in 0..3000 {
            let [len, batch_size, world_size] = [60, 7, 6].map(|most| 1 + rng.below(most));
            let (start, drop_last, exact) = (rng.below(len + 1), rng.chance(0.3), rng.chance(0.5));
            let ranks = (0..world_size).map(|rank| Schedule {
                len,
                start,
                batch_size,
                drop_last,
                rank,
                world_size,
                exact,
            });
            let batches: Vec<Vec<_>> = ranks
                .map(|rank| (0..rank.steps()).map(|step| rank.positions(step)).collect())
                .collect();
            let mut all: Vec<u64> = batches.iter().flatten().cloned().flatten().collect();
            all.sort_unstable();
            let end = start + all.len() as u64;
            assert!(all.into_iter().eq(start..end));
            match (drop_last, exact) {
                (true, _) => assert!(end <= len && len - end < batch_size * world_size),
                (_, true) => assert_eq!(end, len),
                _ => assert!((len..len + world_size).contains(&end)),
            }
            let sizes = |rank: &Vec<Range<u64>>| {
                rank.iter().map(|batch| batch.end - batch.start).collect::<Vec<_>>()
            };
            assert!(batches.iter().flat_map(sizes).all(|size| (1..=batch_size).contains(&size)));
            assert!(
                (exact && !drop_last)
                    || batches.iter().all(|rank| sizes(rank) == sizes(&batches[0]))
            );
        }
    }
}
