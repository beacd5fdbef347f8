//! The last pass of `execute`. It flips, converts, normalises and lays out the pixels, straight
//! into the batch.
//!
//! A channel has only 256 values, so the result for each is computed once and looked up. That works
//! for every chain of tones and every type, and equals computing each element.

use bytemuck::{Pod, cast_slice_mut};
use forkless_core::DType;
use half::{bf16, f16};

use super::{
    rows::Rows,
    simd::{mirror_rgb, vectorised},
};
use crate::{Plan, Size, program::Program};

type Tables<T> = [[T; 256]; 3];

enum Elements<'a> {
    Bytes(&'a mut [u8]),
    Halves(&'a mut [u16], Box<Tables<u16>>),
    Floats(&'a mut [f32], Box<Tables<f32>>),
}

pub(crate) struct Store<'a> {
    elements: Elements<'a>,
    arrangement: Arrangement,
}

struct Arrangement {
    size: Size,
    is_interleaved: bool,
    /// Only the first of three channels is written.
    is_gray: bool,
    /// Elements from one channel to the next, unless they are interleaved.
    plane_stride: usize,
    planes: [usize; 3],
    flip_horizontal: bool,
    flip_vertical: bool,
}

impl<'a> Store<'a> {
    pub fn new(plan: &Plan, program: &Program, output: &'a mut [u8]) -> Self {
        let &Program { flip_horizontal, flip_vertical, planes, .. } = program;
        assert_eq!(output.len(), plan.output_bytes());
        let elements = match plan.output.dtype {
            DType::F32 => {
                Elements::Floats(cast_slice_mut(output), tables(plan, planes, |value| value))
            }
            DType::F16 => Elements::Halves(
                cast_slice_mut(output),
                tables(plan, planes, |v| f16::from_f32(v).to_bits()),
            ),
            DType::BF16 => Elements::Halves(
                cast_slice_mut(output),
                tables(plan, planes, |v| bf16::from_f32(v).to_bits()),
            ),
            _ => Elements::Bytes(output),
        };
        let (size, is_interleaved) = (plan.size(), plan.output.layout.is_channels_last());
        let plane_stride = size.area() * plan.output.plane_step;
        let arrangement = Arrangement {
            size,
            is_interleaved,
            is_gray: plan.output.is_gray,
            plane_stride,
            planes,
            flip_horizontal,
            flip_vertical,
        };
        Self { elements, arrangement }
    }

    /// Writes `rows`, of which the first is row `top` of the image before it is flipped.
    pub fn write(&mut self, rows: Rows<'_>, top: usize) {
        let place = &self.arrangement;
        match &mut self.elements {
            Elements::Bytes(output)
                if place.is_interleaved && !place.is_gray && rows.channels == 3 =>
            {
                place.copy_rgb(rows, top, output);
            }
            Elements::Bytes(output) => vectorised(
                #[inline(always)]
                || place.write(rows, top, output, |_, value| value),
            ),
            Elements::Halves(output, tables) => place.write(rows, top, output, look_up(tables)),
            Elements::Floats(output, tables) => place.write(rows, top, output, look_up(tables)),
        }
    }
}

fn tables<T>(plan: &Plan, planes: [usize; 3], convert: impl Fn(f32) -> T) -> Box<Tables<T>> {
    Box::new(planes.map(|channel| {
        let mut values: [f32; 256] = std::array::from_fn(|value| value as f32);
        for tone in &plan.output.tones {
            values.iter_mut().for_each(|value| *value = tone.apply(*value, channel));
        }
        values.map(&convert)
    }))
}

fn look_up<T: Copy>(tables: &Tables<T>) -> impl Fn(usize, u8) -> T + Copy {
    move |channel, value| tables[channel][usize::from(value)]
}

impl Arrangement {
    fn row_after_flip(&self, y: usize) -> usize {
        if self.flip_vertical { self.size.height - 1 - y } else { y }
    }

    fn copy_rgb(&self, rows: Rows<'_>, top: usize, output: &mut [u8]) {
        let len = 3 * self.size.width;
        for y in 0..rows.size.height {
            let target = &mut output[self.row_after_flip(top + y) * len..][..len];
            if self.flip_horizontal {
                mirror_rgb(rows.padded_row(y), target);
            } else {
                target.copy_from_slice(rows.row(y));
            }
        }
    }

    #[inline(always)]
    fn write<T: Pod>(
        &self,
        rows: Rows<'_>,
        top: usize,
        output: &mut [T],
        convert: impl Fn(usize, u8) -> T + Copy,
    ) {
        for y in 0..rows.size.height {
            let target = self.row_after_flip(top + y);
            let (gray, colour) =
                (rows.row(y).as_chunks::<1>().0.iter(), rows.row(y).as_chunks::<3>().0.iter());
            let firsts = || colour.clone().map(|pixel| std::array::from_ref(&pixel[0]));
            match (rows.channels, self.flip_horizontal) {
                (3, false) if self.is_gray => self.write_row(firsts(), target, output, convert),
                (3, true) if self.is_gray => {
                    self.write_row(firsts().rev(), target, output, convert)
                }
                (3, false) => self.write_row(colour, target, output, convert),
                (3, true) => self.write_row(colour.rev(), target, output, convert),
                (_, false) => self.write_row(gray, target, output, convert),
                (_, true) => self.write_row(gray.rev(), target, output, convert),
            }
        }
    }

    #[inline(always)]
    fn write_row<'p, T: Pod, const N: usize>(
        &self,
        pixels: impl Iterator<Item = &'p [u8; N]>,
        y: usize,
        output: &mut [T],
        convert: impl Fn(usize, u8) -> T,
    ) {
        let width = self.size.width;
        if N == 1 || self.is_interleaved {
            let row = output[y * width * N..][..width * N].as_chunks_mut::<N>().0;
            for (element, pixel) in row.iter_mut().zip(pixels) {
                *element = std::array::from_fn(|channel| convert(channel, pixel[channel]));
            }
        } else {
            let starts = self.planes.map(|plane| plane * self.plane_stride + y * width);
            let [red, green, blue] = output
                .get_disjoint_mut(starts.map(|start| start..start + width))
                .expect("planes do not overlap");
            for (((red, green), blue), pixel) in red.iter_mut().zip(green).zip(blue).zip(pixels) {
                (*red, *green, *blue) =
                    (convert(0, pixel[0]), convert(1, pixel[1]), convert(2, pixel[2]));
            }
        }
    }
}
