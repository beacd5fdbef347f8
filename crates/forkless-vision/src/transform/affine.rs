//! Rotations and other affine warps, drawn as torchvision draws them.

use forkless_core::Rng;
use serde::{Deserialize, Serialize};

use super::{
    arguments::{MAX_SIDE, Numbers, check_range, nearest, require},
    step::{SimpleStep, WorksOn},
};
use crate::{Affine, ImageError, Interpolation, Matrix, Op, Plan, Size, random::within};

/// How a warp samples, and what it shows outside the image.
#[derive(Clone, Copy)]
pub(super) struct Sampling {
    pub interpolation: Interpolation,
    pub fill: [u8; 3],
}

impl Sampling {
    pub fn new(interpolation: Interpolation, fill: &Numbers<u8>) -> Self {
        Self { interpolation, fill: fill.cycled() }
    }

    pub fn check(
        interpolation: Interpolation,
        fill: &Numbers<u8>,
        channels: usize,
    ) -> Result<(), String> {
        use Interpolation::{Bicubic, Bilinear, Nearest};
        require(matches!(interpolation, Nearest | Bilinear | Bicubic), || {
            "its interpolation must be nearest, bilinear or bicubic".into()
        })?;
        fill.check_per_channel("fill", channels)
    }

    pub fn warp(self, plan: &mut Plan, to_source: Matrix, size: Size) {
        if to_source == Matrix::IDENTITY && size == plan.size() {
            return;
        }
        plan.ops.push(Op::Affine(Affine {
            to_source,
            size,
            interpolation: self.interpolation,
            fill: self.fill,
        }));
    }

    /// Anticlockwise, as Pillow's `rotate`.
    pub fn rotate(self, plan: &mut Plan, degrees: f64, expand: bool, centre: Option<[f64; 2]>) {
        let mut size = plan.size();
        let degrees = degrees.rem_euclid(360.0);
        let may_turn = expand || size.height == size.width || degrees == 180.0;
        let orientation =
            [(90.0, 8), (180.0, 3), (270.0, 6)].into_iter().find(|turn| turn.0 == degrees);
        if let Some((_, orientation)) = orientation
            && may_turn
            && centre.is_none()
        {
            return plan.ops.extend(Op::orienting(orientation));
        }
        let (height, width) = (size.height as f64, size.width as f64);
        let [x, y] = centre.unwrap_or([width / 2.0, height / 2.0]);
        let (sin, cos) = degrees.to_radians().sin_cos();
        let [sin, cos] = [sin, cos].map(|value| (value * 1e15).round() / 1e15);
        let mut matrix = Matrix::shift(-x, -y).then(Matrix([cos, -sin, x, sin, cos, y]));
        if expand {
            let corners = [[0.0, 0.0], [width, 0.0], [width, height], [0.0, height]]
                .map(|at| matrix.apply(at));
            let [across, down] = [0, 1].map(|axis| {
                let ends = corners.map(|corner| corner[axis]).into_iter();
                ends.clone().fold(f64::MIN, f64::max).ceil() - ends.fold(f64::MAX, f64::min).floor()
            });
            matrix = Matrix::shift((width - across) / 2.0, (height - down) / 2.0).then(matrix);
            size = Size::new(down as usize, across as usize);
        }
        self.warp(plan, matrix, size);
    }
}

pub(super) fn check_degrees(name: &str, degrees: &Numbers<f64>) -> Result<(), String> {
    degrees.check_spread(name, 0.0, -1e6..=1e6)
}

/// Rounds the draw to single precision, as torchvision does. Even when the range is one fixed value,
/// that rounding can move a pixel.
fn draw_as_f32(range: [f64; 2], rng: &mut Rng) -> f64 {
    f64::from(within(range, rng) as f32)
}

fn check_centre(centre: Option<[f64; 2]>) -> Result<(), String> {
    require(centre.iter().flatten().all(|at| at.abs() <= MAX_SIDE as f64), || {
        format!("center is {centre:?}, but must be an x and a y in pixels")
    })
}

/// Rotates anticlockwise by a random angle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RandomRotation {
    degrees: Numbers<f64>,
    #[serde(default = "nearest")]
    interpolation: Interpolation,
    #[serde(default)]
    expand: bool,
    center: Option<[f64; 2]>,
    #[serde(default)]
    fill: Numbers<u8>,
}

impl RandomRotation {
    /// `degrees` is the most in either direction, or `[least, most]`.
    pub fn new(degrees: impl Into<Numbers<f64>>) -> Self {
        Self {
            degrees: degrees.into(),
            interpolation: nearest(),
            expand: false,
            center: None,
            fill: Numbers::default(),
        }
    }

