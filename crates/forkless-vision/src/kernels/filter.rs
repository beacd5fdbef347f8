//! Sharpness and blur, which read each pixel's neighbours. `execute` runs them for `Op::Filter`.

use std::ops::Range;

use super::{
    colour::blend,
    rows::{Rows, RowsMut},
    simd::{nearest_byte, vectorised},
};
use crate::{Filter, Rect, Size};

/// A filter on an image, of whose result only a part is wanted.
pub(crate) struct Filtering {
    filter: Filter,
    image: Size,
    wanted: Rect,
}

impl Filtering {
    pub fn new(filter: Filter, image: Size, wanted: Rect) -> Self {
        Self { filter, image, wanted }
    }

    /// The part of the image that is read.
    pub fn source(&self) -> Rect {
        let reach = match self.filter {
            Filter::Sharpness(_) => Size::new(1, 1),
            Filter::Blur { reach, .. } => reach,
        };
        let widen = |range: &Range<usize>, by: usize, len: usize| {
            range.start.saturating_sub(by)..(range.end + by).min(len)
        };
        Rect {
            rows: widen(&self.wanted.rows, reach.height, self.image.height),
            columns: widen(&self.wanted.columns, reach.width, self.image.width),
        }
    }

    pub fn heap_bytes(&self) -> u64 {
        48 * self.source().columns.len() as u64
    }

    pub fn run(&self, from: Rows<'_>, to: RowsMut<'_>) {
        vectorised(
            #[inline(always)]
            || match self.filter {
                Filter::Sharpness(factor) => self.sharpen(factor, from, to),
                Filter::Blur { reach, sigma } => self.blur(reach, sigma, from, to),
            },
        );
    }

    /// Pillow's: away from a 3 by 3 mean in which the centre counts five times. The rim stays.
    #[inline(always)]
    fn sharpen(&self, factor: f32, from: Rows<'_>, to: RowsMut<'_>) {
        let (source, channels, Rect { rows, columns }) =
            (self.source(), from.channels, &self.wanted);
        let inner = columns.start.max(1)..columns.end.min(self.image.width - 1);
        for (y, row) in rows.clone().zip(to.rows()) {
            let line = |y: usize, x: usize| {
                &from.row(y - source.rows.start)[(x - source.columns.start) * channels..]
            };
            row.copy_from_slice(&line(y, columns.start)[..row.len()]);
            if y == 0 || y + 1 == self.image.height || inner.is_empty() {
                continue;
            }
            let row =
                &mut row[(inner.start - columns.start) * channels..][..inner.len() * channels];
            let len = row.len();
            let around: [&[u8]; 9] =
                std::array::from_fn(|at| &line(y + at / 3 - 1, inner.start + at % 3 - 1)[..len]);
            let [a, b, c, d, e, f, g, h, i] = around.map(|line| &line[..len]);
            let (a, b, c, d, e) = (&a[..len], &b[..len], &c[..len], &d[..len], &e[..len]);
            let (f, g, h, i) = (&f[..len], &g[..len], &h[..len], &i[..len]);
            for at in 0..len {
                let wide = u16::from;
                let sum = wide(a[at])
                    + wide(b[at])
                    + wide(c[at])
                    + wide(d[at])
                    + 5 * wide(e[at])
                    + wide(f[at])
                    + wide(g[at])
                    + wide(h[at])
                    + wide(i[at]);
                row[at] = blend(((sum + 6) / 13) as u8, e[at], factor);
            }
        }
    }

    /// torchvision's: the image is mirrored at its edges, and rounded once.
    #[inline(always)]
    fn blur(&self, reach: Size, sigma: f32, from: Rows<'_>, to: RowsMut<'_>) {
        let (source, channels, Rect { rows, columns }) =
            (self.source(), from.channels, &self.wanted);
        let (down, across) = (gaussian(reach.height, sigma), gaussian(reach.width, sigma));
        let mut line = vec![0.0; (columns.len() + 2 * reach.width) * channels];
        let mut sums = vec![0.0; columns.len() * channels];
        // Column x of the image is at x + reach - columns.start in the line.
        let place = |x: usize| (x + reach.width - columns.start) * channels;
        let known = place(source.columns.start)..place(source.columns.end);
        for (y, row) in rows.clone().zip(to.rows()) {
            line[known.clone()].fill(0.0);
            for &(tap, weight) in &down {
                let values = from
                    .row(mirrored(y + tap, reach.height, self.image.height) - source.rows.start);
                for (sum, &value) in line[known.clone()].iter_mut().zip(values) {
                    *sum += weight * f32::from(value);
                }
            }
            for at in (0..known.start).chain(known.end..line.len()).step_by(channels) {
                let origin =
                    place(mirrored(columns.start + at / channels, reach.width, self.image.width));
                line.copy_within(origin..origin + channels, at);
            }
            sums.fill(0.0);
            for &(tap, weight) in &across {
                for (sum, &value) in sums.iter_mut().zip(&line[tap * channels..]) {
                    *sum += weight * value;
                }
            }
            for (byte, &sum) in row.iter_mut().zip(&sums) {
                *byte = nearest_byte(sum);
            }
        }
    }
}

/// The position that `padded` stands for, on an axis of `len` with `reach` more at each end.
fn mirrored(padded: usize, reach: usize, len: usize) -> usize {
    let at = padded.abs_diff(reach);
    at.min(2 * (len - 1) - at)
}

/// The taps that matter, and their weights.
fn gaussian(reach: usize, sigma: f32) -> Vec<(usize, f32)> {
    let weight =
        |tap: usize| (-0.5 * (tap.abs_diff(reach) as f64 / f64::from(sigma)).powi(2)).exp();
    let total: f64 = (0..=2 * reach).map(weight).sum();
    (0..=2 * reach)
        .map(|tap| (tap, (weight(tap) / total) as f32))
        .filter(|tap| tap.1 > 1e-6)
        .collect()
}
