//! The contact sheet that `preview` saves: small pictures, called tiles, laid out in rows.

use std::{io::BufWriter, path::Path};

use anyhow::Result;

pub type Colour = [f32; 3];

const TILE: usize = 256;
const WIDTH: usize = 8 * (TILE + BETWEEN_TILES) + BETWEEN_SAMPLES;
const BETWEEN_TILES: usize = 2;
const BETWEEN_SAMPLES: usize = 12;
const BACKGROUND: u8 = 40;

pub struct Tile {
    size: [usize; 2],
    /// How many of its pixels stand for one pixel of the picture.
    scale: f32,
    pixels: Vec<[u8; 3]>,
}

impl Tile {
    /// Shows a picture of `[width, height]`, whose channels run from 0 to 1.
    pub fn new([width, height]: [usize; 2], colour_at: impl Fn(usize, usize) -> Colour) -> Self {
        let scale = TILE as f32 / width.max(height) as f32;
        let size = [width, height].map(|side| ((side as f32 * scale).round() as usize).max(1));
        let pixel = |at: usize| {
            let source = |tile: usize, part: f32, side: usize| {
                (((tile as f32 + part) / scale) as usize).min(side - 1)
            };
            let parts = [[0.25, 0.25], [0.75, 0.25], [0.25, 0.75], [0.75, 0.75]];
            let four = parts.map(|[x, y]| {
                colour_at(source(at % size[0], x, width), source(at / size[0], y, height))
            });
            [0, 1, 2].map(|channel| {
                (four.iter().map(|colour| colour[channel]).sum::<f32>() * 63.75).round() as u8
            })
        };
        Self { size, scale, pixels: (0..size[0] * size[1]).map(pixel).collect() }
    }

    /// Outlines a box of the picture, `margin` of its own pixels further out.
    pub fn outline(&mut self, corners: [f32; 4], margin: f32, colour: Colour) {
        let edge = |at: usize, outwards: f32| {
            ((corners[at] * self.scale + outwards * margin) as usize).min(self.size[at % 2] - 1)
        };
        let [left, top, right, bottom] = [edge(0, -1.0), edge(1, -1.0), edge(2, 1.0), edge(3, 1.0)];
        let across = (left..=right).flat_map(|x| [(x, top), (x, bottom)]);
        for (x, y) in across.chain((top..=bottom).flat_map(|y| [(left, y), (right, y)])) {
            self.pixels[y * self.size[0] + x] = colour.map(|channel| (channel * 255.0) as u8);
        }
    }
}

#[derive(Default)]
pub struct Sheet {
    pixels: Vec<u8>,
    /// The left and top of the next tile.
    next: [usize; 2],
    /// How far right and down any tile has reached.
    extent: [usize; 2],
}

impl Sheet {
    /// Adds one sample's tiles, side by side. Gives the left, top, width and height of each.
    pub fn add(&mut self, tiles: Vec<Tile>) -> Vec<[usize; 4]> {
        let whole: usize = tiles.iter().map(|tile| tile.size[0] + BETWEEN_TILES).sum();
        if self.next[0] > 0 && self.next[0] + whole > WIDTH {
            self.next = [0, self.extent[1] + BETWEEN_SAMPLES];
        }
        let places = tiles.iter().map(|tile| self.paste(tile)).collect();
        self.next[0] += if whole > WIDTH { WIDTH } else { BETWEEN_SAMPLES };
        places
    }

    fn paste(&mut self, tile: &Tile) -> [usize; 4] {
        let [width, height] = tile.size;
        if self.next[0] + width > WIDTH {
            self.next = [0, self.extent[1] + BETWEEN_TILES];
        }
        let [left, top] = self.next;
        self.extent = [self.extent[0].max(left + width), self.extent[1].max(top + height)];
        self.pixels.resize(3 * WIDTH * self.extent[1], BACKGROUND);
        for (y, row) in (top..).zip(tile.pixels.chunks(width)) {
            self.pixels[3 * (y * WIDTH + left)..][..3 * width].copy_from_slice(row.as_flattened());
        }
        self.next[0] += width + BETWEEN_TILES;
        [left, top, width, height]
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let [width, height] = self.extent;
        let pixels: Vec<u8> =
            self.pixels.chunks(3 * WIDTH).flat_map(|row| &row[..3 * width]).copied().collect();
        let mut file = crate::file_beside(path)?;
        let mut encoder = png::Encoder::new(BufWriter::new(&mut file), width as u32, height as u32);
        encoder.set_color(png::ColorType::Rgb);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&pixels)?;
        writer.finish()?;
        file.persist(path)?;
        Ok(())
    }
}
