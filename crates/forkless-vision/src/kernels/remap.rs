//! Moves pixels without changing them: padding, flips, shifts and transposition. `execute` runs it,
//! and masks use the same maps.

use std::ops::Range;

use super::rows::{Rows, RowsMut};
use crate::{Affine, Matrix, PaddingMode, Rect, Size};

/// Where each wanted position along one axis of the output comes from.
pub(crate) struct AxisMap {
    len: usize,
    before: usize,
    mode: PaddingMode,
    flipped: bool,
    /// The point that position 0 shows, and the step to the next, if the axis is scaled.
    line: Option<[f64; 2]>,
    wanted: Range<usize>,
}

impl AxisMap {
    pub fn flip(len: usize, flipped: bool, wanted: Range<usize>) -> Self {
        Self { len, before: 0, mode: PaddingMode::Constant, flipped, line: None, wanted }
    }

    pub fn pad(len: usize, before: usize, mode: PaddingMode, wanted: Range<usize>) -> Self {
        Self { len, before, mode, flipped: false, line: None, wanted }
    }

    /// The row and column maps of a nearest warp, if it only scales and shifts. Pillow does those by
    /// adding the step again and again, and the rounding errors of that sum decide ties.
    pub fn of_warp(affine: &Affine, image: Size, wanted: &Rect) -> Option<[Self; 2]> {
        let Matrix([a, b, c, d, e, f]) = affine.to_source;
        let axis = |len, step: f64, start: f64, wanted: &Range<usize>| Self {
            line: Some([start + step * 0.5, step]),
            ..Self::flip(len, false, wanted.clone())
        };
        (b == 0.0 && d == 0.0).then(|| {
            [axis(image.height, e, f, &wanted.rows), axis(image.width, a, c, &wanted.columns)]
        })
    }

    /// The positions that are read. It is never empty, even if all that is wanted is padding.
    pub fn source(&self) -> Range<usize> {
        let widen = |(low, high): (usize, usize), at: usize| (low.min(at), high.max(at));
        let (low, high) = self.origins().flatten().fold((usize::MAX, 0), widen);
        low.min(high)..high + 1
    }

    /// As `origins`, counted from the start of `source`.
    fn offsets(&self) -> impl Iterator<Item = Option<usize>> {
        let start = self.source().start;
        self.origins().map(move |origin| origin.map(|at| at - start))
    }

    pub fn origins(&self) -> impl Iterator<Item = Option<usize>> {
        let len = self.len as isize;
        let [start, step] = self.line.unwrap_or([-(self.before as f64), 1.0]);
        let mut point = (0..self.wanted.start).fold(start, |point, _| point + step);
        self.wanted.clone().map(move |_| {
            let at = point.floor() as isize;
            point += step;
            let mirrored = |period: isize, last: isize| {
                let phase = at.rem_euclid(period.max(1));
                if phase < len { phase } else { last - phase }
            };
            let origin = match self.mode {
                _ if self.flipped => len - 1 - at,
                _ if (0..len).contains(&at) => at,
                PaddingMode::Constant => return None,
                PaddingMode::Edge => at.clamp(0, len - 1),
                PaddingMode::Reflect => mirrored(2 * len - 2, 2 * len - 2),
                PaddingMode::Symmetric => mirrored(2 * len, 2 * len - 1),
            };
            Some(origin as usize)
        })
    }
}

pub(crate) fn copy(from: Rows<'_>, to: RowsMut<'_>) {
    to.rows().enumerate().for_each(|(y, row)| row.copy_from_slice(from.row(y)));
}

pub(crate) fn gather(
    from: Rows<'_>,
    rows: &AxisMap,
    columns: &AxisMap,
    fill: [u8; 3],
    to: RowsMut<'_>,
) {
    match to.channels {
        3 => gather_pixels(from, rows, columns, fill, to),
        _ => gather_pixels(from, rows, columns, [fill[0]], to),
    }
}

fn gather_pixels<const N: usize>(
    from: Rows<'_>,
    rows: &AxisMap,
    columns: &AxisMap,
    fill: [u8; N],
    to: RowsMut<'_>,
) {
    let columns: Vec<usize> = columns.offsets().map(|x| x.unwrap_or(usize::MAX)).collect();
    let is_a_run = |a: &usize, b: &usize| *b == a.saturating_add(1);
    let runs: Vec<(usize, usize)> =
        columns.chunk_by(is_a_run).map(|run| (run[0], run.len())).collect();
    for (row, y) in to.rows().zip(rows.offsets()) {
        let source = y.map_or(&[][..], |y| from.row(y).as_chunks::<N>().0);
        let mut pixels = row.as_chunks_mut().0;
        if runs.len() > columns.len() / 8 {
            pixels
                .iter_mut()
                .zip(&columns)
                .for_each(|(pixel, &x)| *pixel = source.get(x).copied().unwrap_or(fill));
            continue;
        }
        for &(start, len) in &runs {
            let run = pixels.split_off_mut(..len).expect("the runs make a row");
            match source.get(start..start.saturating_add(len)) {
                Some(source) => run.copy_from_slice(source),
                None => run.fill(fill),
            }
        }
    }
}

pub(crate) fn transpose(from: Rows<'_>, to: RowsMut<'_>) {
    if to.channels == 3 { transpose_pixels::<3>(from, to) } else { transpose_pixels::<1>(from, to) }
}

fn transpose_pixels<const N: usize>(from: Rows<'_>, to: RowsMut<'_>) {
    /// Rows written together, so that each cache line that is read is used up.
    const BAND: usize = 16;
    let mut rows = to.rows().map(|row| row.as_chunks_mut::<N>().0);
    for left in (0..from.size.width).step_by(BAND) {
        let mut band: smallvec::SmallVec<[_; BAND]> = rows.by_ref().take(BAND).collect();
        for y in 0..from.size.height {
            for (row, pixel) in band.iter_mut().zip(&from.row(y).as_chunks::<N>().0[left..]) {
                row[y] = *pixel;
            }
        }
    }
}
