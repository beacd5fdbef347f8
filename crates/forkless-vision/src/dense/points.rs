//! Boxes and keypoints, moved as torchvision v2 moves them.

use super::trace::{forward, with_inputs};
use crate::{Op, Size};

/// Moves a box given as left, top, right and bottom. It is clipped after every op, and is `None`
/// if it ends up less than a pixel wide or high.
pub fn move_box(corners: [f64; 4], ops: &[Op], source: Size) -> Option<[f64; 4]> {
    let clip = |[left, top, right, bottom]: [f64; 4], size: Size| {
        let ([x, y], [far_x, far_y]) = ([left, top], [right, bottom]);
        let (width, height) = (size.width as f64, size.height as f64);
        let clipped = [
            x.clamp(0.0, width),
            y.clamp(0.0, height),
            far_x.clamp(0.0, width),
            far_y.clamp(0.0, height),
        ];
        (clipped[2] > clipped[0] && clipped[3] > clipped[1]).then_some(clipped)
    };
    let moved = with_inputs(ops, source).try_fold(
        clip(corners, source)?,
        |[left, top, right, bottom], (op, size)| {
            let map = forward(op, size);
            let points = [[left, top], [right, top], [left, bottom], [right, bottom]]
                .map(|point| map.apply(point));
            let end = |axis: usize, pick: fn(f64, f64) -> f64| {
                points.iter().map(|point| point[axis]).fold(f64::NAN, pick)
            };
            clip(
                [end(0, f64::min), end(1, f64::min), end(0, f64::max), end(1, f64::max)],
                op.output_size(size),
            )
        },
    )?;
    (moved[2] - moved[0] >= 1.0 && moved[3] - moved[1] >= 1.0).then_some(moved)
}

/// Moves a point, and says whether it stayed inside the image all the way.
pub fn move_point(point: [f64; 2], ops: &[Op], source: Size) -> ([f64; 2], bool) {
    with_inputs(ops, source).fold((point, true), |(point, was_inside), (op, size)| {
        let [mut x, mut y] = forward(op, size).apply(point);
        // A point is a pixel's number, so a flip takes the first to the last.
        x -= f64::from(*op == Op::FlipHorizontal);
        y -= f64::from(*op == Op::FlipVertical);
        let Size { height, width } = op.output_size(size);
        let may_cut = matches!(op, Op::Crop(_) | Op::Affine(_));
        let is_inside = (0.0..width as f64).contains(&x) && (0.0..height as f64).contains(&y);
        ([x, y], was_inside && (is_inside || !may_cut))
    })
}

/// Whether the ops leave a mirror image, in which left and right hands have changed places.
pub fn mirrors(ops: &[Op]) -> bool {
    ops.iter()
        .filter(|op| matches!(op, Op::FlipHorizontal | Op::FlipVertical | Op::Transpose))
        .count()
        % 2
        == 1
}
