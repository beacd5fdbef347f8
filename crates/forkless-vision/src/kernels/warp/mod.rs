//! Affine warps, sampled as Pillow samples them. `execute` runs them for `Op::Affine`.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "aarch64")]
mod neon;
mod strip;

use std::ops::Range;

use strip::STRIP;

use super::{
    rows::{Rows, RowsMut},
    simd::vectorised,
};
use crate::{Affine, Interpolation, Matrix, Rect, Size};

/// Pillow truncates, and single precision can fall just short of a whole number.
const SLACK: f32 = 1.0 / 4096.0;
const HALF_A_PIXEL: i64 = 1 << 31;

/// Each tap's weight as a polynomial in the fraction, the highest power first.
const LINEAR: [[f32; 4]; 2] = [[-1.0, 1.0, 0.0, 0.0], [1.0, 0.0, 0.0, 0.0]];
/// Keys's cubic with a = -1, which is not the one that Pillow resizes with.
const CUBIC: [[f32; 4]; 4] =
    [[-1.0, 1.0, -1.0, 1.0], [2.0, -2.0, 1.0, -1.0], [-1.0, 0.0, 1.0, 0.0], [0.0, 1.0, 0.0, 0.0]];

/// Which pixel lies under each pixel of a warp's result.
#[derive(Clone, Copy)]
pub(crate) struct Grid {
    /// The matrix in 32.32 fixed point, applied to pixels' centres.
    steps: [i64; 6],
}

impl Grid {
    /// Pillow's nearest filter keeps only 16 fractional bits, which changes the pixels it picks.
    pub fn new(Matrix([a, b, c, d, e, f]): Matrix, interpolation: Interpolation) -> Self {
        let bits = if interpolation == Interpolation::Nearest { 16 } else { 32 };
        let fix =
            |value: f64| ((value * (1u64 << bits) as f64 + 0.5).floor() as i64) << (32 - bits);
        Self { steps: [a, b, c + a * 0.5 + b * 0.5, d, e, f + d * 0.5 + e * 0.5].map(fix) }
    }

    /// Column and row, in fixed point.
    #[inline(always)]
    pub fn at(&self, x: i64, y: i64) -> (i64, i64) {
        let [a, b, c, d, e, f] = self.steps;
        let along = |per_x: i64, per_y: i64, start: i64| {
            per_x.wrapping_mul(x).wrapping_add(per_y.wrapping_mul(y)).wrapping_add(start)
        };
        (along(a, b, c), along(d, e, f))
    }
}

/// A warp of an image, of whose result only a part is wanted.
pub(crate) struct Warp {
    grid: Grid,
    interpolation: Interpolation,
    fill: [u8; 3],
    image: Size,
    wanted: Rect,
    pub source: Rect,
}

impl Warp {
    pub fn new(affine: &Affine, image: Size, wanted: Rect) -> Self {
        let grid = Grid::new(affine.to_source, affine.interpolation);
        let Rect { rows, columns } = &wanted;
        let corners = [columns.start, columns.end - 1]
            .map(|x| [rows.start, rows.end - 1].map(|y| grid.at(x as i64, y as i64)));
        let span = |pick: fn(&(i64, i64)) -> i64, len: usize| -> Range<usize> {
            let places = || corners.as_flattened().iter().map(|corner| pick(corner) >> 32);
            let inside = |at: Option<i64>, more: i64| {
                (at.unwrap_or(0) + more).clamp(0, len as i64 - 1) as usize
            };
            inside(places().min(), -2)..inside(places().max(), 2) + 1
        };
        let source =
            Rect { rows: span(|at| at.1, image.height), columns: span(|at| at.0, image.width) };
        Self { grid, interpolation: affine.interpolation, fill: affine.fill, image, wanted, source }
    }

    pub fn run(&self, from: Rows<'_>, to: RowsMut<'_>) {
        if from.channels == 3 { self.run_on::<3>(from, to) } else { self.run_on::<1>(from, to) }
    }

