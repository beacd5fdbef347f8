//! Writes a small dataset of JPEGs to train on: four classes of stripes, in any colour.
//!
//!     make-pictures FOLDER [PICTURES_PER_CLASS]

use std::{env, fs, path::PathBuf};

use anyhow::{Context, Result};
use forkless::Rng;
use jpeg_encoder::{ColorType, Encoder};

/// The brightness at a point, from -1 to 1.
type Pattern = fn(f64, f64) -> f64;

/// Each class stays itself when it is cropped or flipped.
const CLASSES: [(&str, Pattern); 4] = [
    ("columns", |x, _| x.sin()),
    ("rows", |_, y| y.sin()),
    ("checks", |x, y| (x.sin() * y.sin()).signum()),
    ("plain", |_, _| 0.0),
];

fn main() -> Result<()> {
    let folder = PathBuf::from(
        env::args_os().nth(1).context("usage: make-pictures FOLDER [PICTURES_PER_CLASS]")?,
    );
    let count: u32 = env::args().nth(2).map_or(Ok(150), |count| count.parse())?;
    let mut rng = Rng::new(0);
    for (class, pattern) in CLASSES {
        fs::create_dir_all(folder.join(class))?;
        for number in 0..count {
            let (width, height) = (400 + rng.below(200) as u16, 300 + rng.below(150) as u16);
            let pixels = draw(width, height, pattern, &mut rng);
            let encoder = Encoder::new_file(folder.join(format!("{class}/{number:04}.jpg")), 90)?;
            encoder.encode(&pixels, width, height, ColorType::Rgb)?;
        }
    }
    Ok(())
}

fn draw(width: u16, height: u16, pattern: Pattern, rng: &mut Rng) -> Vec<u8> {
    let colour = [(); 3].map(|()| rng.uniform(70.0, 185.0));
    let frequency = rng.uniform(0.08, 0.16);
    let points = (0..height).flat_map(|y| (0..width).map(move |x| (f64::from(x), f64::from(y))));
    let pixels = points.flat_map(|(x, y)| {
        let shade = 55.0 * pattern(x * frequency, y * frequency) + rng.uniform(-12.0, 12.0);
        colour.map(|channel| (channel + shade) as u8)
    });
    pixels.collect()
}
