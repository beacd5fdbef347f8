//! Masks, depth, flow, boxes and keypoints: the data that goes with an image and must move with it.
//! The `forkless` crate passes in the operations that were drawn for the image.

mod flow;
pub(crate) mod instances;
mod pixel_map;
pub(crate) mod points;
mod remap;

use std::sync::Arc;

use bytemuck::{Pod, cast_slice_mut};
use forkless_core::DType;
pub use pixel_map::Nearest;
use pixel_map::{OUTSIDE, PixelMap};
pub use remap::Remap;

use crate::{
    ImageError, Memory, Op, Raster, Size,
    decode::element::{Element, Number},
    kernels::simd::nearest_byte,
};

/// Single precision holds every whole number below this.
const MAX_CLASS: f32 = 16_777_216.0;

/// The operations that make one view of an image.
#[derive(Clone, Debug, Default)]
pub struct Geometry {
    /// The operations for the image, or for the first of a pair.
    pub ops: Vec<Op>,
    /// The operations for the second image of a pair, if they may differ.
    pub second: Option<Vec<Op>>,
}

impl Geometry {
    /// The size that it makes of `source`.
    pub fn size(&self, source: Size) -> Size {
        self.ops.iter().fold(source, |size, op| op.output_size(size))
    }

    /// Whether it leaves out or warps a part of an image of `source`.
    pub fn cuts_or_warps(&self, source: Size) -> bool {
        pixel_map::with_inputs(&self.ops, source).any(|(op, size)| {
            matches!(op, Op::Affine(_)) || matches!(op, Op::Crop(rect) if rect.size() != size)
        })
    }

    /// Puts in front the operations that turn a file of this EXIF orientation upright.
    #[must_use]
    pub fn oriented(mut self, orientation: u8) -> Self {
        for ops in [&mut self.ops].into_iter().chain(&mut self.second) {
            ops.splice(..0, Op::orienting(orientation));
        }
        self
    }

    fn second(&self) -> &[Op] {
        self.second.as_ref().unwrap_or(&self.ops)
    }
}

/// What the numbers of a [`Raster`] mean.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Dense {
    /// Class numbers. `fill` is the class of pixels outside the image.
    Mask {
        fill: i64,
        remap: Option<Arc<Remap>>,
        nearest: Nearest,
    },
    Depth {
        scale: f32,
    },
    Flow {
        scale: f32,
    },
}

impl Dense {
    /// The same, for a plane that [`to_plane`](Self::to_plane) has written.
    #[must_use]
    pub fn of_plane(&self) -> Self {
        match *self {
            Self::Mask { fill, nearest, .. } => Self::Mask { fill, remap: None, nearest },
            Self::Depth { .. } | Self::Flow { .. } => self.clone(),
        }
    }

    /// The type and shape of a result of `size`.
    pub fn field(&self, Size { height, width }: Size) -> (DType, Vec<usize>) {
        match self {
            Self::Mask { .. } => (DType::I64, vec![height, width]),
            Self::Depth { .. } => (DType::F32, vec![height, width]),
            Self::Flow { .. } => (DType::F32, vec![2, height, width]),
        }
    }

    /// How many of the file's channels are read.
    fn planes(&self, raster: &Raster) -> Result<usize, ImageError> {
        let Element { number, bits, .. } = raster.cells.element;
        match (self, raster.cells.channels, number) {
            (Self::Flow { .. }, 2.., Number::Float) => Ok(2),
            (Self::Flow { .. }, 3.., Number::Unsigned) if bits == 16 => Ok(3),
            (Self::Flow { .. }, channels, _) => Err(ImageError::Unfit(format!(
                "it has {channels} channels of {bits} bits, so it may be a picture of flow but is \
                 none; give the .flo, PFM, .npy or 16-bit KITTI PNG file"
            ))),
            (Self::Mask { .. } | Self::Depth { .. }, 2, Number::Float) => {
                Err(ImageError::Unfit("it has two channels of floats; load it as flow".into()))
            }
            (Self::Mask { .. } | Self::Depth { .. }, 1 | 2, _) => Ok(1),
            (Self::Mask { .. } | Self::Depth { .. }, _, _) => Ok(3),
        }
    }

