"""The budget by the kernel's count: the peak resident memory of a child process."""

import pytest
from PIL import Image
from support import MEAN, MIB, STD, picture, run, step

TRAIN = [
    step("RandomResizedCrop", size=224),
    step("ToTensor"),
    step("Normalize", mean=MEAN, std=STD),
]


def allowance(threads):
    return (16 + threads) * MIB


def enlarged(height, width):
    return picture(300, 400).resize((width, height), Image.Resampling.NEAREST)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sizes")
    huge = enlarged(6124, 8165)
    huge.save(folder / "huge.jpg", progressive=True, subsampling=0)
    huge.save(folder / "huge.png", compress_level=1)
    for seed in range(20):
        picture(200 + 37 * seed, 900 - 31 * seed, seed).save(
            folder / f"{seed}.jpg", progressive=seed % 2
        )
    return folder


@pytest.mark.parametrize("stall", [0, 1500], ids=["eager", "stalled"])
@pytest.mark.parametrize("threads", [1, 32])
@pytest.mark.sampled(2)
def test_50_megapixel_files_among_small_ones(files, threads, stall):
    paths = sorted(files.iterdir()) * 5
    loader = {"threads": threads, "batch_size": 8, "shuffle": True, "prefetch_batches": 64}
    result = run(paths, TRAIN, budget=340 * MIB, loader=loader, stall=stall, pixels=False)
    assert sorted(result.column("indices")) == list(range(len(paths)))
    assert 280 * MIB < result.resident_growth <= 340 * MIB + allowance(threads)


@pytest.mark.parametrize("threads", [1, 32])
def test_a_stalled_consumer_fills_the_budget_and_no_more(files, threads):
    loader = {"threads": threads, "batch_size": 8, "prefetch_batches": 1000}
    result = run(
        [files / "0.jpg"] * 800, TRAIN, budget=48 * MIB, loader=loader, stall=1500, pixels=False
    )
    assert len(result.column("indices")) == 800
    assert result.resident_growth <= 48 * MIB + allowance(threads)


def smallest_budget(path, loader):
    [error] = run([path] * 2, TRAIN, budget=64 << 10, loader=loader, pixels=False).errors
    assert str(path) in error["error"]
    return error["required_bytes"]


@pytest.mark.parametrize("name", ["huge.jpg", "huge.png", "3.jpg", "4.jpg"])
def test_the_stated_budget_loads_the_sample_and_one_byte_less_is_refused(files, name):
    path, loader = files / name, {"threads": 8, "batch_size": 2, "on_error": "skip"}
    least = smallest_budget(path, loader)
    result = run([path] * 2, TRAIN, budget=least, loader=loader)
    assert len(result.images) == 2
    assert result.resident_growth <= least + allowance(8)
    [error] = run([path] * 2, TRAIN, budget=least - 1, loader=loader).errors
    assert error["required_bytes"] == least


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("a.webp", "RGB", {"method": 0}),
        ("a.webp", "RGBA", {"method": 0}),
        ("a.webp", "RGB", {"lossless": True, "method": 0, "quality": 0}),
        (
            "a.webp",
            "RGBA",
            {"method": 0, "save_all": True, "append_images": [enlarged(2000, 2600)]},
        ),
        ("a.gif", "L", {}),
        ("a.tif", "RGB", {"compression": "tiff_lzw", "strip_size": 1 << 30}),
        ("a.tif", "RGB", {"compression": "jpeg", "strip_size": 1 << 30}),
        ("a.bmp", "RGB", {}),
        ("a.ppm", "RGB", {}),
    ],
)
@pytest.mark.sampled(2)
def test_what_decoders_allocate_is_counted_and_not_kept_by_each_thread(
    tmp_path, name, mode, options
):
    """These sizes are below glibc's mmap threshold, so freed blocks would stay in the arenas."""
    path, image = tmp_path / name, enlarged(2000, 2600).convert(mode)
    if mode == "RGBA":
        image.putalpha(image.getchannel(0))
    image.save(path, **options)
    loader = {"threads": 16, "batch_size": 2}
    budget = smallest_budget(path, loader) + 4 * MIB
    result = run([path] * 20, TRAIN, budget=budget, loader=loader, pixels=False)
    assert len(result.column("indices")) == 20
    assert result.resident_growth <= budget + allowance(16)
