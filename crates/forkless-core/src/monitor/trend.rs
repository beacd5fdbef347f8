//! Tells steady growth of memory from warming up, a single step and noise, for the memory watch.

use std::collections::VecDeque;

/// A leak must add this much over the span that is looked at.
const LEAST_BYTES: f64 = (32 << 20) as f64;
/// How many points of one level make a stretch, whose median is one point of the next level.
const FAN: usize = 8;
/// How many stretches in a row must grow steadily.
const STRETCHES: usize = 6;
const LEVELS: usize = 5;

/// A reading of memory.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Point {
    pub batch: u64,
    pub bytes: i64,
    pub seconds: f64,
}

/// The growth between two points, in bytes per batch and per second.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rate {
    pub per_batch: f64,
    pub per_second: f64,
    pub batches: u64,
}

impl Rate {
    fn between(first: Point, last: Point) -> Self {
        let bytes = (last.bytes - first.bytes) as f64;
        let batches = last.batch - first.batch;
        Self {
            per_batch: bytes / batches as f64,
            per_second: bytes / (last.seconds - first.seconds),
            batches,
        }
    }
}

/// The latest readings at several scales, so that a slow leak shows as well as a sudden one.
#[derive(Default)]
pub(super) struct Trend([Level; LEVELS]);

#[derive(Default)]
struct Level {
    pending: Vec<Point>,
    /// The median reading of each stretch.
    middles: VecDeque<Point>,
}

impl Trend {
    pub fn add(&mut self, mut point: Point) -> Option<Rate> {
        for (depth, level) in self.0.iter_mut().enumerate() {
            level.pending.push(point);
            if level.pending.len() < FAN {
                return None;
            }
            level.pending.sort_by_key(|point| point.bytes);
            point = std::mem::take(&mut level.pending)[FAN / 2];
            level.middles.drain(..level.middles.len().saturating_sub(STRETCHES - 1));
            level.middles.push_back(point);
            let middles = level.middles.make_contiguous();
            // A slow leak leaves time to make sure that it is no allocator settling down.
            let least_kept = if depth == 0 { 0.7 } else { 0.87 };
            if middles.len() == STRETCHES
                && let Some(rate) = steady(middles, 2.5, least_kept)
            {
                return Some(rate);
            }
        }
        None
    }
}

/// The rate, if no stretch's is more than `spread` times another's, and the later ones are at
/// least `least_kept` of the earlier.
pub(super) fn steady(points: &[Point], spread: f64, least_kept: f64) -> Option<Rate> {
    let rates: Vec<f64> =
        points.windows(2).map(|pair| Rate::between(pair[0], pair[1]).per_batch).collect();
    let whole = Rate::between(*points.first()?, *points.last()?);
    let half = rates.len() / 2;
    let (least, most) =
        rates.iter().fold((f64::MAX, 0f64), |(a, b), &rate| (a.min(rate), b.max(rate)));
    let [early, late] =
        [&rates[..half], &rates[rates.len() - half..]].map(|part| part.iter().sum::<f64>());
    let is_large = whole.per_batch * whole.batches as f64 >= LEAST_BYTES;
    (is_large && least * spread >= most && late >= least_kept * early).then_some(whole)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Rng;

    const MIB: f64 = (1 << 20) as f64;

    /// The batch at which it is reported, and its MiB a batch. The curve is in MiB.
    fn report(noise: u64, curve: impl Fn(f64) -> f64) -> Option<(u64, f64)> {
        let (mut trend, mut rng) = (Trend::default(), Rng::new(noise));
        (5..400_000).step_by(5).find_map(|batch| {
            let bytes = (curve(batch as f64) * MIB) as i64 + rng.below(1 + (noise << 20)) as i64;
            let rate = trend.add(Point { batch, bytes, seconds: batch as f64 })?;
            Some((batch, rate.per_batch / MIB))
        })
    }

    #[test]
    fn leaks_are_found_whenever_they_start_and_however_slow() {
        for (start, rate, noise, within) in
            [(0.0, 0.2, 1, 300), (90_017.0, 18.0, 200, 300), (0.0, 0.001, 30, 200_000)]
        {
            let (batch, found) = report(noise, |at| (at - start).max(0.0) * rate).unwrap();
            assert!(
                batch - start as u64 <= within && (found / rate - 1.0).abs() < 0.25,
                "{batch} {found}"
            );
        }
    }

    #[test]
    fn warming_up_steps_and_noise_are_not() {
        assert_eq!(report(100, |_| 0.0), None);
        assert_eq!(report(5, |at| 900.0 * (1.0 - (-at / 150.0).exp())), None);
        assert_eq!(report(5, |at| 40.0 * at.ln()), None);
        assert_eq!(report(5, |at| if at > 100.0 { 4000.0 } else { 0.0 }), None);
        assert_eq!(report(5, |at| 10.0 * at.min(120.0)), None);
    }
}