    /// What [`execute`](Self::execute) needs, or why the file cannot be of this kind.
    pub fn memory(&self, raster: &Raster, views: &[Geometry]) -> Result<Memory, ImageError> {
        let scratch =
            raster.size.area().saturating_mul(4 * self.planes(raster)?).next_multiple_of(64);
        let heap = views
            .iter()
            .map(|view| PixelMap::heap_bytes(&view.ops, raster.size))
            .max()
            .unwrap_or(0);
        Ok(raster.memory.plus(Memory { scratch, heap }))
    }

    /// Decodes the file once, and writes every view. `outputs` has a field for each view. For flow,
    /// a second field for each view may follow, which gets the mask of valid vectors.
    ///
    /// With `overlays`, a mask or depth leaves the pixels outside its picture as they are.
    pub fn execute(
        &self,
        (raster, bytes): (&Raster, &[u8]),
        views: &[Geometry],
        overlays: bool,
        scratch: &mut [u8],
        outputs: &mut [&mut [u8]],
    ) -> Result<(), ImageError> {
        let size = raster.size;
        let planes = self.decode(raster, bytes, scratch)?;
        let (outputs, validities) = outputs.split_at_mut(views.len());
        // All of the file is looked at, so that whether it loads does not depend on the crop.
        if matches!(self, Self::Flow { .. }) && validities.is_empty() {
            let unknown = planes[..size.area()].iter().filter(|u| u.is_nan()).count();
            if unknown > 0 {
                return Err(ImageError::Unfit(format!(
                    "{unknown} of its vectors are unknown, and would pass for no motion; give the \
                     flow valid=\"valid\", which adds a field that tells them apart"
                )));
            }
        }
        let mut validities = validities.iter_mut().map(|field| &mut **field);
        for (view, output) in views.iter().zip(outputs) {
            match *self {
                Self::Mask { fill, ref remap, .. } => {
                    let outside = (!overlays).then_some(fill);
                    match remap {
                        None => {
                            self.pick(planes, size, view, output, outside, |class| class as i64)
                        }
                        Some(remap) => self.pick(planes, size, view, output, outside, |class| {
                            remap.get(class as i64)
                        }),
                    }
                }
                Self::Depth { scale } => {
                    let outside = (!overlays).then_some(0.0);
                    self.pick(planes, size, view, output, outside, |depth| depth * scale);
                }
                Self::Flow { scale } => {
                    let flow = flow::Flow {
                        planes,
                        size,
                        is_sparse: planes.len() == 3 * size.area(),
                        scale,
                    };
                    flow.render(view, cast_slice_mut(output), validities.next());
                }
            }
        }
        Ok(())
    }

    /// Applies `geometry` to a mask or to unscaled depth, and writes the result to `plane`: as bytes
    /// if every value fits in one, and otherwise as floats. `plane` must have room for floats.
    /// Returns how many bytes it has used.
    pub fn to_plane(
        &self,
        (raster, bytes): (&Raster, &[u8]),
        geometry: &Geometry,
        scratch: &mut [u8],
        plane: &mut [u8],
    ) -> Result<usize, ImageError> {
        let (fill, remap) = match self {
            Self::Mask { fill, remap, .. } => (*fill as f32, remap.as_deref()),
            Self::Depth { .. } | Self::Flow { .. } => (0.0, None),
        };
        let convert = |value: f32| remap.map_or(value, |remap| remap.get(value as i64) as f32);
        self.pick(
            self.decode(raster, bytes, scratch)?,
            raster.size,
            geometry,
            plane,
            Some(fill),
            convert,
        );
        let is_a_byte = |value: &f32| f32::from(nearest_byte(*value)).to_bits() == value.to_bits();
        if !cast_slice_mut(plane).iter().all(is_a_byte) {
            return Ok(plane.len());
        }
        for at in 0..plane.len() / 4 {
            plane[at] = nearest_byte(bytemuck::pod_read_unaligned(&plane[4 * at..][..4]));
        }
        Ok(plane.len() / 4)
    }

