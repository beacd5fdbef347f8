//! An annotation's mask, as polygons or as run lengths. It is drawn to the pixel as pycocotools draws it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::entries::{real, whole};

/// Outlines are traced on a grid that is this many times finer than the pixels.
const FINENESS: i32 = 5;
/// A corner may be this far outside the image, in lengths of its longer side. That bounds the work.
const MAX_REACH: i64 = 16;

/// The pixels of one thing in an image.
#[derive(Debug, Serialize, Deserialize)]
pub struct Segmentation(Shape);

#[derive(Debug, Serialize, Deserialize)]
enum Shape {
    /// The x and y of each corner, on the fine grid.
    Polygons(Vec<Vec<[i32; 2]>>),
    /// The lengths of runs outside and inside the mask, in turn, down one column after another.
    Runs { size: [i64; 2], lengths: Vec<u32> },
}

impl Segmentation {
    /// `None` if the annotation has none.
    pub(super) fn of(value: &Value) -> Result<Option<Self>, String> {
        let shape = match value {
            Value::Null => return Ok(None),
            Value::Array(polygons) if polygons.is_empty() => return Ok(None),
            Value::Array(polygons) => {
                polygons.iter().map(corners).collect::<Option<_>>().map(Shape::Polygons)
            }
            _ => runs(value),
        };
        let problem = "a segmentation must be a list of polygons, each a list of x and y in turn, or \
                       have a size and counts";
        shape.map(|shape| Some(Self(shape))).ok_or_else(|| problem.into())
    }

    /// Sets the pixels inside it to 1. `plane` has the image's columns one after another, each of
    /// `height` pixels. `scratch` is as long, and is all 0 before and after.
    pub fn draw(&self, height: usize, plane: &mut [u8], scratch: &mut [u8]) -> Result<(), String> {
        let width = plane.len() / height;
        match &self.0 {
            Shape::Polygons(polygons) => {
                let reach = i64::from(FINENESS) * MAX_REACH * height.max(width) as i64;
                if polygons.iter().flatten().flatten().any(|&at| i64::from(at).abs() > reach) {
                    return Err("one of its polygons lies far outside it; correct that".into());
                }
                polygons.iter().for_each(|corners| fill(corners, height, plane, scratch));
            }
            Shape::Runs { size, lengths } => {
                let total: u64 = lengths.iter().copied().map(u64::from).sum();
                if *size != [height as i64, width as i64] || total > plane.len() as u64 {
                    return Err(format!(
                        "it is {height}x{width}, but one of its masks is {}x{} and has runs of {total} \
                         pixels; give the images that were annotated",
                        size[0], size[1]
                    ));
                }
                let mut at = 0;
                for (number, &length) in lengths.iter().enumerate() {
                    plane[at..][..length as usize].fill((number % 2) as u8);
                    at += length as usize;
                }
            }
        }
        Ok(())
    }
}

fn corners(polygon: &Value) -> Option<Vec<[i32; 2]>> {
    let on_grid = |value| Some((f64::from(FINENESS) * real(value)? + 0.5) as i32);
    polygon
        .as_array()?
        .as_chunks()
        .0
        .iter()
        .map(|[x, y]| Some([on_grid(x)?, on_grid(y)?]))
        .collect()
}

fn runs(value: &Value) -> Option<Shape> {
    let [height, width] = &value.get("size")?.as_array()?[..] else { return None };
    let lengths = match value.get("counts")? {
        Value::String(text) => lengths_of_text(text.as_bytes())?,
        counts => {
            let length = |count| u32::try_from(whole(count)?).ok();
            counts.as_array()?.iter().map(length).collect::<Option<_>>()?
        }
    };
    Some(Shape::Runs { size: [whole(height)?, whole(width)?], lengths })
}

/// Each character has 5 bits of a signed number, lowest first, and a flag that more follow. From the
/// fourth on, a number is the difference from the length that is two before it.
fn lengths_of_text(text: &[u8]) -> Option<Vec<u32>> {
    const MORE: u8 = 0x20;
    let mut lengths: Vec<u32> = Vec::new();
    for digits in text.split_inclusive(|byte| byte.wrapping_sub(b'0') & MORE == 0) {
        let mut number = 0i64;
        for byte in digits.iter().rev() {
            let digit = byte.checked_sub(b'0').filter(|&digit| digit < 2 * MORE)?;
            number = number << 5 | i64::from(digit & 0x1f);
        }
        let unused_bits = 64usize.checked_sub(5 * digits.len())?;
        number = number << unused_bits >> unused_bits;
        if lengths.len() > 2 {
            number += i64::from(lengths[lengths.len() - 2]);
        }
        lengths.push(number.try_into().ok()?);
    }
    Some(lengths)
}

/// Wherever the outline crosses the middle of a column, the pixels from there on change between
/// outside and inside. `changes` marks those places.
fn fill(corners: &[[i32; 2]], height: usize, plane: &mut [u8], changes: &mut [u8]) {
    let ends = corners.iter().cycle().skip(1);
    let mut outline = corners.iter().zip(ends).flat_map(|(from, to)| line(*from, *to));
    let Some(mut before) = outline.next() else { return };
    let fineness = i64::from(FINENESS);
    let (mut first, mut last) = (plane.len(), 0);
    for point in outline {
        let left = if point[0] < before[0] { point[0] } else { point[0] - 1 };
        if point[0] != before[0] && left % fineness == fineness / 2 {
            let row = (point[1].min(before[1]) + fineness / 2) / fineness;
            let at = (left / fineness) as usize * height + row.clamp(0, height as i64) as usize;
            if let Some(change) = changes.get_mut(at) {
                *change ^= 1;
            }
            (first, last) = (first.min(at), last.max(at));
        }
        before = point;
    }
    let mut is_inside = 0;
    for at in first..plane.len().min(last + 1) {
        is_inside ^= std::mem::take(&mut changes[at]);
        plane[at] |= is_inside;
    }
}

/// The points of the grid from `from` to `to`, one for each step along the longer axis.
fn line(from: [i32; 2], to: [i32; 2]) -> impl Iterator<Item = [i64; 2]> {
    let [from, to] = [from, to].map(|point| point.map(i64::from));
    let long = usize::from(from[0].abs_diff(to[0]) < from[1].abs_diff(to[1]));
    let short = 1 - long;
    // Rounding starts from the lower end, so that the points are the same in both directions.
    let is_backwards = from[long] > to[long];
    let (low, high) = if is_backwards { (to, from) } else { (from, to) };
    let steps = high[long] - low[long];
    let slope = (high[short] - low[short]) as f64 / steps.max(1) as f64;
    (0..=steps).map(move |step| {
        let step = if is_backwards { steps - step } else { step };
        let mut point = low;
        point[long] += step;
        point[short] = (low[short] as f64 + slope * step as f64 + 0.5) as i64;
        point
    })
}
