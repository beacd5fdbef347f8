//! Draws one sample's fields, each over its image, so that any that is out of place shows.

use std::f32::consts::TAU;

use forkless::{
    Batch, Field,
    command_api::{Look, Recordset},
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
        let (area, at) = (self.size[0] * self.size[1], y * self.size[0] + x);
        [0, 1, 2].map(|channel| {
            let channel = channel % (self.values.len() / area);
            let [black, white] = self.black_and_white[channel];
            ((self.values[channel * area + at] - black) / (white - black)).clamp(0.0, 1.0)
        })
    }
}

/// The batch has one sample, of float32 pictures with their channels first.
pub fn of_sample(records: &Recordset, batch: &Batch) -> Vec<Tile> {
    let (mut rest, mut groups) = (batch.fields(), Vec::new());
    for (group, look) in records.groups().iter().zip(records.looks()) {
        let own = rest
            .split_off(..group.nesting.iter().product::<usize>())
            .expect("a batch has every group");
        groups.push((look, own, records.scale_of(&group.name)));
    }
    let (views, black_and_white) =
        (groups.iter().map(|group| group.1.len()).max().unwrap_or(0), records.black_and_white());
    let of_view = |view: usize| {
        let fields: Vec<_> = groups
            .iter()
            .filter_map(|&(look, own, scale)| Some((look, own.get(view)?, scale)))
            .collect();
        of_view(&fields, black_and_white)
    };
    (0..views).flat_map(of_view).collect()
}

fn of_view(fields: &[(Look, &Field, f32)], black_and_white: [[f32; 2]; 3]) -> Vec<Tile> {
    let clips = fields
        .iter()
        .filter(|field| field.0 == Look::Picture)
        .map(|field| frames(field.1, black_and_white));
    let clips: Vec<Vec<Picture<'_>>> = clips.collect();
    let (first, second) = (clips.iter().flatten().next(), clips.iter().flatten().nth(1));
    let under =
        |x, y, colour: Colour| first.map_or(colour, |picture| blend(picture.at(x, y), colour));
    let spread = |clip: &Vec<Picture<'_>>| {
        let count = clip.len().min(MOST_FRAMES);
        let picture = |at: usize| clip[at * (clip.len() - 1) / (count - 1).max(1)];
        (0..count)
            .map(picture)
            .map(|picture| Tile::new(picture.size, |x, y| picture.at(x, y)))
            .collect::<Vec<_>>()
    };
    let mut tiles: Vec<Tile> = clips.iter().flat_map(spread).collect();
    for &(look, field, _) in fields {
        tiles.iter_mut().for_each(|tile| mark(tile, look, field));
    }
    for (at, &(look, field, scale)) in fields.iter().enumerate() {
        let &[.., height, width] = field.shape() else { continue };
        match look {
            Look::Mask => {
                let classes = field.values::<i64>();
                let class_at =
                    |x: usize, y: usize| classes[y.min(height - 1) * width + x.min(width - 1)];
                let step = width.max(height).div_ceil(256);
                tiles.push(Tile::new([width, height], |x, y| match class_at(x, y) {
                    class if class != class_at(x + step, y) || class != class_at(x, y + step) => {
                        [1.0; 3]
                    }
                    0 => under(x, y, [0.0; 3]),
                    class => under(x, y, hue(class.rem_euclid(1 << 16) as f32 * 0.618_034, 1.0)),
                }));
            }
            Look::Depth => {
                let (depths, farthest) =
                    (field.values::<f32>(), largest(field.values::<f32>().iter().copied()));
                tiles.push(Tile::new([width, height], |x, y| match depths[y * width + x] {
                    depth if depth > 0.0 => under(x, y, hue(0.7 * depth / farthest, 1.0)),
                    _ => under(x, y, [0.0; 3]),
                }));
            }
            Look::Flow => {
                let valid = fields
                    .get(at + 1)
                    .filter(|next| next.0 == Look::Validity)
                    .map(|next| next.1.bytes());
                tiles.extend(of_flow(field, scale, valid, first.zip(second)));
            }
            _ => {}
        }
    }
    tiles
}

fn frames(field: &Field, black_and_white: [[f32; 2]; 3]) -> Vec<Picture<'_>> {
    let &[.., channels, height, width] = field.shape() else { return Vec::new() };
    let picture = |values| Picture { values, size: [width, height], black_and_white };
    field.values::<f32>().chunks(channels * height * width).map(picture).collect()
}

/// Boxes, and a small one round each keypoint that is visible.
fn mark(tile: &mut Tile, look: Look, field: &Field) {
    let colours = (0..).map(|at| hue(at as f32 * 0.618_034, 1.0));
    if let Look::Boxes(format) = look {
        for (numbers, colour) in field.values::<f32>().as_chunks::<4>().0.iter().zip(colours) {
            tile.outline(
                format.to_corners(numbers.map(f64::from)).map(|at| at as f32),
                0.0,
                colour,
            );
        }
    } else if look == Look::Keypoints {
        let width = field
            .sample_shapes()
            .first()
            .map_or(field.shape(), |shape| shape)
            .last()
            .map_or(2, |&width| width);
        for (point, colour) in field
            .values::<f32>()
            .chunks(width)
            .zip(colours)
            .filter(|(point, _)| point.get(2) != Some(&0.0))
        {
            tile.outline([point[0], point[1], point[0], point[1]], 2.0, colour);
        }
    }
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
        Some(y * width + x)
            .filter(|&at| valid.is_none_or(|valid| valid[at] != 0))
            .map(|at| [us[at], vs[at]])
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

/// The colour so many turns round the wheel from red, from white at a `strength` of 0.
fn hue(turns: f32, strength: f32) -> Colour {
    [0.0, 4.0, 2.0].map(|offset| {
        let pure = (((6.0 * turns + offset).rem_euclid(6.0) - 3.0).abs() - 1.0).clamp(0.0, 1.0);
        1.0 - strength * (1.0 - pure)
    })
}
