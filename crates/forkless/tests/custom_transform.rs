//! A user's own transform among the built-in ones.

use forkless::{transforms::*, *};

/// Puts the image above its negative.
struct OverNegative;

impl CustomTransform for OverNegative {
    fn output_size(&self, input: Size) -> Size {
        Size::new(2 * input.height, input.width)
    }

    fn apply(&self, input: Image<'_>, output: ImageMut<'_>, _: &mut Rng) -> Result<(), BoxError> {
        let values = input.pixels.iter().copied().chain(input.pixels.iter().map(|value| !value));
        output.pixels.iter_mut().zip(values).for_each(|(pixel, value)| *pixel = value);
        Ok(())
    }
}

struct Noise;

impl CustomTransform for Noise {
    fn apply(&self, _: Image<'_>, output: ImageMut<'_>, rng: &mut Rng) -> Result<(), BoxError> {
        output.pixels.fill_with(|| rng.next_u64() as u8);
        Ok(())
    }
}

fn load(transforms: Vec<Transform>, seed: u64) -> Batch {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.pgm"), b"P5 5 1 255 \x01\x02\x03\x04\x05").unwrap();
    let budget = Budget::new(1 << 20);
    let builder = transforms
        .into_iter()
        .fold(ImageDataset::folder(folder.path()), ImageDatasetBuilder::transform);
    let dataset = builder.channels(Channels::Gray).open(&budget).unwrap();
    DataLoader::builder(dataset, &budget)
        .seed(seed)
        .build()
        .unwrap()
        .iter()
        .next()
        .unwrap()
        .unwrap()
}

#[test]
fn built_in_transforms_run_before_between_and_after() {
    let custom = || Transform::custom(OverNegative);
    let flip = RandomHorizontalFlip::new(1.0).into();
    let batch = load(
        vec![CenterCrop::new([1, 3]).into(), custom(), flip, custom(), ToTensor::new().into()],
        0,
    );
    assert_eq!(batch["image"].shape(), [1, 1, 4, 3]);
    let expected =
        [4, 3, 2, 251, 252, 253, 251, 252, 253, 4, 3, 2].map(|value| value as f32 / 255.0);
    assert_eq!(batch["image"].values::<f32>(), expected);
}

#[test]
fn its_randomness_follows_the_seed() {
    let pixels = |seed| load(vec![Transform::custom(Noise)], seed)["image"].bytes().to_vec();
    assert_eq!(pixels(1), pixels(1));
    assert_ne!(pixels(1), pixels(2));
}