    fn decode<'a>(
        &self,
        raster: &Raster,
        bytes: &[u8],
        scratch: &'a mut [u8],
    ) -> Result<&'a [f32], ImageError> {
        let size = raster.size;
        let len = raster.size.area() * self.planes(raster)?;
        let (planes, scratch) = scratch.split_at_mut((4 * len).next_multiple_of(64));
        let planes = &mut cast_slice_mut(planes)[..len];
        raster.decode(bytes, scratch, planes)?;
        match self {
            Self::Flow { .. } => flow::standardise(planes, size.area()),
            Self::Mask { .. } | Self::Depth { .. } => self.check(raster, planes)?,
        }
        Ok(planes)
    }

    /// All of the file is looked at, so that whether it loads does not depend on the crop.
    fn check(&self, raster: &Raster, planes: &[f32]) -> Result<(), ImageError> {
        let (first, others) = planes.split_at(raster.size.area());
        let place = |at: usize| {
            format!("at row {}, column {}", at / raster.size.width, at % raster.size.width)
        };
        let differs =
            |plane: &[f32]| first.iter().zip(plane).position(|(a, b)| a.to_bits() != b.to_bits());
        if let Some(at) = others.chunks(first.len()).find_map(differs) {
            let colour: Vec<f32> = planes.iter().skip(at).step_by(first.len()).copied().collect();
            let meaning =
                if matches!(self, Self::Mask { .. }) { "class numbers" } else { "depths" };
            return Err(ImageError::Unfit(format!(
                "it holds colours in place of {meaning}, such as {colour:?} {}; map each colour to \
                 its number, and save those as a grey or palette PNG",
                place(at)
            )));
        }
        let Element { number, bits, .. } = raster.cells.element;
        let may_be_unfit =
            matches!(self, Self::Mask { .. }) && (number == Number::Float || bits > 16);
        let is_a_class = |value: &f32| value.abs() < MAX_CLASS && value.fract() == 0.0;
        if may_be_unfit && let Some(at) = first.iter().position(|value| !is_a_class(value)) {
            return Err(ImageError::Unfit(format!(
                "it holds {} {}, but classes are whole numbers below {MAX_CLASS}; load it as depth, or renumber it",
                first[at],
                place(at)
            )));
        }
        Ok(())
    }

    /// Writes the nearest pixels of the first plane, and `outside` where there is none.
    fn pick<T: Pod>(
        &self,
        plane: &[f32],
        source: Size,
        view: &Geometry,
        output: &mut [u8],
        outside: Option<T>,
        convert: impl Fn(f32) -> T,
    ) {
        let write = |row: &mut [T], places: &[usize], values: &[f32]| {
            for (value, &place) in row.iter_mut().zip(places) {
                *value =
                    values.get(place).map_or(outside.unwrap_or(*value), |&found| convert(found));
            }
        };
        let nearest = match *self {
            Self::Mask { nearest, .. } => nearest,
            Self::Depth { .. } | Self::Flow { .. } => Nearest::Pillow,
        };
        let pixel_map = PixelMap::new(&view.ops, source, true, nearest);
        let mut places = vec![0; view.size(source).width];
        for (y, row) in cast_slice_mut::<u8, T>(output).chunks_mut(places.len()).enumerate() {
            match pixel_map.rows_and_columns() {
                Some([rows, columns]) if rows[y] == OUTSIDE => write(row, columns, &[]),
                Some([rows, columns]) => write(row, columns, &plane[rows[y] * source.width..]),
                None => {
                    pixel_map.row(y, &mut places);
                    write(row, &places, plane);
                }
            }
        }
    }
}
