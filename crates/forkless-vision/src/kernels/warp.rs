//! Affine warps, sampled as Pillow samples them.

use std::ops::Range;

use super::{
    rows::{Rows, RowsMut},
    simd::{floor_byte, vectorised},
};
use crate::{Affine, Interpolation, Matrix, Rect, Size};

/// Pillow truncates, and single precision can fall just short of a whole number.
const SLACK: f32 = 1.0 / 4096.0;

/// Which pixel lies under each pixel of a warp's result.
#[derive(Clone, Copy)]
pub(crate) struct Grid {
    /// The matrix in 32.32 fixed point, applied to pixels' centres.
    steps: [i64; 6],
}

impl Grid {
    /// Pillow's nearest has 16 fractional bits, and that moves pixels.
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
        vectorised(
            #[inline(always)]
            || match self.interpolation {
                Interpolation::Nearest => self.each_pixel(
                    to,
                    #[inline(always)]
                    |x, y| {
                        let row = from.row((y >> 32) as usize - self.source.rows.start);
                        row.as_chunks::<N>().0[(x >> 32) as usize - self.source.columns.start]
                    },
                ),
                Interpolation::Bicubic => self.each_pixel(
                    to,
                    #[inline(always)]
                    |x, y| self.sample::<N, 4>(from, x, y, cubic),
                ),
                _ => self.each_pixel(
                    to,
                    #[inline(always)]
                    |x, y| self.sample::<N, 2>(from, x, y, |t| [1.0 - t, t]),
                ),
            },
        );
    }

    #[inline(always)]
    fn each_pixel<const N: usize>(&self, to: RowsMut<'_>, sample: impl Fn(i64, i64) -> [u8; N]) {
        let fill = std::array::from_fn(|channel| self.fill[channel]);
        let (height, width) = ((self.image.height as u64) << 32, (self.image.width as u64) << 32);
        for (y, row) in self.wanted.rows.clone().zip(to.rows()) {
            for (x, pixel) in self.wanted.columns.clone().zip(row.as_chunks_mut().0) {
                let (x, y) = self.grid.at(x as i64, y as i64);
                *pixel =
                    if (x as u64) < width && (y as u64) < height { sample(x, y) } else { fill };
            }
        }
    }

    /// Weighs `T` by `T` pixels. Each row of them is one load, whose spare lanes are ignored.
    #[inline(always)]
    fn sample<const N: usize, const T: usize>(
        &self,
        from: Rows<'_>,
        x: i64,
        y: i64,
        weights: impl Fn(f32) -> [f32; T],
    ) -> [u8; N] {
        let split = |at: i64, origin: usize| {
            let at = at - (1 << 31);
            let fraction = (at as u32 >> 8) as i32 as f32 / 16_777_216.0;
            ((at >> 32) - (T as i64 / 2 - 1) - origin as i64, weights(fraction))
        };
        let ((left, across), (top, down)) =
            (split(x, self.source.columns.start), split(y, self.source.rows.start));
        let (last_row, last_column) = (from.size.height as i64 - 1, from.size.width as i64 - 1);
        let is_inside = left >= 0
            && top >= 0
            && left + (T as i64 - 1) <= last_column
            && top + (T as i64 - 1) <= last_row;
        let mut sums = [0.0; 16];
        for (tap, weight) in down.into_iter().enumerate() {
            let values: [u8; 16] = match is_inside {
                true => from.sixteen(top as usize + tap, left as usize * N),
                false => {
                    at_edge::<N, T>(from.row((top + tap as i64).clamp(0, last_row) as usize), left)
                }
            };
            for lane in 0..4 * T {
                sums[lane] += weight * f32::from(values[lane]);
            }
        }
        let mut pixel = [SLACK; 4];
        for (tap, weight) in across.into_iter().enumerate() {
            for lane in 0..4 {
                pixel[lane] += weight * sums[tap * N + lane];
            }
        }
        let bytes = [
            floor_byte(pixel[0]),
            floor_byte(pixel[1]),
            floor_byte(pixel[2]),
            floor_byte(pixel[3]),
        ];
        std::array::from_fn(
            #[inline(always)]
            |channel| bytes[channel],
        )
    }
}

/// The taps of a row from `left` on, with its end pixels repeated.
#[cold]
fn at_edge<const N: usize, const T: usize>(row: &[u8], left: i64) -> [u8; 16] {
    let (pixels, mut values) = (row.as_chunks::<N>().0, [0; 16]);
    for (tap, value) in values.as_chunks_mut::<N>().0[..T].iter_mut().enumerate() {
        *value = pixels[(left + tap as i64).clamp(0, pixels.len() as i64 - 1) as usize];
    }
    values
}

/// Keys's cubic with a = -1, which is not the one that Pillow resizes with.
#[inline(always)]
fn cubic(t: f32) -> [f32; 4] {
    let rest = 1.0 - t;
    [-t * rest * rest, rest * (1.0 + t * rest), t * (1.0 + t * rest), -t * t * rest]
}
