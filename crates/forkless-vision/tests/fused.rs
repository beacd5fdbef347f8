//! The fast executor against the plain one, on random plans over every kind of JPEG.

mod support;

use forkless_core::{DType, Rng};
use forkless_vision::*;
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use support::*;

fn random_plan(source: Size, rng: &mut Rng) -> Plan {
    let mut below = |bound: usize| rng.below(bound as u64) as usize;
    let mut plan = Plan::new(source, [Channels::Rgb, Channels::Rgb, Channels::Gray][below(3)]);
    for _ in 0..below(6) {
        let size = plan.size();
        plan.ops.push(match below(14) {
            0..=2 => {
                let crop = Size::new(1 + below(size.height), 1 + below(size.width));
                Op::Crop(Rect::new(
                    below(size.height - crop.height + 1),
                    below(size.width - crop.width + 1),
                    crop,
                ))
            }
            3..=5 => {
                let filters = [
                    Interpolation::Nearest,
                    Interpolation::Bilinear,
                    Interpolation::Bicubic,
                    Interpolation::Lanczos,
                    Interpolation::OpencvLinear,
                ];
                let [height, width] = [size.height, size.width]
                    .map(|side| if below(6) == 0 { side } else { 1 + below(70) });
                Op::Resize(Size::new(height, width), filters[below(5)])
            }
            6 | 7 => [Op::FlipHorizontal, Op::FlipVertical, Op::Transpose][below(3)].clone(),
            9 | 10 => {
                let mut near =
                    |centre: f64, reach: f64| centre + reach * (below(2001) as f64 / 1000.0 - 1.0);
                let mut to_source = Matrix([
                    near(1.0, 1.5),
                    near(0.0, 1.0),
                    near(0.0, 30.0),
                    near(0.0, 1.0),
                    near(1.0, 1.5),
                    near(0.0, 30.0),
                ]);
                if below(4) == 0 {
                    (to_source.0[1], to_source.0[3]) = (0.0, 0.0);
                }
                let interpolation =
                    [Interpolation::Nearest, Interpolation::Bilinear, Interpolation::Bicubic]
                        [below(3)];
                Op::Affine(Affine {
                    to_source,
                    size: Size::new(1 + below(70), 1 + below(70)),
                    interpolation,
                    fill: [4, 5, 6],
                })
            }
            11 | 12 => {
                use Colour::*;
                let colours = [
                    Invert,
                    Contrast(1.4),
                    Saturation(0.3),
                    Hue(40),
                    AutoContrast,
                    Equalize,
                    Permute([2, 0, 1]),
                ];
                Op::Colour(colours[below(colours.len())])
            }
            13 => {
                let reach = Size::new(below(size.height.min(9)), below(size.width.min(9)));
                Op::Filter([Filter::Sharpness(1.7), Filter::Blur { reach, sigma: 2.5 }][below(2)])
            }
            _ => {
                let [left, top, right, bottom] = [(); 4].map(|()| below(12));
                let modes = [
                    PaddingMode::Constant,
                    PaddingMode::Edge,
                    PaddingMode::Reflect,
                    PaddingMode::Symmetric,
                ];
                Op::Pad(Padding {
                    left,
                    top,
                    right,
                    bottom,
                    mode: modes[below(4)],
                    fill: [1, 2, 3],
                })
            }
        });
    }
    plan.output.dtype = [DType::U8, DType::F32, DType::F16, DType::BF16][below(4)];
    plan.output.layout = [Layout::Chw, Layout::Hwc][below(2)];
    plan.output.is_gray = below(8) == 0;
    if plan.output.dtype != DType::U8 {
        let tones =
            [Tone::DivideBy255, Tone::Normalize { mean: [0.4, 0.5, 0.6], std: [0.2, 0.3, 0.25] }];
        plan.output.tones = tones[..below(3)].into();
    }
    plan
}

fn kind() -> impl Strategy<Value = Jpeg> {
    let coding = prop::sample::select(vec![
        Coding::Baseline,
        Coding::Restarts,
        Coding::Progressive,
        Coding::Arithmetic,
        Coding::Lossless,
    ]);
    (0..7i32, coding, prop::bool::weighted(0.2)).prop_map(|(subsampling, coding, cmyk)| Jpeg {
        subsampling,
        coding,
        cmyk,
    })
}

