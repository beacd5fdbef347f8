//! Trains a small convolutional net on a folder of pictures. Training and validation share a budget.
//!
//!     train TRAIN_FOLDER [VALIDATION_FOLDER] [EPOCHS]
//!
//! Without a validation folder of its own, every fifth picture is held out of training.

use std::{env, fs};

use anyhow::{Context, Result, ensure};
use forkless::{
    Budget, ByteSize, Column, DataLoader, Dataset, ImageDataset, OnError, Records, RecordsBuilder,
    transforms::*,
};
use forkless_tch::IntoTensors;
use tch::{
    Device,
    nn::{self, ModuleT, OptimizerConfig},
};

/// Small, so that a CPU trains the net in seconds.
const SIDE: usize = 64;
const HELD_OUT_EVERY: u64 = 5;

fn main() -> Result<()> {
    let train_folder =
        env::args().nth(1).context("usage: train TRAIN_FOLDER [VALIDATION_FOLDER] [EPOCHS]")?;
    let validation_folder = env::args().nth(2).unwrap_or(train_folder.clone());
    let epochs: u32 = env::args().nth(3).map_or(Ok(5), |epochs| epochs.parse())?;

    let budget: Budget = "256MiB".parse()?;
    let train = ImageDataset::folder(&train_folder).open(&budget)?;
    let classes = train.classes().len();
    ensure!(
        classes > 1,
        "there are no classes to tell apart. Put each class's pictures in a subfolder"
    );
    let (train, validation) = if fs::canonicalize(&validation_folder)?
        == fs::canonicalize(&train_folder)?
    {
        (part(&train, |at| at % HELD_OUT_EVERY != 0), part(&train, |at| at % HELD_OUT_EVERY == 0))
    } else {
        let validation =
            ImageDataset::folder(validation_folder).classes(train.classes()).open(&budget)?;
        (part(&train, |_| true), part(&validation, |_| true))
    };

    let normalize = Normalize::new([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]);
    let train = train
        .transform(RandomResizedCrop::new(SIDE))
        .transform(RandomHorizontalFlip::default())
        .transform(ToTensor::new())
        .transform(normalize.clone())
        .open(&budget)?;
    let validation = validation
        .transform(Resize::new(SIDE * 8 / 7))
        .transform(CenterCrop::new(SIDE))
        .transform(ToTensor::new())
        .transform(normalize)
        .open(&budget)?;
    let (train_len, validation_len) = (train.len(), validation.len());
    let train = DataLoader::builder(train, &budget)
        .batch_size(32)
        .shuffle(true)
        .on_error(OnError::Skip)
        .build()?;
    let validation =
        DataLoader::builder(validation, &budget).batch_size(64).on_error(OnError::Skip).build()?;

    tch::manual_seed(0);
    let device = Device::cuda_if_available();
    let weights = nn::VarStore::new(device);
    let net = convolutional_net(&weights.root(), classes as i64);
    let mut optimizer = nn::Adam::default().build(&weights, 3e-3)?;

    for epoch in 1..=epochs {
        let mut loss_sum = 0.0;
        for batch in &train {
            let [images, labels] = batch?.into_tensors();
            let loss = net
                .forward_t(&images.to(device), true)
                .cross_entropy_for_logits(&labels.to(device));
            optimizer.backward_step(&loss);
            loss_sum += f64::try_from(&loss)?;
        }

        let (mut correct, mut seen) = (0.0, 0.0);
        for batch in &validation {
            let [images, labels] = batch?.into_tensors();
            let logits = tch::no_grad(|| net.forward_t(&images.to(device), false));
            correct += f64::try_from(logits.accuracy_for_logits(&labels.to(device)))?
                * labels.numel() as f64;
            seen += labels.numel() as f64;
        }
        let (loss, accuracy) = (loss_sum / train.len() as f64, correct / seen);
        println!("epoch {epoch}: loss {loss:.3} validation accuracy {accuracy:.2}");
    }

    println!("{train_len} pictures for training, and {validation_len} others for validation");
    for error in train.errors().iter().chain(&validation.errors()) {
        eprintln!("skipped: {error}");
    }
    println!(
        "the training and validation loaders together used at most {} of {}",
        ByteSize(budget.peak_bytes()),
        ByteSize(budget.limit_bytes())
    );
    Ok(())
}

/// The pictures whose numbers are chosen, with their labels.
fn part(pictures: &ImageDataset, is_chosen: fn(u64) -> bool) -> RecordsBuilder {
    let chosen = (0..pictures.len()).filter(|&at| is_chosen(at));
    let (paths, labels): (Vec<_>, Vec<_>) =
        chosen.filter_map(|at| pictures.path(at).zip(pictures.label(at))).unzip();
    Records::builder([Column::images("image", paths), Column::integers("label", &labels)])
}

fn convolutional_net(path: &nn::Path, classes: i64) -> impl ModuleT + use<> {
    let halving = nn::ConvConfig { stride: 2, padding: 1, bias: false, ..Default::default() };
    let mut net = nn::seq_t();
    for (from, to) in [(3, 16), (16, 32), (32, 64)] {
        net = net
            .add(nn::conv2d(path / format!("conv{to}"), from, to, 3, halving))
            .add(nn::batch_norm2d(path / format!("norm{to}"), to, Default::default()))
            .add_fn(|x| x.relu());
    }
    net.add_fn(|x| x.adaptive_avg_pool2d([1, 1]).flat_view()).add(nn::linear(
        path / "head",
        64,
        classes,
        Default::default(),
    ))
}
