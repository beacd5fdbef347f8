//! MixUp and CutMix, which blend the samples of a finished batch. The `forkless` crate applies them
//! just before it delivers the batch.

use bytemuck::{Pod, cast_slice_mut};
use forkless_core::{DType, Rng, dataset_api::FieldRows};
use half::{bf16, f16};
use serde::{Deserialize, Serialize};

use crate::{
    Rect, Size,
    kernels::simd::{nearest_byte, vectorised},
    random::beta,
    transform::arguments::{check_probability, require},
};

/// Blends each sample of a batch with the one before it, and their labels into a row of
/// `num_classes` shares. Labels that are floats or rows are blended as they are. One draw serves the
/// whole batch.
///
/// ```
/// # use forkless_vision::Mix;
/// let either = Mix::new(1000).mixup_alpha(0.8).cutmix_alpha(1.0).label_smoothing(0.1);
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Mix {
    num_classes: usize,
    mixup_alpha: f64,
    cutmix_alpha: f64,
    p: f64,
    cutmix_share: f64,
    label_smoothing: f64,
    reverse: bool,
}

impl Default for Mix {
    fn default() -> Self {
        Self::new(0)
    }
}

impl Mix {
    /// At least one of the two alphas must be set. `num_classes` may be 0 if the labels are no classes.
    pub fn new(num_classes: usize) -> Self {
        Self {
            num_classes,
            mixup_alpha: 0.0,
            cutmix_alpha: 0.0,
            p: 1.0,
            cutmix_share: 0.5,
            label_smoothing: 0.0,
            reverse: false,
        }
    }

    /// Blends whole images, by a share drawn from Beta(`alpha`, `alpha`).
    pub fn mixup_alpha(self, alpha: f64) -> Self {
        Self { mixup_alpha: alpha, ..self }
    }

    /// Pastes in a box, whose share of the area is drawn likewise.
    pub fn cutmix_alpha(self, alpha: f64) -> Self {
        Self { cutmix_alpha: alpha, ..self }
    }

    /// The probability that a batch is mixed at all. The default is 1.
    pub fn p(self, p: f64) -> Self {
        Self { p, ..self }
    }

    /// How often it is CutMix, if both alphas are set. The default is 0.5.
    pub fn cutmix_share(self, cutmix_share: f64) -> Self {
        Self { cutmix_share, ..self }
    }

    /// The part of each label that is spread over all classes. The default is 0.
    pub fn label_smoothing(self, label_smoothing: f64) -> Self {
        Self { label_smoothing, ..self }
    }

    /// Pairs the batch with itself reversed, as timm does.
    pub fn reverse(self, reverse: bool) -> Self {
        Self { reverse, ..self }
    }

    /// Says what is wrong with the arguments.
    #[doc(hidden)]
    pub fn validate(&self) -> Result<(), String> {
        let classes = self.num_classes;
        let alphas = [self.mixup_alpha, self.cutmix_alpha];
        require(classes <= 1 << 24, || {
            format!("num_classes is {classes}, but must be the number of classes")
        })?;
        require(
            alphas.iter().all(|alpha| (0.0..=1e6).contains(alpha)) && alphas != [0.0; 2],
            || {
                format!(
                    "the alphas of MixUp and CutMix are {alphas:?}, but must be from 0 up, and not both 0"
                )
            },
        )?;
        check_probability("p", self.p)?;
        check_probability("cutmix_share", self.cutmix_share)?;
        check_probability("label_smoothing", self.label_smoothing)
    }

    /// Says why it cannot mix labels: classes with `None`, or else numbers of this shape.
    #[doc(hidden)]
    pub fn check_labels(&self, shape: Option<&[usize]>) -> Result<(), String> {
        let classes = self.num_classes;
        let Some(shape) = shape else {
            return require(classes > 0, || {
                "the labels are whole numbers, so give num_classes, or make them floats if they are no classes".into()
            });
        };
        require(classes == 0 || shape.last() == Some(&classes), || {
            format!(
                "num_classes is {classes}, but a label has the shape {shape:?}. Leave it out, or give classes as whole numbers"
            )
        })?;
        require(self.label_smoothing == 0.0, || {
            "label_smoothing is for one class for each sample. Smooth other labels yourself".into()
        })
    }

    /// A class before it is mixed.
    #[doc(hidden)]
    pub fn one_hot(&self, label: i64) -> Result<Vec<f32>, String> {
        let classes = self.num_classes;
        let rest = self.label_smoothing / self.num_classes as f64;
        let mut shares = vec![rest as f32; classes];
        let Some(own) = shares.get_mut(label as usize) else {
            return Err(format!(
                "its label is {label}, but mixing takes labels from 0 to {}; correct num_classes",
                classes - 1
            ));
        };
        *own = (1.0 - self.label_smoothing + rest) as f32;
        Ok(shares)
    }