    setters! {
        /// Nearest, which is the default, bilinear or bicubic.
        interpolation: Interpolation,
        /// Enlarges the result to hold the whole image. By default the size stays.
        expand: bool,
        /// The x and y to turn about. The default is the middle.
        center: [f64; 2],
        /// The colour outside the image. The default is black.
        fill: Numbers<u8>,
    }
}

impl SimpleStep for RandomRotation {
    fn validate(&self, channels: usize) -> Result<(), String> {
        check_degrees("degrees", &self.degrees)?;
        check_centre(self.center)?;
        Sampling::check(self.interpolation, &self.fill, channels)
    }

    fn draw(&self, plan: &mut Plan, rng: &mut Rng) -> Result<(), ImageError> {
        let degrees = draw_as_f32(self.degrees.spread(0.0), rng);
        Sampling::new(self.interpolation, &self.fill).rotate(
            plan,
            degrees,
            self.expand,
            self.center,
        );
        Ok(())
    }

    fn works_on(&self) -> WorksOn {
        WorksOn::GeometryWithFill
    }
}

/// Rotates clockwise, shifts, scales and shears at random, keeping the size.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RandomAffine {
    degrees: Numbers<f64>,
    #[serde(default)]
    translate: [f64; 2],
    #[serde(default = "unscaled")]
    scale: [f64; 2],
    #[serde(default)]
    shear: Numbers<f64>,
    #[serde(default = "nearest")]
    interpolation: Interpolation,
    #[serde(default)]
    fill: Numbers<u8>,
    center: Option<[f64; 2]>,
}

fn unscaled() -> [f64; 2] {
    [1.0; 2]
}

impl RandomAffine {
    /// `degrees` is the most in either direction, or `[least, most]`.
    pub fn new(degrees: impl Into<Numbers<f64>>) -> Self {
        Self {
            degrees: degrees.into(),
            translate: [0.0; 2],
            scale: unscaled(),
            shear: Numbers::default(),
            interpolation: nearest(),
            fill: Numbers::default(),
            center: None,
        }
    }

    setters! {
        /// The greatest shift, as shares of the width and of the height. The default is none.
        translate: [f64; 2],
        /// The least and the greatest factor. The default is 1.
        scale: [f64; 2],
        /// Degrees along x, as for the rotation, or four numbers: the ranges along x and along y.
        shear: Numbers<f64>,
        /// Nearest, which is the default, bilinear or bicubic.
        interpolation: Interpolation,
        /// The colour outside the image. The default is black.
        fill: Numbers<u8>,
        /// The x and y that stay in place. The default is the middle.
        center: [f64; 2],
    }

    fn shears(&self) -> [Numbers<f64>; 2] {
        match *self.shear.as_slice() {
            [a, b, c, d] => [[a, b].into(), [c, d].into()],
            _ => [self.shear.clone(), Numbers::default()],
        }
    }
}

impl SimpleStep for RandomAffine {
    fn validate(&self, channels: usize) -> Result<(), String> {
        check_degrees("degrees", &self.degrees)?;
        self.shears()
            .iter()
            .try_for_each(|shear| shear.check_spread("shear", 0.0, -89.0..=89.0))?;
        check_range("scale", self.scale, 0.01..=100.0)?;
        require(self.translate.iter().all(|share| (0.0..=1.0).contains(share)), || {
            format!("translate is {:?}, but must be two numbers from 0 to 1", self.translate)
        })?;
        check_centre(self.center)?;
        Sampling::check(self.interpolation, &self.fill, channels)
    }

    fn draw(&self, plan: &mut Plan, rng: &mut Rng) -> Result<(), ImageError> {
        let size = plan.size();
        let sides = [size.width as f64, size.height as f64];
        let angle = draw_as_f32(self.degrees.spread(0.0), rng).to_radians();
        let [right, down] = [0, 1].map(|axis| {
            (sides[axis] * self.translate[axis] * rng.uniform(-1.0, 1.0)).round_ties_even()
        });
        let scale = draw_as_f32(self.scale, rng);
        let [along_x, along_y] =
            self.shears().map(|shear| draw_as_f32(shear.spread(0.0), rng).to_radians().tan());
        let [x, y] = self.center.unwrap_or(sides.map(|side| side / 2.0));
        let (sin, cos) = angle.sin_cos();
        // Each step undone, from the last to the first.
        let to_source = Matrix::shift(-x - right, -y - down)
            .then(Matrix([cos / scale, sin / scale, 0.0, -sin / scale, cos / scale, 0.0]))
            .then(Matrix([1.0, 0.0, 0.0, along_y, 1.0, 0.0]))
            .then(Matrix([1.0, along_x, x, 0.0, 1.0, y]));
        Sampling::new(self.interpolation, &self.fill).warp(plan, to_source, size);
        Ok(())
    }

    fn works_on(&self) -> WorksOn {
        WorksOn::GeometryWithFill
    }
}
