//! Tensors share the batch's memory, and keep it alive.

use forkless::{transforms::ToTensor, *};
use forkless_tch::{IntoTensor, IntoTensors};
use tch::Kind;

/// Picture `n` of 50 has the one colour (n, 51, 255).
fn loader(dtype: DType, budget: &Budget) -> (tempfile::TempDir, DataLoader) {
    let folder = tempfile::tempdir().unwrap();
    for n in 0..50u8 {
        let file = [&b"P6 4 2 255 "[..], &[n, 51, 255].repeat(8)].concat();
        std::fs::write(folder.path().join(format!("{n:02}.ppm")), file).unwrap();
    }
    let dataset = ImageDataset::folder(folder.path()).dtype(dtype);
    let dataset = if dtype == DType::U8 { dataset } else { dataset.transform(ToTensor::new()) };
    (
        folder,
        DataLoader::builder(dataset.open(budget).unwrap(), budget).batch_size(2).build().unwrap(),
    )
}

fn held_bytes(loader: &DataLoader) -> u64 {
    loader
        .stats()
        .bytes_by_owner
        .iter()
        .filter(|owner| owner.0 == "delivered batches")
        .map(|owner| owner.1)
        .sum()
}

#[test]
fn every_type_arrives_as_torch_would_compute_it() {
    let (_folder, bytes) = loader(DType::U8, &Budget::default());
    let [pixels, labels] = bytes.iter().nth(3).unwrap().unwrap().into_tensors();
    assert_eq!((pixels.size(), pixels.int64_value(&[1, 0, 1, 3])), (vec![2, 3, 2, 4], 7));
    assert_eq!((pixels.kind(), labels.kind(), labels.size()), (Kind::Uint8, Kind::Int64, vec![2]));
    for (dtype, kind) in
        [(DType::F32, Kind::Float), (DType::F16, Kind::Half), (DType::BF16, Kind::BFloat16)]
    {
        let (_folder, loader) = loader(dtype, &Budget::default());
        let [images, _] = loader.iter().nth(3).unwrap().unwrap().into_tensors();
        assert_eq!(images.kind(), kind);
        assert!(images.equal(&(pixels.to_kind(Kind::Float) / 255.0).to_kind(kind)), "{dtype}");
    }
}

#[test]
fn there_is_no_copy() {
    let (_folder, loader) = loader(DType::F32, &Budget::default());
    let field = loader.iter().next().unwrap().unwrap().into_fields().remove(0);
    let address = field.bytes().as_ptr();
    assert_eq!(field.into_tensor().data_ptr().cast_const().cast(), address);
}

#[test]
fn a_view_outlives_its_tensor_later_batches_and_the_loader() {
    let budget = Budget::new(1 << 20);
    let (_folder, loader) = loader(DType::U8, &budget);
    let view = {
        let [images, _] = loader.iter().nth(4).unwrap().unwrap().into_tensors();
        images.select(1, 0).get(1)
    };
    assert_eq!(loader.iter().map(Result::unwrap).count(), 25);
    assert!(held_bytes(&loader) > 0);
    drop(loader);
    assert_eq!(Vec::<u8>::try_from(view.flatten(0, 1)).unwrap(), [9; 8]);
}

#[test]
fn the_last_view_returns_the_bytes_from_any_thread() {
    let (_folder, loader) = loader(DType::F32, &Budget::new(1 << 20));
    let [images, _labels] = loader.iter().next().unwrap().unwrap().into_tensors();
    let loss = (&images * images.ones_like().set_requires_grad(true)).sum(Kind::Float);
    drop(images);
    assert!(held_bytes(&loader) > 0, "autograd has saved the images");
    std::thread::spawn(move || drop(loss)).join().unwrap();
    assert_eq!(held_bytes(&loader), 0);
}

#[test]
fn boxes_come_as_a_tensor_for_each_sample() {
    let (folder, budget) = (tempfile::tempdir().unwrap(), Budget::default());
    for name in ["a.ppm", "b.ppm", "c.ppm"] {
        std::fs::write(folder.path().join(name), b"P6 2 2 255 abcdefghijkl").unwrap();
    }
    let boxes = [vec![[0.0, 0.0, 1.0, 2.0]; 2], vec![], vec![[1.0, 0.0, 2.0, 1.0]]];
    let columns = [Column::images("image", folder.path()), Column::boxes("boxes", boxes)];
    let records = Records::builder(columns).open(&budget).unwrap();
    let loader = DataLoader::builder(records, &budget).batch_size(3).build().unwrap();
    let fields = loader.iter().next().unwrap().unwrap().into_fields();
    let [images, boxes] = [0, 1].map({
        let mut fields = fields.into_iter();
        move |_| fields.next().unwrap().into_sample_tensors()
    });
    assert!(images.iter().map(|image| image.size()).eq([[3, 2, 2]; 3]));
    assert!(boxes.iter().map(|boxes| boxes.size()).eq([[2, 4], [0, 4], [1, 4]]));
    assert_eq!(boxes[2].double_value(&[0, 2]), 2.0);
}

#[test]
fn the_cuda_library_is_loaded_if_libtorch_has_one() {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let cpu_library = maps.lines().find(|line| line.ends_with("/libtorch_cpu.so")).unwrap();
    let cuda_library = cpu_library[cpu_library.find('/').unwrap()..].replace("_cpu.so", "_cuda.so");
    assert_eq!(maps.contains(&cuda_library), std::path::Path::new(&cuda_library).exists());
}
