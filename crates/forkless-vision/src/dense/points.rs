//! Moves boxes and keypoints as torchvision v2 does. The `forkless` crate calls it for each record.

use super::pixel_map::{forward, with_inputs};
use crate::{Op, Size};

/// Moves a box given as left, top, right and bottom. It is clipped after every op, and is `None`
/// if it ends up less than a pixel wide or high.
pub fn move_box(corners: [f64; 4], ops: &[Op], source: Size) -> Option<[f64; 4]> {
    let clip = |[left, top, right, bottom]: [f64; 4], size: Size| {
        let [left, right] = [left, right].map(|x: f64| x.clamp(0.0, size.width as f64));
        let [top, bottom] = [top, bottom].map(|y: f64| y.clamp(0.0, size.height as f64));
        if right > left && bottom > top { Some([left, top, right, bottom]) } else { None }
    };
    let mut moved = clip(corners, source)?;
    for (op, size) in with_inputs(ops, source) {
        if matches!(op, Op::KeepBoxesIn(rect) if !rect.has_centre_of(&moved)) {
            return None;
        }
        let [left, top, right, bottom] = moved;
        let map = forward(op, size);
        let points = [[left, top], [right, top], [left, bottom], [right, bottom]]
            .map(|point| map.apply(point));
        let extreme = |axis: usize, pick: fn(f64, f64) -> f64| {
            points.iter().map(|point| point[axis]).fold(f64::NAN, pick)
        };
        let bounds = [
            extreme(0, f64::min),
            extreme(1, f64::min),
            extreme(0, f64::max),
            extreme(1, f64::max),
        ];
        moved = clip(bounds, op.output_size(size))?;
    }
    let [left, top, right, bottom] = moved;
    if right - left >= 1.0 && bottom - top >= 1.0 { Some(moved) } else { None }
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
    let is_a_reflection =
        |op: &&Op| matches!(op, Op::FlipHorizontal | Op::FlipVertical | Op::Transpose);
    ops.iter().filter(is_a_reflection).count() % 2 == 1
}
