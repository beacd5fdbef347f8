//! Draws one sample's fields as tiles for `preview`. Each is drawn over its image, so that one which
//! is out of place shows.

use std::f32::consts::TAU;

use forkless::{
    Batch, Field,
    command_api::{DrawAs, Recordset},
};

use super::sheet::{Colour, Tile};

const MOST_FRAMES: usize = 8;

/// One image, or one frame of a clip.
#[derive(Clone, Copy)]
struct Picture<'a> {
    values: &'a [f32],
    size: [usize; 2],
    black_and_white: [[f32; 2]; 3],
}

impl Picture<'_> {
    fn at(&self, x: usize, y: usize) -> Colour {
        let area = self.size[0] * self.size[1];
        let at = y * self.size[0] + x;
        [0, 1, 2].map(|channel| {
            let channel = channel % (self.values.len() / area);
            let [black, white] = self.black_and_white[channel];
            ((self.values[channel * area + at] - black) / (white - black)).clamp(0.0, 1.0)
        })
    }
}

/// The batch has one sample, of float32 pictures with their channels first.
pub fn of_sample(records: &Recordset, batch: &Batch) -> Vec<Tile> {
    let mut rest = batch.fields();
    let mut groups = Vec::new();
    for group in records.groups() {
        let count: usize = group.nesting.iter().product();
        groups.push((group.draw_as, rest.split_off(..count).expect("a batch has every group")));
    }
    let views = groups.iter().map(|(_, fields)| fields.len()).max().unwrap_or(0);
    let black_and_white = records.black_and_white();
    let mut tiles = Vec::new();
    for view in 0..views {
        let fields: Vec<_> = groups
            .iter()
            .filter_map(|&(draw_as, fields)| Some((draw_as, fields.get(view)?)))
            .collect();
        tiles.extend(of_view(&fields, black_and_white));
    }
    tiles
}

/// The pictures with their boxes and keypoints, and then a tile or two for each mask, depth and flow.
fn of_view(fields: &[(DrawAs, &Field)], black_and_white: [[f32; 2]; 3]) -> Vec<Tile> {
    let pictures = fields.iter().filter(|(draw_as, _)| matches!(draw_as, DrawAs::Picture));
    let clips: Vec<_> = pictures.map(|(_, field)| frames(field, black_and_white)).collect();
    let first = clips.iter().flatten().next();
    let second = clips.iter().flatten().nth(1);
    let mut picture_tiles: Vec<Tile> = clips.iter().flat_map(|clip| of_clip(clip)).collect();
    let mut other_tiles = Vec::new();
    for (at, &(draw_as, field)) in fields.iter().enumerate() {
        match draw_as {
            DrawAs::Boxes { to_corners } => {
                picture_tiles.iter_mut().for_each(|tile| mark_boxes(tile, field, to_corners))
            }
            DrawAs::Keypoints => {
                picture_tiles.iter_mut().for_each(|tile| mark_keypoints(tile, field))
            }
            DrawAs::Mask => other_tiles.extend(of_mask(field, first)),
            DrawAs::InstanceMasks => other_tiles.extend(of_instances(field, first)),
            DrawAs::Depth => other_tiles.extend(of_depth(field, first)),
            DrawAs::Flow { scale } => {
                let valid = match fields.get(at + 1) {
                    Some((DrawAs::Validity, valid)) => Some(valid.bytes()),
                    _ => None,
                };
                other_tiles.extend(of_flow(field, scale, valid, first.zip(second)));
            }
            DrawAs::Picture | DrawAs::Validity | DrawAs::Nothing => {}
        }
    }
    picture_tiles.into_iter().chain(other_tiles).collect()
}