proptest! {
    #![proptest_config(Config { cases: 2500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn on_pixels(height in 1..90usize, width in 1..90usize, seed: u64) {
        let mut rng = Rng::new(seed);
        let plan = random_plan(Size::new(height, width), &mut rng);
        let pixels = noise(height * width * plan.channels.count(), &mut rng);
        let source = Source::Pixels(&pixels);
        prop_assert!(run(source, &plan).unwrap() == reference::execute(source, &plan).unwrap(), "{plan:?}");
    }

    #[test]
    fn on_jpeg_regions(height in 1..140usize, width in 1..200usize, kind in kind(), seed: u64) {
        let mut rng = Rng::new(seed);
        let file = kind.encode(Size::new(height, width), &mut rng);
        let header = header(&file).unwrap();
        let (source, plan) = (Source::File(&header, &file), random_plan(header.size, &mut rng));
        prop_assert!(run(source, &plan).unwrap() == reference::execute(source, &plan).unwrap(), "{plan:?}");
    }

    #[test]
    fn on_reduced_jpeg(height in 40..200usize, width in 40..300usize, kind in kind(), seed: u64) {
        let mut rng = Rng::new(seed);
        let file = kind.encode(Size::new(height, width), &mut rng);
        let mut header = header(&file).unwrap();
        let divisor = 2 << rng.below(3);
        let [top, left, below, right] = [0; 4].map(|_| rng.below(16) as usize);
        let crop = Size::new(height - top - below, width - left - right);
        let small = Size::new(crop.height / divisor, crop.width / divisor);
        let mut plan = random_plan(small, &mut rng);
        plan.source = header.size;
        plan.ops.splice(..0, [Op::Crop(Rect::new(top, left, crop)), Op::Resize(small, Interpolation::Bilinear)]);
        reduce(&mut header, &mut [&mut plan]);
        prop_assert_eq!(header.size.width == width, kind.coding == Coding::Lossless);
        let source = Source::File(&header, &file);
        prop_assert!(run(source, &plan).unwrap() == reference::execute(source, &plan).unwrap(), "{plan:?}");
    }

    /// No encoder here writes such factors, so they are patched in. The picture is then noise, but
    /// a region of it must still equal the whole.
    #[test]
    fn on_oddly_subsampled_jpeg(factors in prop::sample::select(vec![[0x31, 0x11, 0x11], [0x22, 0x21, 0x12], [0x11, 0x22, 0x11], [0x42, 0x11, 0x11], [0x23, 0x11, 0x21]]), seed: u64) {
        let mut rng = Rng::new(seed);
        let mut file = Jpeg::default().encode(Size::new(70, 130), &mut rng);
        let frame = find(&file, &[0xff, 0xc0]);
        (0..3).for_each(|component| file[frame + 11 + 3 * component] = factors[component]);
        let header = header(&file).unwrap();
        let (source, plan) = (Source::File(&header, &file), random_plan(header.size, &mut rng));
        prop_assert!(run(source, &plan).unwrap() == reference::execute(source, &plan).unwrap(), "{plan:?}");
    }

    /// libjpeg smooths the blocks of a progression that stops early, from their neighbours.
    #[test]
    fn on_an_unfinished_progression(scans in 1..6usize, subsampling in 0..4i32, seed: u64) {
        let mut rng = Rng::new(seed);
        let kind = Jpeg { subsampling, coding: Coding::Progressive, cmyk: false };
        let mut file = kind.encode(Size::new(90, 170), &mut rng);
        file.truncate(memchr::memmem::find_iter(&file, &[0xff, 0xda]).nth(scans).unwrap());
        file.extend([0xff, 0xd9]);
        let header = header(&file).unwrap();
        let (source, plan) = (Source::File(&header, &file), random_plan(header.size, &mut rng));
        prop_assert!(run(source, &plan).unwrap() == reference::execute(source, &plan).unwrap(), "{plan:?}");
    }
}