    fn run_on<const N: usize>(&self, from: Rows<'_>, to: RowsMut<'_>) {
        let Rect { rows, columns } = &self.source;
        match self.interpolation {
            Interpolation::Nearest => self.each_pixel::<N, 1>(from, to, |x, y| {
                let values = from.sixteen(
                    (y >> 32) as usize - rows.start,
                    ((x >> 32) as usize - columns.start) * N,
                );
                [values[0], values[1], values[2], values[3]]
            }),
            Interpolation::Bicubic => self.interpolate::<N, 4>(from, to),
            _ => self.interpolate::<N, 2>(from, to),
        }
    }

    fn interpolate<const N: usize, const T: usize>(&self, from: Rows<'_>, to: RowsMut<'_>) {
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        if let Some(cpu) = super::simd::Simd::detect() {
            return vectorised(
                #[inline(always)]
                || {
                    self.each_pixel::<N, T>(
                        from,
                        to,
                        #[inline(always)]
                        |x, y| {
                            let (rows, x, y) = self.taps::<N, T>(from, x, y);
                            cpu.weigh::<N, T>(rows, x, y)
                        },
                    );
                },
            );
        }
        self.each_pixel::<N, T>(from, to, |x, y| {
            let (rows, x, y) = self.taps::<N, T>(from, x, y);
            weigh::<N, T>(rows, x, y)
        });
    }

    /// Four bytes are written for each pixel. The next one, or the row's padding, takes the rest.
    #[inline(always)]
    fn each_pixel<const N: usize, const T: usize>(
        &self,
        from: Rows<'_>,
        to: RowsMut<'_>,
        sample: impl Fn(i64, i64) -> [u8; 4],
    ) {
        let fill = [self.fill[0], self.fill[1], self.fill[2], 0];
        let (height, width) = ((self.image.height as u64) << 32, (self.image.width as u64) << 32);
        let (columns, [across, _, _, down, _, _]) = (self.wanted.columns.clone(), self.grid.steps);
        let [left, top] = [&self.source.columns, &self.source.rows]
            .map(|range| ((range.start as i64) << 32) + HALF_A_PIXEL);
        for (y, row) in self.wanted.rows.clone().zip(to.padded_rows()) {
            for first in (0..columns.len()).step_by(STRIP) {
                let (mut x, mut y) = self.grid.at((columns.start + first) as i64, y as i64);
                let (row, count) = (&mut row[first * N..], STRIP.min(columns.len() - first));
                let start = (x.wrapping_sub(left), y.wrapping_sub(top));
                if T == 2
                    && count == STRIP
                    && let Some(pixels) = strip::bilinear::<N>(from, start, (across, down))
                {
                    let row = &mut row[..STRIP * N + 4];
                    for (at, pixel) in pixels.iter().enumerate() {
                        row[at * N..][..4].copy_from_slice(&pixel.to_le_bytes());
                    }
                    continue;
                }
                for at in 0..count {
                    let pixel =
                        if (x as u64) < width && (y as u64) < height { sample(x, y) } else { fill };
                    row[at * N..][..4].copy_from_slice(&pixel);
                    (x, y) = (x.wrapping_add(across), y.wrapping_add(down));
                }
            }
        }
    }

    /// The `T` rows around a point, each from its first tap on, and the point's fractions.
    #[inline(always)]
    fn taps<const N: usize, const T: usize>(
        &self,
        from: Rows<'_>,
        x: i64,
        y: i64,
    ) -> ([[u8; 16]; T], f32, f32) {
        let (left, x) = split(x, self.source.columns.start + T / 2 - 1);
        let (top, y) = split(y, self.source.rows.start + T / 2 - 1);
        let is_inside = (left
            | top
            | (from.size.width as i64 - T as i64 - left)
            | (from.size.height as i64 - T as i64 - top))
            >= 0;
        let mut rows = [[0; 16]; T];
        for (tap, row) in rows.iter_mut().enumerate() {
            *row = match is_inside {
                true => from.sixteen(top as usize + tap, left as usize * N),
                false => at_edge::<N, T>(from, top + tap as i64, left),
            };
        }
        (rows, x, y)
    }
}

