//! The kernels one at a time.

use std::io::Cursor;

use criterion::Criterion;
use fast_image_resize::{self as fir, images::TypedImage, images::TypedImageRef, pixels::U8x3};
use forkless_core::{DType, Rng};
use forkless_vision::{
    Chain, Channels, ColorJitter, GaussianBlur, Interpolation, Layout, MAX_PIXELS, Op, Plan,
    RandomRotation, Rect, Size, Source, Tone, Transform, execute, memory, probe,
};

const PHOTO: Size = Size { height: 375, width: 500 };
const CROP: Size = Size { height: 224, width: 224 };

fn pixels(size: Size) -> Vec<u8> {
    let mut rng = Rng::new(0);
    (0..size.area() * 3).map(|at| (at / 3 % size.width / 3) as u8 + rng.below(30) as u8).collect()
}

fn time(criterion: &mut Criterion, name: &str, source: Source<'_>, plan: &Plan) {
    let (mut scratch, mut output) =
        (vec![0; memory(source, plan).scratch], vec![0; plan.output_bytes()]);
    criterion.bench_function(name, |b| {
        b.iter(|| execute(source, plan, &mut scratch, &mut output).unwrap())
    });
}

fn decode(criterion: &mut Criterion) {
    let mut jpeg = Vec::new();
    jpeg_encoder::Encoder::new(&mut jpeg, 95)
        .encode(&pixels(PHOTO), 500, 375, jpeg_encoder::ColorType::Rgb)
        .unwrap();
    let header = probe(&mut Cursor::new(&jpeg), jpeg.len() as u64, false, MAX_PIXELS).unwrap();
    let mut plan = Plan::new(PHOTO, Channels::Rgb);
    time(criterion, "jpeg/whole", Source::File(&header, &jpeg), &plan);
    plan.ops.push(Op::Crop(Rect::new(75, 138, CROP)));
    time(criterion, "jpeg/middle", Source::File(&header, &jpeg), &plan);
}

/// forkless's figures include copying the pixels in and out, and the other crate's do not.
fn resize(criterion: &mut Criterion) {
    let photo = pixels(PHOTO);
    for (name, ours, theirs) in [
        ("bilinear", Interpolation::Bilinear, fir::FilterType::Bilinear),
        ("bicubic", Interpolation::Bicubic, fir::FilterType::CatmullRom),
    ] {
        let plan = Plan { ops: vec![Op::Resize(CROP, ours)], ..Plan::new(PHOTO, Channels::Rgb) };
        time(criterion, &format!("resize/{name}"), Source::Pixels(&photo), &plan);

        let source = TypedImageRef::<U8x3>::from_buffer(500, 375, &photo).unwrap();
        let (mut resizer, mut target) = (fir::Resizer::new(), TypedImage::new(224, 224));
        let options = fir::ResizeOptions::new().resize_alg(fir::ResizeAlg::Convolution(theirs));
        criterion.bench_function(&format!("resize/{name}, fast_image_resize"), |b| {
            b.iter(|| resizer.resize_typed(&source, &mut target, &options).unwrap());
        });
    }
}

fn store(criterion: &mut Criterion) {
    let (crop, mut plan) = (pixels(CROP), Plan::new(CROP, Channels::Rgb));
    plan.ops.push(Op::FlipHorizontal);
    for dtype in [DType::U8, DType::F32, DType::BF16] {
        for layout in [Layout::Chw, Layout::Hwc] {
            (plan.output.dtype, plan.output.layout) = (dtype, layout);
            time(criterion, &format!("store/{dtype} {layout:?}"), Source::Pixels(&crop), &plan);
        }
        plan.output.tones =
            [Tone::DivideBy255, Tone::Normalize { mean: [0.5; 3], std: [0.2; 3] }].into();
    }
}

fn augment(criterion: &mut Criterion) {
    let crop = pixels(CROP);
    let rotation =
        |interpolation| RandomRotation::new([10.0, 10.0]).interpolation(interpolation).into();
    let steps: [(&str, Transform); 7] = [
        ("contrast", ColorJitter::new().contrast(0.4).into()),
        ("saturation", ColorJitter::new().saturation(0.4).into()),
        ("hue", ColorJitter::new().hue(0.1).into()),
        ("blur", GaussianBlur::new(23).sigma(2.0).into()),
        ("nearest warp", rotation(Interpolation::Nearest)),
        ("bilinear warp", rotation(Interpolation::Bilinear)),
        ("bicubic warp", rotation(Interpolation::Bicubic)),
    ];
    for (name, step) in steps {
        let chain = Chain::new(vec![step], Channels::Rgb, None, Layout::Hwc).unwrap();
        let views = chain.draw(CROP, 0, &mut Rng::new(0)).unwrap();
        time(criterion, &format!("augment/{name}"), Source::Pixels(&crop), &views[0][0].plan);
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    for group in [decode, resize, store, augment] {
        group(&mut criterion);
    }
    criterion.final_summary();
}
