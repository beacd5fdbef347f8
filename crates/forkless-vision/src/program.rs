//! Compiles a plan into the kernels that `execute` runs.
//!
//! We go through the plan's operations from last to first, to find the pixels that each one needs.
//! So a step computes only what the next one reads.

use crate::{
    Colour, Interpolation, Op, Padding, Plan, Rect, Rescaling, Size,
    kernels::{
        filter::Filtering,
        remap::AxisMap,
        resize::{Resampling, vertical_first},
        warp::Warp,
    },
};

pub(crate) enum Kernel {
    ResizeRows(Resampling),
    ResizeColumns(Resampling),
    Remap {
        rows: AxisMap,
        columns: AxisMap,
        fill: [u8; 3],
    },
    Transpose,
    Warp(Warp),
    /// The change, and the part of its input that is wanted.
    Colour(Colour, Rect),
    Filter(Filtering),
}

pub(crate) struct Step {
    pub kernel: Kernel,
    pub output: Size,
    /// Its result is the same whether a flip comes before it or after.
    ignores_flips: bool,
}

/// The kernels that a plan needs, in order. A crop needs none, since it only narrows the window.
/// Final flips need none either, nor does a last reordering of channels that go to separate planes:
/// both are done while the result is stored.
pub(crate) struct Program {
    /// The part of the source that is needed.
    pub window: Rect,
    pub steps: Vec<Step>,
    pub flip_horizontal: bool,
    pub flip_vertical: bool,
    /// The plane that each channel goes to.
    pub planes: [usize; 3],
}

impl Program {
    pub fn compile(plan: &Plan) -> Self {
        let mut size = plan.source;
        let mut with_input = |op: &Op| {
            let output = op.output_size(size);
            std::mem::replace(&mut size, output)
        };
        let inputs: Vec<Size> = plan.ops.iter().map(&mut with_input).collect();
        let window = Rect::new(0, 0, size);
        let mut program = Self {
            window,
            steps: Vec::new(),
            flip_horizontal: false,
            flip_vertical: false,
            planes: [0, 1, 2],
        };
        let has_planes =
            plan.output_channels().count() == 3 && !plan.output.layout.is_channels_last();
        for (op, input) in plan.ops.iter().zip(inputs).rev() {
            if let Op::Colour(Colour::Permute(order)) = op
                && has_planes
                && program.steps.is_empty()
                && (0..3).all(|channel| order.contains(&channel))
            {
                let later = program.planes;
                for (&channel, plane) in order.iter().zip(later) {
                    program.planes[usize::from(channel)] = plane;
                }
            } else {
                program.prepend(op, input);
            }
        }
        program.steps.reverse();
        program
    }

    /// Puts `op` before the steps so far. `window` changes from the part of its output that is
    /// wanted to the part of its input that it reads.
    fn prepend(&mut self, op: &Op, input: Size) {
        let Rect { rows, columns } = self.window.clone();
        match op {
            Op::Crop(rect) => {
                let (top, left) =
                    (rect.rows.start + rows.start, rect.columns.start + columns.start);
                self.window = Rect::new(top, left, self.window.size());
            }
            &Op::Resize(size, filter) => {
                self.prepend_resize(&Rescaling::of_whole(input, size, filter), input)
            }
            Op::Rescale(rescaling) => self.prepend_resize(rescaling, input),
            Op::FlipHorizontal | Op::FlipVertical => {
                let horizontal = *op == Op::FlipHorizontal;
                let rows = AxisMap::flip(input.height, !horizontal, rows);
                let columns = AxisMap::flip(input.width, horizontal, columns);
                if self.steps.iter().all(|step| step.ignores_flips) {
                    self.flip_horizontal ^= horizontal;
                    self.flip_vertical ^= !horizontal;
                    self.window = Rect { rows: rows.source(), columns: columns.source() };
                } else {
                    self.push(Kernel::Remap { rows, columns, fill: [0; 3] });
                }
            }
            Op::KeepBoxesIn(_) => {}
            Op::Transpose => self.push(Kernel::Transpose),
            &Op::Pad(Padding { left, top, mode, fill, .. }) => {
                let rows = AxisMap::pad(input.height, top, mode, rows);
                let columns = AxisMap::pad(input.width, left, mode, columns);
                self.push(Kernel::Remap { rows, columns, fill });
            }
            Op::Affine(affine) => {
                if affine.interpolation == Interpolation::Nearest
                    && let Some([rows, columns]) = AxisMap::of_warp(affine, input, &self.window)
                {
                    self.push(Kernel::Remap { rows, columns, fill: affine.fill });
                } else {
                    self.push(Kernel::Warp(Warp::new(affine, input, Rect { rows, columns })));
                }
            }
            &Op::Filter(filter) => {
                self.push(Kernel::Filter(Filtering::new(filter, input, Rect { rows, columns })));
            }
            &Op::Colour(colour) => {
                let output = self.window.size();
                let whole = Rect::new(0, 0, input);
                let part = if colour.is_global() {
                    std::mem::replace(&mut self.window, whole)
                } else {
                    Rect::new(0, 0, output)
                };
                let ignores_flips = self.window.size() == output;
                self.steps.push(Step {
                    kernel: Kernel::Colour(colour, part),
                    output,
                    ignores_flips,
                });
            }
        }
    }

    fn prepend_resize(&mut self, rescaling: &Rescaling, input: Size) {
        let [rows, columns] = Resampling::both(rescaling, input, self.window.clone());
        let along_rows = columns.map(Kernel::ResizeRows);
        let along_columns = rows.map(Kernel::ResizeColumns);
        let last_first = if vertical_first(input, rescaling.size) {
            [along_rows, along_columns]
        } else {
            [along_columns, along_rows]
        };
        last_first.into_iter().flatten().for_each(|kernel| self.push(kernel));
    }

    fn push(&mut self, kernel: Kernel) {
        let output = self.window.size();
        let window = &mut self.window;
        match &kernel {
            Kernel::ResizeRows(resampling) => window.columns = resampling.source(),
            Kernel::ResizeColumns(resampling) => window.rows = resampling.source(),
            Kernel::Remap { rows, columns, .. } => {
                *window = Rect { rows: rows.source(), columns: columns.source() }
            }
            Kernel::Transpose => std::mem::swap(&mut window.rows, &mut window.columns),
            Kernel::Warp(warp) => *window = warp.source.clone(),
            Kernel::Filter(filtering) => *window = filtering.source(),
            Kernel::Colour(..) => {}
        }
        self.steps.push(Step { kernel, output, ignores_flips: false });
    }
}
