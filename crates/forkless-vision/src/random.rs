//! Random distributions, for the transforms and for `mix`. Their values must never change, since a
//! seed must give the same batches in every release.

use forkless_core::Rng;

/// Two independent standard normal numbers, by Marsaglia's polar method.
pub(crate) fn normal_pair(rng: &mut Rng) -> [f32; 2] {
    loop {
        let bits = rng.next_u64();
        let [x, y] = [bits >> 32, bits].map(|half| half as i32 as f32 / 2_147_483_648.0);
        let square = x * x + y * y;
        if square > 0.0 && square < 1.0 {
            let scale = (-2.0 * square.ln() / square).sqrt();
            return [x * scale, y * scale];
        }
    }
}

pub(crate) fn normal(rng: &mut Rng) -> f64 {
    normal_pair(rng)[0].into()
}

/// The logarithm of a gamma variate, by Marsaglia and Tsang's method. A small shape would underflow.
fn log_gamma(shape: f64, rng: &mut Rng) -> f64 {
    let log_uniform = |rng: &mut Rng| (1.0 - rng.uniform(0.0, 1.0)).ln();
    if shape < 1.0 {
        return log_gamma(shape + 1.0, rng) + log_uniform(rng) / shape;
    }
    let mode = shape - 1.0 / 3.0;
    loop {
        let x = normal(rng);
        let cube = (1.0 + x / (9.0 * mode).sqrt()).powi(3);
        if cube > 0.0 && log_uniform(rng) < 0.5 * x * x + mode * (1.0 - cube + cube.ln()) {
            return (mode * cube).ln();
        }
    }
}

/// Beta(alpha, alpha).
pub(crate) fn beta(alpha: f64, rng: &mut Rng) -> f64 {
    1.0 / (1.0 + (log_gamma(alpha, rng) - log_gamma(alpha, rng)).exp())
}

pub(crate) fn within([low, high]: [f64; 2], rng: &mut Rng) -> f64 {
    rng.uniform(low, high)
}

/// `value`, or as likely its negative.
pub(crate) fn signed(value: f64, rng: &mut Rng) -> f64 {
    if rng.chance(0.5) { -value } else { value }
}

pub(crate) fn one_of<'a, T>(choices: &'a [T], rng: &mut Rng) -> &'a T {
    &choices[rng.below(choices.len() as u64) as usize]
}

/// A position, each as likely as its weight. One weight is above 0.
pub(crate) fn weighted(weights: &[f64], rng: &mut Rng) -> usize {
    let mut left = rng.uniform(0.0, weights.iter().sum());
    let passes = |weight: &f64| {
        left -= weight;
        left < 0.0
    };
    let last = || weights.iter().rposition(|&weight| weight > 0.0).unwrap_or(0);
    weights.iter().position(passes).unwrap_or_else(last)
}

pub(crate) fn shuffled<T, const N: usize>(mut items: [T; N], rng: &mut Rng) -> [T; N] {
    (1..N).rev().for_each(|at| items.swap(at, rng.below(at as u64 + 1) as usize));
    items
}
