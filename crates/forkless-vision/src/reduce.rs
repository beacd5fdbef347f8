//! Lets a JPEG be decoded at a half, a quarter or an eighth of its size, where a resize follows.
//! The `forkless` crate calls it when `reduced_decode` is set.

use crate::{Header, Interpolation, Op, Plan, Rect, Size, op::Rescaling};

/// Changes the header and the plans that are to be run on its file, so that it is decoded at the
/// smallest size from which none of them has to enlarge it. That changes the pixels a little.
pub fn reduce(header: &mut Header, plans: &mut [&mut Plan]) {
    let resizes: Option<Vec<_>> = plans.iter().map(|plan| FirstResize::of(plan)).collect();
    let Some(resizes) = resizes else { return };
    let suits = |divisor: &usize| resizes.iter().all(|resize| resize.shrinks_by(*divisor));
    let Some(divisor) = [8, 4, 2].into_iter().find(suits) else { return };
    if header.reduce(divisor) {
        plans.iter_mut().zip(resizes).for_each(|(plan, resize)| resize.rewrite(plan, divisor));
    }
}

/// A plan's first resize, if only crops, flips and turns come before it. Its rectangle and size are
/// in the orientation of the stored image.
struct FirstResize {
    at: usize,
    from: Rect,
    to: Size,
    filter: Interpolation,
}

impl FirstResize {
    fn of(plan: &Plan) -> Option<Self> {
        let only_moves = |op: &Op| {
            matches!(op, Op::Crop(_) | Op::FlipHorizontal | Op::FlipVertical | Op::Transpose)
        };
        let at = plan.ops.iter().position(|op| !only_moves(op))?;
        let Op::Resize(to, filter) = plan.ops[at] else { return None };
        // These filters are chosen because they do not antialias, and a reduced decode would.
        if matches!(filter, Interpolation::Nearest | Interpolation::OpencvLinear) {
            return None;
        }
        let before = Plan { ops: plan.ops[..at].to_vec(), ..Plan::new(plan.source, plan.channels) };
        let turns = before.ops.iter().filter(|op| **op == Op::Transpose).count();
        let to = if turns % 2 == 1 { to.transposed() } else { to };
        Some(Self { at, from: before.window(), to, filter })
    }

    fn shrinks_by(&self, divisor: usize) -> bool {
        let Size { height, width } = self.from.size();
        height / divisor >= self.to.height && width / divisor >= self.to.width
    }

    fn rewrite(self, plan: &mut Plan, divisor: usize) {
        let [rows, columns] = [self.from.rows, self.from.columns]
            .map(|range| [range.start, range.end].map(|edge| edge as f64 / divisor as f64));
        let rescale = Op::Rescale(Rescaling { rows, columns, size: self.to, filter: self.filter });
        let turns = plan.ops[..self.at].iter().filter(|op| !matches!(op, Op::Crop(_))).cloned();
        let ops: Vec<Op> = [rescale].into_iter().chain(turns).collect();
        plan.ops.splice(..=self.at, ops);
        plan.source = plan.source.divided_by(divisor);
    }
}
