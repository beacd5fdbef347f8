//! The operations of a plan that work on 8-bit pixels. Transforms add them to a plan, and `program`
//! turns them into kernels.

use serde::{Deserialize, Serialize};

use crate::{Matrix, Rect, Size};

/// A resampling filter. Pillow's bilinear, bicubic and Lanczos antialias when they shrink.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Interpolation {
    Nearest,
    #[default]
    Bilinear,
    Bicubic,
    Lanczos,
    /// OpenCV's `INTER_LINEAR`: bilinear without antialiasing.
    OpencvLinear,
}

/// What padding is filled with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PaddingMode {
    /// One colour.
    #[default]
    Constant,
    /// The pixel at the edge.
    Edge,
    /// The image mirrored, without repeating the edge.
    Reflect,
    /// The image mirrored, repeating the edge.
    Symmetric,
}

/// Pixels to add on each side.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Padding {
    pub left: usize,
    pub top: usize,
    pub right: usize,
    pub bottom: usize,
    pub mode: PaddingMode,
    pub fill: [u8; 3],
}

/// A rotation, shear, scaling or shift.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Affine {
    /// From a point of the result to the point that it shows.
    pub to_source: Matrix,
    pub size: Size,
    pub interpolation: Interpolation,
    pub fill: [u8; 3],
}

/// A resize of a box whose edges may lie inside pixels, as Pillow's `resize` with a `box`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Rescaling {
    pub rows: [f64; 2],
    pub columns: [f64; 2],
    pub size: Size,
    pub filter: Interpolation,
}

impl Rescaling {
    pub(crate) fn of_whole(input: Size, size: Size, filter: Interpolation) -> Self {
        Self { rows: [0.0, input.height as f64], columns: [0.0, input.width as f64], size, filter }
    }
}

/// A change of colour, as Pillow makes it. A factor of 1 changes nothing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Colour {
    Invert,
    /// Keeps this many bits, at most 8.
    Posterize(u8),
    /// Inverts the values from this one up.
    Solarize(u16),
    /// Adds this much, at most 128, to the values below 128.
    SolarizeAdd(u8),
    Brightness(f32),
    Contrast(f32),
    Saturation(f32),
    /// Turns the hue by this many 256ths of the circle.
    Hue(u8),
    /// These three are as torchvision makes them of a tensor. The hue is a share of the circle.
    TensorContrast(f32),
    TensorSaturation(f32),
    TensorHue(f32),
    AutoContrast,
    Equalize,
    /// The channel that each one is taken from.
    Permute([u8; 3]),
}

impl Colour {
    /// Whether each pixel's result depends on the whole image.
    pub(crate) fn is_global(self) -> bool {
        matches!(
            self,
            Self::Contrast(_) | Self::TensorContrast(_) | Self::AutoContrast | Self::Equalize
        )
    }
}

/// A change that reads each pixel's neighbours.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Filter {
    Sharpness(f32),
    /// `reach` is how far the kernel extends from its centre, which is less than the image's size.
    Blur {
        reach: Size,
        sigma: f32,
    },
}

/// One operation on an image. Its input is the output of the one before.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Op {
    Crop(Rect),
    Resize(Size, Interpolation),
    /// Only [`reduce`](crate::reduce) makes it, so masks and boxes never meet one.
    Rescale(Rescaling),
    FlipHorizontal,
    FlipVertical,
    Transpose,
    Pad(Padding),
    Affine(Affine),
    Colour(Colour),
    Filter(Filter),
    /// Changes no pixel, and drops the boxes whose centres are outside it.
    KeepBoxesIn(Rect),
}

impl Op {
    /// The size that it makes of an image of `size`.
    pub fn output_size(&self, size: Size) -> Size {
        match self {
            Self::Crop(rect) => rect.size(),
            Self::Resize(size, _)
            | Self::Rescale(Rescaling { size, .. })
            | Self::Affine(Affine { size, .. }) => *size,
            Self::FlipHorizontal
            | Self::FlipVertical
            | Self::Colour(_)
            | Self::Filter(_)
            | Self::KeepBoxesIn(_) => size,
            Self::Transpose => size.transposed(),
            Self::Pad(p) => {
                Size::new(p.top + size.height + p.bottom, p.left + size.width + p.right)
            }
        }
    }

    /// The same op for an image that is `factor` times as large.
    pub(crate) fn enlarge(&mut self, factor: usize) {
        match self {
            Self::Crop(rect) | Self::KeepBoxesIn(rect) => *rect = rect.times(factor),
            Self::Resize(size, _) => *size = size.times(factor),
            Self::Pad(Padding { left, top, right, bottom, .. }) => {
                [left, top, right, bottom].into_iter().for_each(|side| *side *= factor);
            }
            Self::Affine(Affine {
                to_source: Matrix([_, _, across, _, _, down]), size, ..
            }) => {
                *across *= factor as f64;
                *down *= factor as f64;
                *size = size.times(factor);
            }
            Self::Filter(Filter::Blur { reach, sigma }) => {
                *reach = reach.times(factor);
                *sigma *= factor as f32;
            }
            Self::FlipHorizontal | Self::FlipVertical | Self::Transpose => {}
            Self::Colour(_) | Self::Filter(Filter::Sharpness(_)) => {}
            Self::Rescale(_) => unreachable!("a plan is enlarged before it is reduced"),
        }
    }

    /// The ops that turn upright an image whose EXIF orientation, from 1 to 8, is given.
    pub fn orienting(orientation: u8) -> impl Iterator<Item = Self> {
        let mut ops = smallvec::SmallVec::<[Self; 3]>::new();
        if matches!(orientation, 5..=8) {
            ops.push(Self::Transpose);
        }
        if matches!(orientation, 2 | 3 | 6 | 7) {
            ops.push(Self::FlipHorizontal);
        }
        if matches!(orientation, 3 | 4 | 7 | 8) {
            ops.push(Self::FlipVertical);
        }
        ops.into_iter()
    }
}
