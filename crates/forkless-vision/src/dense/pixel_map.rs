//! Follows an image's operations in both directions. Masks, depth and flow go from a pixel of the
//! result back to the source pixel that it shows. Boxes and keypoints go from a point of the source
//! to where it ends up.

use serde::Deserialize;

use crate::{
    Interpolation, Matrix, Op, PaddingMode, Rect, Size,
    kernels::{remap::AxisMap, resize::Resampling, warp::Grid},
};

/// Stands for a place that is outside the image. It is beyond the end of any table.
pub(super) const OUTSIDE: usize = usize::MAX;

/// Each op with the size of its input.
pub(super) fn with_inputs(ops: &[Op], mut size: Size) -> impl Iterator<Item = (&Op, Size)> {
    ops.iter().map(move |op| {
        let output = op.output_size(size);
        (op, std::mem::replace(&mut size, output))
    })
}

const ONLY_PICTURES: &str = "a geometry is what a chain draws, before any plan is reduced";

/// Where an op takes the points of an image of `size`.
pub(super) fn forward(op: &Op, size: Size) -> Matrix {
    let (height, width) = (size.height as f64, size.width as f64);
    match op {
        Op::Crop(rect) => Matrix::shift(-(rect.columns.start as f64), -(rect.rows.start as f64)),
        Op::Resize(to, _) => {
            Matrix([to.width as f64 / width, 0.0, 0.0, 0.0, to.height as f64 / height, 0.0])
        }
        Op::FlipHorizontal => Matrix([-1.0, 0.0, width, 0.0, 1.0, 0.0]),
        Op::FlipVertical => Matrix([1.0, 0.0, 0.0, 0.0, -1.0, height]),
        Op::Transpose => Matrix([0.0, 1.0, 0.0, 1.0, 0.0, 0.0]),
        Op::Pad(padding) => Matrix::shift(padding.left as f64, padding.top as f64),
        Op::Affine(affine) => affine.to_source.inverse(),
        Op::Colour(_) | Op::Filter(_) | Op::KeepBoxesIn(_) => Matrix::IDENTITY,
        Op::Rescale(_) => unreachable!("{ONLY_PICTURES}"),
    }
}

/// Several operations that each treat rows and columns separately, combined into one table for each
/// axis. An entry is the input position that an output position shows.
struct AxisTables {
    rows: Vec<usize>,
    columns: Vec<usize>,
    /// What `rows` holds are columns of the input.
    is_transposed: bool,
}

impl AxisTables {
    fn new(size: Size) -> Self {
        Self {
            rows: (0..size.height).collect(),
            columns: (0..size.width).collect(),
            is_transposed: false,
        }
    }

    /// Adds an earlier operation, given as a table for each axis.
    fn prepend(&mut self, [mut down, mut across]: [Vec<usize>; 2]) {
        if self.is_transposed {
            std::mem::swap(&mut down, &mut across);
        }
        for (places, table) in [(&mut self.rows, down), (&mut self.columns, across)] {
            places
                .iter_mut()
                .for_each(|place| *place = table.get(*place).copied().unwrap_or(OUTSIDE));
        }
    }

    #[inline(always)]
    fn at(&self, y: usize, x: usize) -> (usize, usize) {
        let [y, x] =
            [self.rows.get(y), self.columns.get(x)].map(|place| place.copied().unwrap_or(OUTSIDE));
        if self.is_transposed { (x, y) } else { (y, x) }
    }
}

/// Which source pixel a resize takes for a pixel of a mask.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Nearest {
    /// The one under its centre.
    #[default]
    Pillow,
    /// The one under its top left corner, as torchvision v2 does.
    Torch,
    /// Its `nearest-exact`, which differs from Pillow's where a centre lies on an edge.
    TorchExact,
}

impl Nearest {
    fn table(self, from: usize, to: usize) -> Vec<usize> {
        match self {
            Self::Pillow => {
                Resampling::new(from, to, Interpolation::Nearest, 0..to).nearest().collect()
            }
            Self::Torch | Self::TorchExact => {
                let offset = if self == Self::Torch { 0.0 } else { 0.5 };
                let scale = from as f32 / to as f32;
                (0..to).map(|at| (((at as f32 + offset) * scale) as usize).min(from - 1)).collect()
            }
        }
    }
}

/// Which source pixel each pixel of a result shows. It is the one that the nearest filter
/// would pick, if it ran each operation in turn.
pub(super) struct PixelMap {
    last: AxisTables,
    /// Each warp from the last to the first, and what comes before it.
    warps: Vec<(Grid, AxisTables)>,
    source: Size,
}

