//! What is to be done to one image, with every random choice already made. A `Chain` makes a
//! [`Plan`], and `execute` runs it.

use forkless_core::DType;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{Op, Rect, Size, program::Program};

/// The channels that images are converted to, as by Pillow's `convert`. Alpha is dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Channels {
    /// Red, green and blue.
    #[default]
    #[serde(alias = "RGB")]
    Rgb,
    /// One channel of ITU-R 601 luma.
    #[serde(alias = "grey", alias = "L")]
    Gray,
}

impl Channels {
    /// How many there are.
    pub fn count(self) -> usize {
        match self {
            Self::Rgb => 3,
            Self::Gray => 1,
        }
    }
}

/// The order of an image's or a clip's axes in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Layout {
    /// Channels first: a batch is `[B, C, H, W]`.
    #[default]
    #[serde(rename = "CHW", alias = "chw")]
    Chw,
    /// Channels last: a batch is `[B, H, W, C]`.
    #[serde(rename = "HWC", alias = "hwc")]
    Hwc,
    /// Frames, then channels: a batch of clips is `[B, T, C, H, W]`.
    #[serde(rename = "TCHW", alias = "tchw")]
    Tchw,
    /// Channels, then frames, as 3D convolutions take them: `[B, C, T, H, W]`.
    #[serde(rename = "CTHW", alias = "cthw")]
    Cthw,
    /// Channels last: a batch of clips is `[B, T, H, W, C]`.
    #[serde(rename = "THWC", alias = "thwc")]
    Thwc,
}

impl Layout {
    /// Whether the channels of a pixel are stored together.
    pub fn is_channels_last(self) -> bool {
        matches!(self, Self::Hwc | Self::Thwc)
    }
}

/// A change of every value, in single precision and rounded as torchvision rounds it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Tone {
    /// `x / 255`, as `ToTensor`.
    DivideBy255,
    /// `x * (1 / 255)`, as `v2.ToDtype`.
    MultiplyByInverse255,
    /// `(x - mean) / std`, for each channel.
    #[allow(missing_docs)]
    Normalize { mean: [f32; 3], std: [f32; 3] },
}

impl Tone {
    /// What it makes of a value.
    pub fn apply(&self, value: f32, channel: usize) -> f32 {
        match self {
            Self::DivideBy255 => value / 255.0,
            Self::MultiplyByInverse255 => value * (1.0 / 255.0),
            Self::Normalize { mean, std } => (value - mean[channel]) / std[channel],
        }
    }
}

/// A box of the result that is overwritten.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Erasing {
    pub rect: Rect,
    pub values: [f32; 3],
    /// The seed of standard normal noise, which is added to the values.
    pub noise: Option<u64>,
    /// How many of the output's tones came before it. The others apply to it.
    pub tones_before: usize,
}

/// How finished pixels are written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Output {
    pub tones: SmallVec<[Tone; 2]>,
    pub dtype: DType,
    pub layout: Layout,
    /// The distance from one channel to the next, in planes: 1, or the frame count of a `CTHW` clip.
    pub plane_step: usize,
    /// The three channels have been made equal, and only one is written.
    pub is_gray: bool,
    pub erasings: Vec<Erasing>,
}

impl Output {
    /// Bytes, channels last.
    pub fn pixels() -> Self {
        Self {
            tones: SmallVec::new(),
            dtype: DType::U8,
            layout: Layout::Hwc,
            plane_step: 1,
            is_gray: false,
            erasings: Vec::new(),
        }
    }
}

/// Everything that happens to one image.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Plan {
    /// The size of the image as it is stored.
    pub source: Size,
    pub channels: Channels,
    /// Grey of 16 bits is clipped at 255, as by Pillow's `convert`, and not scaled.
    pub clips_deep_grey: bool,
    pub ops: Vec<Op>,
    pub output: Output,
}

impl Plan {
    /// The plan that leaves an image as it is.
    pub fn new(source: Size, channels: Channels) -> Self {
        Self { source, channels, clips_deep_grey: false, ops: Vec::new(), output: Output::pixels() }
    }

    /// The size after the ops so far.
    pub fn size(&self) -> Size {
        self.ops.iter().fold(self.source, |size, op| op.output_size(size))
    }

    /// The channels of the result.
    pub fn output_channels(&self) -> Channels {
        if self.output.is_gray { Channels::Gray } else { self.channels }
    }

    /// The shape of the result.
    pub fn shape(&self) -> [usize; 3] {
        let Size { height, width } = self.size();
        let channels = self.output_channels().count();
        if self.output.layout.is_channels_last() {
            [height, width, channels]
        } else {
            [channels, height, width]
        }
    }

    /// How many bytes the result spans. In a `CTHW` clip, other frames lie between its channels.
    pub fn output_bytes(&self) -> usize {
        let planes = (self.output_channels().count() - 1) * self.output.plane_step + 1;
        self.size().area().saturating_mul(planes * self.output.dtype.size())
    }

    /// The part of the source that the result depends on.
    pub fn window(&self) -> Rect {
        Program::compile(self).window
    }

    /// Makes it do the same to an image that is `factor` times as large.
    pub fn enlarge(&mut self, factor: usize) {
        self.source = self.source.times(factor);
        self.ops.iter_mut().for_each(|op| op.enlarge(factor));
        for erasing in &mut self.output.erasings {
            erasing.rect = erasing.rect.times(factor);
        }
    }

    /// Makes a plan that was drawn for an upright image fit the image as it is stored.
    pub fn orient(&mut self, orientation: u8) {
        self.source = self.source.oriented(orientation);
        self.ops.splice(..0, Op::orienting(orientation));
    }
}
