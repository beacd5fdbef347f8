//! Changes each pixel's colour, with Pillow's arithmetic or with that of torchvision's tensors. `execute` runs it for `Op::Colour`.

use super::{
    rows::{Rows, RowsMut},
    simd::{floor_byte, nearest_byte, vectorised},
};
use crate::{Colour, Rect};

type Tables = [[u8; 256]; 3];

/// Writes the changed `part` of `from`. Statistics are taken over all of `from`.
pub(crate) fn change(colour: Colour, from: Rows<'_>, part: &Rect, to: RowsMut<'_>) {
    let wanted = from.part(part);
    let same_table =
        |change: &dyn Fn(u8) -> u8| [std::array::from_fn(|value| change(value as u8)); 3];
    let tables = match colour {
        Colour::Invert => same_table(&|value| !value),
        Colour::Posterize(bits) => same_table(&|value| value & (0xff00_u16 >> bits) as u8),
        Colour::Solarize(limit) => {
            same_table(&|value| if u16::from(value) < limit { value } else { !value })
        }
        Colour::SolarizeAdd(more) => {
            same_table(&|value| if value < 128 { value + more } else { value })
        }
        Colour::Brightness(factor) => same_table(&|value| blend(0, value, factor)),
        Colour::Contrast(factor) => {
            let mean = (mean_of(from, luma) + 0.5) as u8;
            same_table(&|value| blend(mean, value, factor))
        }
        Colour::TensorContrast(factor) => {
            let mean = mean_of(from, tensor_luma) as f32;
            same_table(&|value| tensor_blend(mean, value, factor))
        }
        Colour::AutoContrast => histograms(from).map(|counts| stretched(&counts)),
        Colour::Equalize => histograms(from).map(|counts| equalized(&counts)),
        _ if from.channels == 1 => return super::remap::copy(wanted, to),
        Colour::Saturation(factor) => {
            return map_pixels(
                wanted,
                to,
                #[inline(always)]
                |[r, g, b]| {
                    let gray = luma([r, g, b]);
                    [blend(gray, r, factor), blend(gray, g, factor), blend(gray, b, factor)]
                },
            );
        }
        Colour::Hue(shift) => {
            return map_pixels(
                wanted,
                to,
                #[inline(always)]
                |pixel| turn_hue(pixel, shift),
            );
        }
        Colour::TensorSaturation(factor) => {
            return map_pixels(
                wanted,
                to,
                #[inline(always)]
                |[r, g, b]| {
                    let gray = tensor_luma([r, g, b]).into();
                    [
                        tensor_blend(gray, r, factor),
                        tensor_blend(gray, g, factor),
                        tensor_blend(gray, b, factor),
                    ]
                },
            );
        }
        Colour::TensorHue(turns) => {
            return map_pixels(
                wanted,
                to,
                #[inline(always)]
                |pixel| turn_tensor_hue(pixel, turns),
            );
        }
        Colour::Permute(order) => {
            let [first, second, third] = order.map(|channel| usize::from(channel) % 3);
            return map_pixels(
                wanted,
                to,
                #[inline(always)]
                |pixel| {
                    let pick = |channel| {
                        if channel == 0 {
                            pixel[0]
                        } else if channel == 1 {
                            pixel[1]
                        } else {
                            pixel[2]
                        }
                    };
                    [pick(first), pick(second), pick(third)]
                },
            );
        }
    };
    look_up(&tables, wanted, to);
}

#[inline(always)]
pub(crate) fn luma([r, g, b]: [u8; 3]) -> u8 {
    ((19_595 * u32::from(r) + 38_470 * u32::from(g) + 7_471 * u32::from(b) + 0x8000) >> 16) as u8
}

#[inline(always)]
fn tensor_luma([r, g, b]: [u8; 3]) -> u8 {
    floor_byte(0.2989 * f32::from(r) + 0.587 * f32::from(g) + 0.114 * f32::from(b))
}

#[inline(always)]
fn tensor_blend(base: f32, value: u8, factor: f32) -> u8 {
    floor_byte(f32::from(value) * factor + base * (1.0 - factor))
}

/// `base` at a factor of 0, `value` at 1, and beyond it above that.
#[inline(always)]
pub(super) fn blend(base: u8, value: u8, factor: f32) -> u8 {
    floor_byte(f32::from(base) + factor * (f32::from(value) - f32::from(base)))
}

#[inline(always)]
fn map_pixels(from: Rows<'_>, to: RowsMut<'_>, change: impl Fn([u8; 3]) -> [u8; 3]) {
    // The compiler vectorises these three loops, but not one that does it all.
    vectorised(
        #[inline(always)]
        || {
            let mut planes = [[0; 256]; 3];
            for (y, row) in to.rows().enumerate() {
                for (to, from) in row.chunks_mut(3 * 256).zip(from.row(y).chunks(3 * 256)) {
                    let [reds, greens, blues] = &mut planes;
                    let (to, from) = (to.as_chunks_mut::<3>().0, from.as_chunks::<3>().0);
                    for at in 0..from.len().min(256) {
                        (reds[at], greens[at], blues[at]) = (from[at][0], from[at][1], from[at][2]);
                    }
                    for at in 0..from.len().next_multiple_of(32).min(256) {
                        [reds[at], greens[at], blues[at]] =
                            change([reds[at], greens[at], blues[at]]);
                    }
                    for at in 0..to.len().min(256) {
                        (to[at][0], to[at][1], to[at][2]) = (reds[at], greens[at], blues[at]);
                    }
                }
            }
        },
    );
}