/// The pixel whose centre comes before a position, counted from `origin`, and how far before.
#[inline(always)]
fn split(position: i64, origin: usize) -> (i64, f32) {
    let at = position - HALF_A_PIXEL;
    ((at >> 32) - origin as i64, fraction(at as u32))
}

#[inline(always)]
fn fraction(fixed: u32) -> f32 {
    (fixed >> 8) as i32 as f32 / 16_777_216.0
}

/// The taps of a row from `left` on, with the image's edges repeated.
#[cold]
fn at_edge<const N: usize, const T: usize>(from: Rows<'_>, y: i64, left: i64) -> [u8; 16] {
    let row = from.row(y.clamp(0, from.size.height as i64 - 1) as usize);
    let (pixels, mut values) = (row.as_chunks::<N>().0, [0; 16]);
    for (tap, value) in values.as_chunks_mut::<N>().0[..T].iter_mut().enumerate() {
        *value = pixels[(left + tap as i64).clamp(0, pixels.len() as i64 - 1) as usize];
    }
    values
}

/// Only the first `N` of the result mean anything.
fn weigh<const N: usize, const T: usize>(rows: [[u8; 16]; T], x: f32, y: f32) -> [u8; 4] {
    let terms: &[[f32; 4]] = if T == 4 { &CUBIC } else { &LINEAR };
    let weights = |t: f32| -> [f32; T] {
        std::array::from_fn(|tap| terms.iter().fold(0.0, |sum, term| sum * t + term[tap]))
    };
    let (across, down) = (weights(x), weights(y));
    std::array::from_fn(|channel| {
        let column = |tap: usize| {
            across[tap]
                * (0..T).map(|row| down[row] * f32::from(rows[row][tap * N + channel])).sum::<f32>()
        };
        let [even, odd] = [0, 1].map(|first| (first..T).step_by(2).map(column).sum::<f32>());
        (even + odd + SLACK) as u8
    })
}

#[cfg(all(test, any(target_arch = "x86_64", target_arch = "aarch64")))]
mod tests {
    use forkless_core::Rng;

    use super::*;
    use crate::kernels::{rows::buffer_len, simd::Simd};

    #[test]
    fn a_strip_equals_its_pixels_weighed_alone() {
        let (size, mut rng, mut strips) = (Size::new(30, 40), Rng::new(0), 0);
        let data: Vec<u8> = (0..buffer_len(size, 3)).map(|_| rng.next_u64() as u8).collect();
        let from = Rows::new(&data, size, 3);
        for _ in 0..20_000 {
            let [x, y] = [0; 2].map(|_| (rng.next_u64() % (44 << 32)) as i64 - (2 << 32));
            let [across, down] = [0; 2].map(|_| rng.next_u64() as i64 >> 31);
            let Some(pixels) = strip::bilinear::<3>(from, (x, y), (across, down)) else { continue };
            for (at, pixel) in (0..).zip(pixels) {
                let (left, x) = split(x + at * across + HALF_A_PIXEL, 0);
                let (top, y) = split(y + at * down + HALF_A_PIXEL, 0);
                let rows = [top, top + 1].map(|row| at_edge::<3, 2>(from, row, left));
                assert_eq!(pixel.to_le_bytes()[..3], weigh::<3, 2>(rows, x, y)[..3]);
            }
            strips += 1;
        }
        assert!(strips > 5_000, "only {strips} were inside");
    }

    #[test]
    fn portable_weighing_equals_the_cpus_own() {
        let (Some(cpu), mut rng) = (Simd::detect(), Rng::new(0)) else { return };
        for _ in 0..100_000 {
            let rows: [[u8; 16]; 4] = [[0; 16]; 4].map(|row| row.map(|_| rng.next_u64() as u8));
            let [x, y] = [0; 2].map(|_| split(rng.next_u64() as i64 >> 8, 0).1);
            assert_eq!(cpu.weigh::<3, 4>(rows, x, y), weigh::<3, 4>(rows, x, y));
            assert_eq!(
                cpu.weigh::<1, 2>([rows[0], rows[1]], x, y),
                weigh::<1, 2>([rows[0], rows[1]], x, y)
            );
        }
    }
}
