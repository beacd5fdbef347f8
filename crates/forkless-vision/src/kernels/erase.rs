//! Overwrites the boxes that `RandomErasing` has drawn. `execute` calls it on the finished result.

use forkless_core::{DType, Rng};
use half::{bf16, f16};

use crate::{Erasing, Plan, random::normal_pair};

pub(crate) fn erase(plan: &Plan, output: &mut [u8]) {
    let (size, channels, dtype) = (plan.size(), plan.output_channels().count(), plan.output.dtype);
    let (per_pixel, per_channel) = match plan.output.layout.is_channels_last() {
        true => (channels, 1),
        false => (1, size.area() * plan.output.plane_step),
    };
    for Erasing { rect, values, noise, tones_before } in &plan.output.erasings {
        let (mut noise, mut spare) = (noise.map(Rng::new), None);
        let mut next_noise = || {
            let Some(rng) = &mut noise else { return 0.0 };
            spare.take().unwrap_or_else(|| {
                let [first, second] = normal_pair(rng);
                spare = Some(second);
                first
            })
        };
        for (channel, value) in values.iter().enumerate().take(channels) {
            for pixel in rect
                .rows
                .clone()
                .flat_map(|y| rect.columns.clone().map(move |x| y * size.width + x))
            {
                let tones = plan.output.tones[*tones_before..].iter();
                let value =
                    tones.fold(value + next_noise(), |value, tone| tone.apply(value, channel));
                let at = (channel * per_channel + pixel * per_pixel) * dtype.size();
                write_element(value, dtype, &mut output[at..]);
            }
        }
    }
}

pub(crate) fn write_element(value: f32, dtype: DType, to: &mut [u8]) {
    match dtype {
        DType::F32 => to[..4].copy_from_slice(&value.to_ne_bytes()),
        DType::F16 => to[..2].copy_from_slice(&f16::from_f32(value).to_ne_bytes()),
        DType::BF16 => to[..2].copy_from_slice(&bf16::from_f32(value).to_ne_bytes()),
        _ => to[0] = value as u8,
    }
}