fn look_up(tables: &Tables, from: Rows<'_>, to: RowsMut<'_>) {
    for (y, row) in to.rows().enumerate() {
        if from.channels == 1 {
            row.iter_mut()
                .zip(from.row(y))
                .for_each(|(to, &value)| *to = tables[0][usize::from(value)]);
            continue;
        }
        for (to, from) in row.as_chunks_mut::<3>().0.iter_mut().zip(from.row(y).as_chunks::<3>().0)
        {
            (0..3).for_each(|channel| to[channel] = tables[channel][usize::from(from[channel])]);
        }
    }
}

#[inline(always)]
fn mean_of(image: Rows<'_>, luma: impl Fn([u8; 3]) -> u8) -> f64 {
    let mut total = 0;
    vectorised(
        #[inline(always)]
        || {
            for y in 0..image.size.height {
                // A block's sum fits the narrow lanes.
                for block in image.row(y).chunks(3 << 16) {
                    let mut sum = 0u32;
                    if image.channels == 1 {
                        for &value in block {
                            sum += u32::from(value);
                        }
                    } else {
                        for pixel in block.as_chunks::<3>().0 {
                            sum += u32::from(luma([pixel[0], pixel[1], pixel[2]]));
                        }
                    }
                    total += u64::from(sum);
                }
            }
        },
    );
    total as f64 / image.size.area() as f64
}

fn histograms(image: Rows<'_>) -> [[u64; 256]; 3] {
    let mut counts = [[0; 256]; 3];
    for y in 0..image.size.height {
        if image.channels == 1 {
            image.row(y).iter().for_each(|&value| counts[0][usize::from(value)] += 1);
            continue;
        }
        for pixel in image.row(y).as_chunks::<3>().0 {
            (0..3).for_each(|channel| counts[channel][usize::from(pixel[channel])] += 1);
        }
    }
    counts
}

fn unchanged() -> [u8; 256] {
    std::array::from_fn(|value| value as u8)
}

/// The darkest value becomes 0, and the lightest 255.
fn stretched(counts: &[u64; 256]) -> [u8; 256] {
    let occurs = |count: &u64| *count > 0;
    match (counts.iter().position(occurs), counts.iter().rposition(occurs)) {
        (Some(darkest), Some(lightest)) if darkest < lightest => {
            let scale = 255.0 / (lightest - darkest) as f64;
            std::array::from_fn(|value| (value as f64 * scale - darkest as f64 * scale) as u8)
        }
        _ => unchanged(),
    }
}

/// Each value becomes its rank.
fn equalized(counts: &[u64; 256]) -> [u8; 256] {
    let lightest = counts.iter().rfind(|&&count| count > 0).unwrap_or(&0);
    let per_level = (counts.iter().sum::<u64>() - lightest) / 255;
    if per_level == 0 {
        return unchanged();
    }
    let mut darker = per_level / 2;
    counts.map(|count| {
        darker += count;
        ((darker - count) / per_level).min(255) as u8
    })
}

/// Through 8-bit HSV and back. Pillow's mixture of precisions decides where hue steps, so it is kept.
#[inline(always)]
fn turn_hue([r, g, b]: [u8; 3], shift: u8) -> [u8; 3] {
    let (high, low) = (f32::from(r.max(g).max(b)), f32::from(r.min(g).min(b)));
    let (r, g, b) = (f32::from(r), f32::from(g), f32::from(b));
    let range = if high > low { high - low } else { 1.0 };
    let (sector, behind, ahead) = if r == high {
        (0.0, b, g)
    } else if g == high {
        (2.0, r, b)
    } else {
        (4.0, g, r)
    };
    let sixths =
        (sector + f64::from((high - behind) / range) - f64::from((high - ahead) / range)) as f32;
    let turns = f64::from(sixths) / 6.0 + 1.0;
    let hue = (f64::from((turns - turns.floor()) as f32) * 255.0).floor() as f32;
    let saturation = (f64::from((high - low) / if high > 0.0 { high } else { 1.0 }) * 255.0).floor()
        as f32
        / 255.0;

    let hue = hue + f32::from(shift);
    let position = 6.0 * if hue >= 256.0 { hue - 256.0 } else { hue };
    let value = |offset| nearest_byte(high * (1.0 - saturation * dip(position + offset)));
    [value(5.0 * 255.0), value(3.0 * 255.0), value(255.0)]
}

/// Through HSV in floats and back.
#[inline(always)]
fn turn_tensor_hue([r, g, b]: [u8; 3], turns: f32) -> [u8; 3] {
    let (high, low) = (f32::from(r.max(g).max(b)), f32::from(r.min(g).min(b)));
    let (r, g, b) = (f32::from(r), f32::from(g), f32::from(b));
    let (sector, lead) = if r == high {
        (0.0, g - b)
    } else if g == high {
        (2.0, b - r)
    } else {
        (4.0, r - g)
    };
    let hue = (sector + lead / if high > low { high - low } else { 1.0 }) / 6.0 + turns;
    let position = 1530.0 * (hue - hue.floor());
    // torch multiplies by just under 256, and truncates.
    let value =
        |offset| floor_byte((high - (high - low) * dip(position + offset)) * (255.999 / 255.0));
    [value(5.0 * 255.0), value(3.0 * 255.0), value(255.0)]
}

/// How far a channel falls below the brightest: a trapezium over the circle of 6 * 255.
#[inline(always)]
fn dip(position: f32) -> f32 {
    let at = if position >= 1530.0 { position - 1530.0 } else { position };
    (if at < 1020.0 - at { at } else { 1020.0 - at }).clamp(0.0, 255.0) * (1.0 / 255.0)
}