    /// Mixes images or clips, and their labels, which are float32.
    #[doc(hidden)]
    pub fn apply(
        &self,
        pictures: Vec<FieldRows<'_>>,
        labels: FieldRows<'_>,
        is_channels_last: bool,
        rng: &mut Rng,
    ) {
        if !rng.chance(self.p) {
            return;
        }
        let cuts =
            self.mixup_alpha == 0.0 || (self.cutmix_alpha > 0.0 && rng.chance(self.cutmix_share));
        let mut own_share = beta(if cuts { self.cutmix_alpha } else { self.mixup_alpha }, rng);
        let mut cut = None;
        for FieldRows { dtype, shape, rows } in pictures {
            let (sides, per_pixel) = shape.split_at(shape.len() - usize::from(is_channels_last));
            let size = Size::new(sides[sides.len() - 2], sides[sides.len() - 1]);
            if cuts && cut.is_none() {
                let drawn = draw_box(size, own_share, rng);
                own_share = 1.0 - drawn.size().area() as f64 / size.area() as f64;
                cut = Some((drawn, size));
            }
            let pixel_bytes = per_pixel.iter().product::<usize>() * dtype.size();
            self.groups(rows).into_iter().for_each(|group| match &cut {
                Some((cut, drawn_for)) => {
                    paste_boxes(group, &scaled(cut, *drawn_for, size), size, pixel_bytes)
                }
                None => blend(group, dtype, own_share),
            });
        }
        self.groups(labels.rows)
            .into_iter()
            .for_each(|group| blend(group, labels.dtype, own_share));
    }

    /// Divides the batch into groups. In a group, each sample is mixed with the one before it, and
    /// the first with the last.
    fn groups<'a>(&self, mut rows: Vec<&'a mut [u8]>) -> Vec<Vec<&'a mut [u8]>> {
        if !self.reverse {
            return vec![rows];
        }
        let partners = rows.split_off(rows.len().div_ceil(2));
        rows.into_iter()
            .zip(partners.into_iter().rev())
            .map(|pair| <[_; 2]>::from(pair).into())
            .collect()
    }
}

fn draw_box(size: Size, own_share: f64, rng: &mut Rng) -> Rect {
    let [rows, columns] = [size.height, size.width].map(|side| {
        let centre = rng.below(side as u64) as usize;
        let reach = (0.5 * (1.0 - own_share).sqrt() * side as f64) as usize;
        centre.saturating_sub(reach)..(centre + reach).min(side)
    });
    Rect { rows, columns }
}

/// The same part of a picture of another size.
fn scaled(cut: &Rect, from: Size, to: Size) -> Rect {
    Rect {
        rows: cut.rows.start * to.height / from.height..cut.rows.end * to.height / from.height,
        columns: cut.columns.start * to.width / from.width..cut.columns.end * to.width / from.width,
    }
}

fn paste_boxes(mut group: Vec<&mut [u8]>, cut: &Rect, size: Size, pixel_bytes: usize) {
    let Some((first, others)) = group.split_first_mut() else { return };
    let line_bytes = size.width * pixel_bytes;
    let span = cut.columns.start * pixel_bytes..cut.columns.end * pixel_bytes;
    for other in others {
        let lines = first.chunks_mut(line_bytes).zip(other.chunks_mut(line_bytes)).enumerate();
        for (_, (ours, theirs)) in lines.filter(|(at, _)| cut.rows.contains(&(at % size.height))) {
            ours[span.clone()].swap_with_slice(&mut theirs[span.clone()]);
        }
    }
}

fn blend(group: Vec<&mut [u8]>, dtype: DType, own_share: f64) {
    let shares = [own_share as f32, (1.0 - own_share) as f32];
    match dtype {
        DType::F32 => blend_as(group, shares, |value: f32| value, |value| value),
        DType::F16 => blend_as(group, shares, f16::to_f32, f16::from_f32),
        DType::BF16 => blend_as(group, shares, bf16::to_f32, bf16::from_f32),
        _ => blend_as(group, shares, |value: u8| value.into(), nearest_byte),
    }
}

/// A block at a time, so that what is overwritten can be kept on the stack.
fn blend_as<T: Pod>(
    group: Vec<&mut [u8]>,
    [own, other]: [f32; 2],
    widen: impl Fn(T) -> f32,
    narrow: impl Fn(f32) -> T,
) {
    const BLOCK: usize = 4096;
    let mut group: Vec<&mut [T]> =
        group.into_iter().filter(|row| !row.is_empty()).map(cast_slice_mut).collect();
    let mut before = [T::zeroed(); BLOCK];
    let len = group.first().map_or(0, |row| row.len());
    for start in (0..len).step_by(BLOCK) {
        let before = &mut before[..BLOCK.min(len - start)];
        before.copy_from_slice(&group[group.len() - 1][start..][..before.len()]);
        vectorised(
            #[inline(always)]
            || {
                for row in &mut group {
                    for (value, before) in row[start..].iter_mut().zip(&mut *before) {
                        (*value, *before) =
                            (narrow(widen(*before) * other + widen(*value) * own), *value);
                    }
                }
            },
        );
    }
}
