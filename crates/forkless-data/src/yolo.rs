//! Reads one of YOLO's label files, for the `forkless` crate's boxes.

use std::collections::HashSet;

use crate::CocoImage;

/// Labelling tools round, so a fraction may lie this far outside the image.
const SLACK: f32 = 0.01;
const MAX_CLASS: f32 = 16_777_216.0;

/// Each box's class, and its centre's x and y, its width and its height as fractions of the image.
#[derive(Debug, Default)]
pub struct YoloLabels(Vec<[f32; 5]>);

impl YoloLabels {
    /// A line that repeats an earlier one is left out, as Ultralytics does.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut seen = HashSet::new();
        let mut rows = Vec::new();
        for (number, line) in (1..).zip(text.lines()) {
            if line.trim().is_empty() {
                continue;
            }
            let row = parse_line(line).map_err(|problem| format!("line {number} {problem}"))?;
            if seen.insert(row.map(f32::to_bits)) {
                rows.push(row);
            }
        }
        Ok(Self(rows))
    }

    /// The boxes in the pixels of an image.
    pub fn in_image(&self, height: usize, width: usize) -> CocoImage {
        let (down, across) = (height as f32, width as f32);
        CocoImage::of_boxes(self.0.iter().map(|&[class, x, y, w, h]| {
            (class as i64, [(x - w / 2.0) * across, (y - h / 2.0) * down, w * across, h * down])
        }))
    }
}

fn parse_line(line: &str) -> Result<[f32; 5], String> {
    let number = |word: &str| {
        let parsed = word.parse().ok().filter(|number: &f32| number.is_finite());
        parsed.ok_or_else(|| {
            let start: String = word.chars().take(40).collect();
            format!("has {start:?}, which is not a number. Write `class x y width height`, with spaces and decimal points")
        })
    };
    let numbers = line.split_whitespace().map(number).collect::<Result<Vec<f32>, _>>()?;
    let Ok(row @ [class, x, y, width, height]) = <[f32; 5]>::try_from(&numbers[..]) else {
        return Err(format!(
            "has {} numbers, but a box has 5: `class x y width height`. Polygons, keypoints and confidences are not read",
            numbers.len()
        ));
    };
    if !(0.0..MAX_CLASS).contains(&class) || class.fract() != 0.0 {
        return Err(format!("has the class {class}, but that must be a whole number from 0 up"));
    }
    let are_fractions = [x, y, width, height].iter().all(|it| (-SLACK..=1.0 + SLACK).contains(it));
    if !are_fractions || width < 0.0 || height < 0.0 {
        return Err(format!(
            "has the box {:?}, but its numbers must be from 0 to 1. Divide them by the image's width and height",
            &row[1..]
        ));
    }
    Ok(row)
}