/// A few frames, spread evenly from the first to the last.
fn of_clip(clip: &[Picture<'_>]) -> Vec<Tile> {
    let count = clip.len().min(MOST_FRAMES);
    let tile = |at: usize| {
        let picture = clip[at * (clip.len() - 1) / (count - 1).max(1)];
        Tile::new(picture.size, |x, y| picture.at(x, y))
    };
    (0..count).map(tile).collect()
}

/// A colour for each class, with white lines between classes.
fn of_mask(field: &Field, picture: Option<&Picture<'_>>) -> Option<Tile> {
    let &[.., height, width] = field.shape() else { return None };
    let classes = field.values::<i64>();
    let class_at = |x: usize, y: usize| classes[y.min(height - 1) * width + x.min(width - 1)];
    let step = width.max(height).div_ceil(256);
    Some(Tile::new([width, height], |x, y| {
        let class = class_at(x, y);
        if class != class_at(x + step, y) || class != class_at(x, y + step) {
            return [1.0; 3];
        }
        let colour =
            if class == 0 { [0.0; 3] } else { distinct_colour(class.rem_euclid(1 << 16) as usize) };
        over(picture, x, y, colour)
    }))
}

/// A colour for each thing. Where several overlap, the last shows.
fn of_instances(field: &Field, picture: Option<&Picture<'_>>) -> Option<Tile> {
    let [width, height] = picture?.size;
    Some(Tile::new([width, height], |x, y| {
        let mut masks = field.bytes().chunks_exact(height * width);
        let thing = masks.rposition(|mask| mask[y * width + x] != 0);
        over(picture, x, y, thing.map_or([0.0; 3], |thing| distinct_colour(thing + 1)))
    }))
}

fn of_depth(field: &Field, picture: Option<&Picture<'_>>) -> Option<Tile> {
    let &[.., height, width] = field.shape() else { return None };
    let depths = field.values::<f32>();
    let farthest = largest(depths.iter().copied());
    Some(Tile::new([width, height], |x, y| {
        let depth = depths[y * width + x];
        let colour = if depth > 0.0 { hue(0.7 * depth / farthest, 1.0) } else { [0.0; 3] };
        over(picture, x, y, colour)
    }))
}

/// Blends `colour` with a pixel of the picture, if there is a picture.
fn over(picture: Option<&Picture<'_>>, x: usize, y: usize, colour: Colour) -> Colour {
    picture.map_or(colour, |picture| blend(picture.at(x, y), colour))
}

fn frames(field: &Field, black_and_white: [[f32; 2]; 3]) -> Vec<Picture<'_>> {
    let &[.., channels, height, width] = field.shape() else { return Vec::new() };
    let picture = |values| Picture { values, size: [width, height], black_and_white };
    field.values::<f32>().chunks(channels * height * width).map(picture).collect()
}

fn mark_boxes(tile: &mut Tile, field: &Field, to_corners: fn([f64; 4]) -> [f64; 4]) {
    for (at, numbers) in field.values::<f32>().as_chunks::<4>().0.iter().enumerate() {
        let corners = to_corners(numbers.map(f64::from)).map(|corner| corner as f32);
        tile.outline(corners, 0.0, distinct_colour(at));
    }
}

/// A small square round each keypoint that is visible.
fn mark_keypoints(tile: &mut Tile, field: &Field) {
    let shape = field.sample_shapes().first().map_or(field.shape(), |shape| shape);
    let width = shape.last().copied().unwrap_or(2);
    for (at, point) in field.values::<f32>().chunks(width).enumerate() {
        if point.get(2) != Some(&0.0) {
            tile.outline([point[0], point[1], point[0], point[1]], 2.0, distinct_colour(at));
        }
    }
}

/// Steps round the colour wheel by the golden ratio, so that near numbers get colours far apart.
fn distinct_colour(number: usize) -> Colour {
    hue(number as f32 * 0.618_034, 1.0)
}

/// Its directions as colours, and the first image blended with the second as the flow pulls it back.
/// Where the flow is right, that is sharp.
fn of_flow(
    field: &Field,
    scale: f32,
    valid: Option<&[u8]>,
    pair: Option<(&Picture<'_>, &Picture<'_>)>,
) -> Vec<Tile> {
    let &[.., height, width] = field.shape() else { return Vec::new() };
    let (us, vs) = field.values::<f32>().split_at(height * width);
    let fastest = largest(us.iter().zip(vs).map(|(u, v)| u.hypot(*v)));
    let vector = |x: usize, y: usize| {
        let at = y * width + x;
        let is_valid = valid.is_none_or(|valid| valid[at] != 0);
        is_valid.then(|| [us[at], vs[at]])
    };
    let direction = |[u, v]: [f32; 2]| hue(v.atan2(u) / TAU, u.hypot(v) / fastest);
    let pulled_back = pair.map(|(first, second)| {
        Tile::new([width, height], |x, y| {
            let source = vector(x, y).map(|[u, v]| {
                [x as f32 + u / scale, y as f32 + v / scale].map(|at| at.round() as isize as usize)
            });
            let inside = source.filter(|&[x, y]| x < width && y < height);
            blend(first.at(x, y), inside.map_or([0.0; 3], |[x, y]| second.at(x, y)))
        })
    });
    [Tile::new([width, height], |x, y| vector(x, y).map_or([0.0; 3], direction))]
        .into_iter()
        .chain(pulled_back)
        .collect()
}

fn largest(values: impl Iterator<Item = f32>) -> f32 {
    values.filter(|value| value.is_finite()).fold(f32::MIN_POSITIVE, f32::max)
}

fn blend(a: Colour, b: Colour) -> Colour {
    [0, 1, 2].map(|channel| (a[channel] + b[channel]) / 2.0)
}

/// The colour that lies `turns` round the wheel from red. It fades to white as `strength` falls to 0.
fn hue(turns: f32, strength: f32) -> Colour {
    [0.0, 4.0, 2.0].map(|offset| {
        let pure = (((6.0 * turns + offset).rem_euclid(6.0) - 3.0).abs() - 1.0).clamp(0.0, 1.0);
        1.0 - strength * (1.0 - pure)
    })
}