impl PixelMap {
    /// Without `mirrors_padding`, all padding counts as outside the image, whatever its mode.
    pub fn new(ops: &[Op], source: Size, mirrors_padding: bool, nearest: Nearest) -> Self {
        let steps: Vec<_> = with_inputs(ops, source).collect();
        let result = steps.last().map_or(source, |(op, size)| op.output_size(*size));
        let mut pixel_map = Self { last: AxisTables::new(result), warps: Vec::new(), source };
        for (op, input) in steps.into_iter().rev() {
            let tables = pixel_map.warps.last_mut().map_or(&mut pixel_map.last, |warp| &mut warp.1);
            let output = op.output_size(input);
            let sides = [(input.height, output.height), (input.width, output.width)];
            let origins = |map: AxisMap| map.origins().map(|at| at.unwrap_or(OUTSIDE)).collect();
            match op {
                Op::Crop(rect) => {
                    tables.prepend([rect.rows.clone().collect(), rect.columns.clone().collect()])
                }
                Op::Resize(..) => tables.prepend(sides.map(|(from, to)| nearest.table(from, to))),
                Op::FlipHorizontal | Op::FlipVertical => tables.prepend([0, 1].map(|axis| {
                    let len = sides[axis].0;
                    origins(AxisMap::flip(len, (axis == 1) == (*op == Op::FlipHorizontal), 0..len))
                })),
                Op::Pad(padding) => tables.prepend([0, 1].map(|axis| {
                    let mode = if mirrors_padding { padding.mode } else { PaddingMode::Constant };
                    origins(AxisMap::pad(
                        sides[axis].0,
                        [padding.top, padding.left][axis],
                        mode,
                        0..sides[axis].1,
                    ))
                })),
                Op::Transpose => tables.is_transposed ^= true,
                Op::Affine(affine) => {
                    match AxisMap::of_warp(affine, input, &Rect::new(0, 0, output)) {
                        Some(maps) => tables.prepend(maps.map(origins)),
                        None => pixel_map.warps.push((
                            Grid::new(affine.to_source, Interpolation::Nearest),
                            AxisTables::new(input),
                        )),
                    }
                }
                Op::Colour(_) | Op::Filter(_) | Op::KeepBoxesIn(_) => {}
                Op::Rescale(_) => unreachable!("{ONLY_PICTURES}"),
            }
        }
        pixel_map
    }

    /// The most that `new` and one row take.
    pub fn heap_bytes(ops: &[Op], source: Size) -> u64 {
        let sides = |size: Size| 24 * (size.height + size.width) as u64;
        sides(source)
            + with_inputs(ops, source).map(|(op, size)| sides(op.output_size(size))).sum::<u64>()
    }

    /// The source's row for each of the result's, and likewise the columns, if that is all it does.
    pub fn rows_and_columns(&self) -> Option<[&[usize]; 2]> {
        let AxisTables { rows, columns, is_transposed } = &self.last;
        (self.warps.is_empty() && !is_transposed).then_some([rows, columns])
    }

    /// Gives each pixel of a row of the result its place in a plane of the source, or [`OUTSIDE`].
    pub fn row(&self, y: usize, places: &mut [usize]) {
        if let [(grid, tables)] = self.warps.as_slice()
            && !(self.last.is_transposed || tables.is_transposed)
        {
            return self.row_of_one_warp(*grid, tables, y, places);
        }
        self.any_row(y, places);
    }

    /// The usual case, with what all of a row shares taken out of the loop.
    fn row_of_one_warp(&self, grid: Grid, tables: &AxisTables, y: usize, places: &mut [usize]) {
        let y = self.last.rows[y];
        let rows = &tables.rows[..];
        let columns = &tables.columns[..];
        for (place, &x) in places.iter_mut().zip(&self.last.columns) {
            let (column, row) = grid.at(x as i64, y as i64);
            *place = match (rows.get((row >> 32) as usize), columns.get((column >> 32) as usize)) {
                (Some(&row), Some(&column)) if x | y | row | column != OUTSIDE => {
                    row * self.source.width + column
                }
                _ => OUTSIDE,
            };
        }
    }

    fn any_row(&self, y: usize, places: &mut [usize]) {
        for (x, place) in places.iter_mut().enumerate() {
            let mut at = self.last.at(y, x);
            for (grid, tables) in &self.warps {
                if at.0 != OUTSIDE && at.1 != OUTSIDE {
                    let (x, y) = grid.at(at.1 as i64, at.0 as i64);
                    at = tables.at((y >> 32) as usize, (x >> 32) as usize);
                }
            }
            *place = if at.0 == OUTSIDE || at.1 == OUTSIDE {
                OUTSIDE
            } else {
                at.0 * self.source.width + at.1
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Affine, Padding};

    #[test]
    fn one_warp_takes_a_shortcut_to_the_same_places() {
        let source = Size::new(20, 30);
        let size = Size::new(24, 34);
        let pad = Op::Pad(Padding {
            left: 2,
            top: 2,
            right: 2,
            bottom: 2,
            mode: PaddingMode::Constant,
            fill: [0; 3],
        });
        let to_source = Matrix([0.9, 0.4, -5.0, -0.4, 0.9, 6.0]);
        let warp = Affine { to_source, size, interpolation: Interpolation::Bilinear, fill: [0; 3] };
        let ops = [pad.clone(), Op::Affine(warp), Op::FlipHorizontal, pad];
        let pixel_map = PixelMap::new(&ops, source, false, Nearest::Pillow);
        let mut inside = 0;
        for y in 0..28 {
            let mut short = [0; 38];
            let mut long = [0; 38];
            pixel_map.row_of_one_warp(pixel_map.warps[0].0, &pixel_map.warps[0].1, y, &mut short);
            pixel_map.any_row(y, &mut long);
            assert_eq!(short, long);
            inside += long.iter().filter(|&&place| place != OUTSIDE).count();
        }
        assert!((400..700).contains(&inside), "{inside}");
    }
}
