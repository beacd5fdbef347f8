"""Batches of unequal samples, of several views, and mixed ones."""

import collections

import numpy as np
import pytest
import timm.data
import torch
from PIL import Image
from scipy import stats
from support import assert_same
from support.videos import X264, encode, numbered, numbers_shown, sequential, video_list
from torchvision import datasets
from torchvision import transforms as v1
from torchvision.transforms import v2

import forkless
from forkless import Boxes, DataLoader, ImageFolder, Images, Info, Masks, PerBox, Records, Videos
from forkless import transforms as t
from forkless.frames import Clips, Window


def unchanged(value):
    return value


@pytest.fixture(scope="module")
def detection(photos, tmp_path_factory):
    paths, masks = sorted(photos.rglob("*.jpg")), tmp_path_factory.mktemp("masks")
    for path in paths:
        Image.open(path).getchannel(1).save(masks / f"{path.stem}.png")
    return {
        "image": Images(paths),
        "mask": Masks([masks / f"{path.stem}.png" for path in paths], fill=-1),
        "boxes": Boxes([[[at, 2, 40, 50]] * (at % 4) for at in range(24)]),
        "labels": PerBox([[at] * (at % 4) for at in range(24)]),
        "tokens": [list(range(1, 1 + at % 5)) for at in range(24)],
        "size": Info("size"),
        "path": Info("path"),
    }


@pytest.mark.parametrize("unequal", ["pad", "list"])
@pytest.mark.parametrize("output", ["torch", "numpy"])
def test_unequal_samples(detection, unequal, output):
    records, options = Records(detection, t.ToTensor()), {"unequal": unequal, "output": output}
    batches = list(DataLoader(records, 5, num_workers=3, **options))
    for start, batch in zip(range(0, 24, 5), batches, strict=True):
        samples = [records[at] for at in range(start, min(start + 5, 24))]
        for name, fill in [
            ("image", 0),
            ("mask", -1),
            ("tokens", 0),
            ("boxes", None),
            ("labels", None),
        ]:
            expected = [sample[name].numpy() for sample in samples]
            if unequal == "pad" and fill is not None:
                most = np.max([array.shape for array in expected], 0)
                expected = [
                    np.pad(a, [(0, more) for more in most - a.shape], constant_values=fill)
                    for a in expected
                ]
            assert isinstance(batch[name], list) == (unequal == "list" or fill is None)
            assert_same([np.asarray(row) for row in batch[name]], expected)
        assert batch["size"].tolist() == [list(sample["mask"].shape) for sample in samples]
    in_python = Records(detection, t.Compose([t.ToTensor(), unchanged]))
    assert_same(list(DataLoader(in_python, 5, num_workers=2, **options)), batches)


def test_unequal_samples_of_any_dataset_and_the_error_without_the_setting(photos):
    dataset = datasets.ImageFolder(photos, v1.ToTensor())
    images, labels = next(iter(DataLoader(dataset, 24, unequal="list")))
    assert_same((images, labels.tolist()), ([image for image, _ in dataset], dataset.targets))
    with pytest.raises(forkless.Error, match='unequal to "pad" or "list"'):
        next(iter(DataLoader(dataset, 24)))
    batch = next(iter(DataLoader([torch.ones(2), torch.ones(3)], 2, unequal="pad")))
    assert batch.tolist() == [[1, 1, 0], [1, 1, 1]]


@pytest.mark.parametrize("output", ["torch", "numpy"])
@pytest.mark.parametrize("kind", [np.asarray, torch.from_numpy])
def test_padding_keeps_the_values_of_mixed_types_and_names_mixed_ranks(output, kind):
    def padded(*arrays):
        samples = [{"boxes": kind(array)} for array in arrays]
        [batch] = DataLoader(samples, 2, unequal="pad", output=output)
        return batch["boxes"].tolist()

    assert padded(np.array([1]), np.array([1.5, 2.5])) == [[1, 0], [1.5, 2.5]]
    assert padded(np.array([1], "u1"), np.array([300, -1])) == [[1, 0], [300, -1]]
    with pytest.raises(ValueError, match=r"sample\['boxes'\].*\(0,\) and \(2, 4\)"):
        padded(np.array([]), np.ones((2, 4)))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (t.FiveCrop((41, 50)), v1.FiveCrop((41, 50))),
        (t.TenCrop(33), v1.TenCrop(33)),
        (t.TenCrop(9, True), v2.TenCrop(9, True)),
    ],
)
def test_five_and_ten_crops(photos, ours, theirs):
    def as_tensors(crops):
        return [v1.functional.to_tensor(crop) for crop in crops]

    reference = datasets.ImageFolder(photos, v1.Compose([theirs, as_tensors]))
    expected = list(torch.utils.data.DataLoader(reference, 8))
    native = DataLoader(ImageFolder(photos, t.Compose([ours, t.ToTensor()])), 8)
    assert "Python, on" not in native.explain()
    assert_same(list(native), expected)
    assert_same(list(DataLoader(reference, 8)), expected)
    assert_same(
        list(DataLoader(ImageFolder(photos, t.Compose([ours, unchanged, t.ToTensor()])), 8)),
        expected,
    )
    assert_same(
        list(DataLoader(ImageFolder(photos, t.Compose([unchanged, ours, t.ToTensor()])), 8)),
        expected,
    )


@pytest.mark.parametrize("isolate", [False, True])
def test_multi_crop_draws_each_view_by_itself_and_its_mask_follows(detection, isolate):
    def crop(size):
        return v2.Compose([v2.RandomCrop(size), v2.RandomHorizontalFlip()])

    chain = t.Compose([t.Views([crop(48)] * 2 + [crop(16)] * 3), t.RandomVerticalFlip()])
    fields = {name: detection[name] for name in ("image", "mask", "boxes")}
    batch = next(iter(DataLoader(Records(fields, chain), 24, isolate=isolate)))
    assert [view.shape for view in batch["image"]] == [(24, 3, 48, 48)] * 2 + [(24, 3, 16, 16)] * 3
    assert [len(view) for view in batch["boxes"]] == [24] * 5
    assert not batch["image"][0].equal(batch["image"][1])
    for image, mask in zip(batch["image"], batch["mask"], strict=True):
        assert image[:, 1].long().equal(mask)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return encode(tmp_path_factory.mktemp("video") / "a.mp4", X264, 100, (48, 82))


def test_clips_and_crops_of_a_video(video, tmp_path):
    whole = sequential(video)
    for number, frame in enumerate(whole):
        Image.fromarray(frame).save(tmp_path / f"{number}.png")
    for source in (video, tmp_path):
        dataset = video_list(
            [source], Clips(2, 16, 4), t.SpreadCrops(48, 4), layout="THWC", frame_indices=True
        )
        clips, _, indices = next(iter(DataLoader(dataset, output="numpy")))
        first = [0, 4, 9, 13, 18, 22, 27, 31, 36, 40, 45, 49, 54, 58, 62, 62]
        assert [frames[0].tolist() for frames in indices] == [first, [36 + at for at in first]]
        for views, frames in zip(clips, indices, strict=True):
            assert_same(
                [view[0] for view in views],
                [whole[frames[0], :, x : x + 48] for x in (0, 11, 22, 33)],
            )
    each_clip = video_list([video], Clips(3, 4), lambda clip: clip.shape)[0][0]
    assert each_clip == ((4, 3, 48, 82),) * 3


def test_the_frames_of_clips_for_every_length(tmp_path):
    def described(total, segment, end, clips=3, count=4, step=3):
        span, part = count * step, total // clips
        if part > span:
            return (
                np.linspace(end - span, end, count).clip(end - span, end - 1).astype(int)
                + segment * part
            )
        last = min(span, total) - 1
        points = np.r_[np.linspace(0, last, last // step), [last] * (count - last // step)]
        return points.clip(0, max(last - 1, 0)).astype(int) + segment * (
            max(total - span, 0) // (clips - 1)
        )

    for total, frame in enumerate(numbered(50, 8, 8), 1):
        Image.fromarray(frame).save(tmp_path / f"{total}.png")
        dataset = video_list([tmp_path] * 60, Clips(3, 4, 3, random=True), frame_indices=True)
        _, _, indices = next(iter(DataLoader(dataset, 60, seed=0)))
        for segment, drawn in enumerate(indices):
            possible = {
                tuple(described(total, segment, end)) for end in range(12, max(total // 3, 13))
            }
            assert set(map(tuple, drawn.tolist())) == possible, total


@pytest.mark.parametrize("layout", ["TCHW", "CTHW", "THWC"])
def test_one_draw_a_clip_or_one_for_each_frame(video, layout):
    def load(*steps):
        chain = t.Compose(
            [
                t.RandomCrop(40),
                *steps,
                t.RandomHorizontalFlip(),
                t.ToTensor(),
                t.RandomErasing(1, value=9),
            ]
        )
        fields = {"clip": Videos([video] * 4, forkless.frames.Indices([7] * 6))}
        clips = next(iter(DataLoader(Records(fields, chain, layout=layout), 4, seed=0)))["clip"]
        return clips.permute(0, *(1 + layout.index(axis) for axis in "TCHW"))

    jitter = t.ColorJitter(brightness=(0.2, 0.9))
    assert all(len(clip.unique(dim=0)) == 1 for clip in load(jitter))
    for clip in load(t.EachFrame([jitter])):
        assert len(clip.unique(dim=0)) == 6
        assert len((clip == 9).unique(dim=0)) == 1
        assert (clip == 9).any()
        assert np.corrcoef(clip[clip != 9].view(6, -1)).min() > 0.99


def test_videos_of_one_record_have_the_same_frames(video):
    rule = Window(3, 2, random=True)
    fields = {
        "a": Videos([video] * 9, rule),
        "b": Videos([video] * 9, rule),
        "frames": Info("frame_indices"),
    }
    batch = next(iter(DataLoader(Records(fields, layout="THWC"), 9, output="numpy")))
    assert np.array_equal(batch["a"], batch["b"])
    assert [numbers_shown(clip) for clip in batch["b"]] == batch["frames"].tolist()
    fields = {
        "a": Videos([video], lambda count, fps, rng: [count - 1]),
        "frames": Info("frame_indices"),
    }
    assert next(iter(DataLoader(Records(fields))))["frames"].tolist() == [[99]]


@pytest.fixture(scope="module")
def square(photos):
    return lambda *more, **options: ImageFolder(
        photos, t.Compose([t.Resize((20, 30)), t.ToTensor(), *more]), **options
    )


MIXES = {
    "mixup": v2.MixUp(alpha=0.4, num_classes=3),
    "cutmix": v2.CutMix(num_classes=3),
    "either": v2.RandomApply(
        [v2.RandomChoice([v2.CutMix(num_classes=3), v2.MixUp(alpha=3.0, num_classes=3)], [1, 3])],
        0.8,
    ),
    "timm": timm.data.Mixup(0.8, 0, prob=0.9, label_smoothing=0.1, num_classes=3),
}


@pytest.mark.parametrize("name", MIXES)
def test_mixing_is_done_and_drawn_as_its_library_does(square, name):
    order, mix = [0, 8, 9, 17], MIXES[name]
    images, labels = next(iter(DataLoader(square(), 4, sampler=order)))
    partners = images.flip(0) if name == "timm" else images.roll(1, 0)
    smooth = 0.1 * (name == "timm")
    plain = torch.eye(3)[labels] * (1 - smooth) + smooth / 3
    their_partners = plain.flip(0) if name == "timm" else plain.roll(1, 0)

    def own_share(batch):
        mixed, shares = batch
        # torchvision leaves the labels of a batch that it does not mix as they are.
        shares = plain if shares.ndim == 1 else shares
        share = float(shares[0, 0] - smooth / 3) / (1 - smooth)
        torch.testing.assert_close(shares, share * plain + (1 - share) * their_partners)
        if torch.allclose(mixed, share * images + (1 - share) * partners, atol=1e-5):
            return round(share, 5)
        is_own = (mixed == images).all(0).all(0)
        assert mixed.equal(images.where(is_own, partners))
        assert float(is_own.float().mean()) == pytest.approx(share, abs=1e-5)
        return -round(share, 5)

    loader = DataLoader(square(), 4, sampler=order * 600, mix=mix, seed=0)
    assert "Python, on" not in loader.explain()
    torch.manual_seed(0), np.random.seed(0)
    theirs = [own_share(mix(images.clone(), labels)) for _ in range(600)]
    assert stats.ks_2samp(list(map(own_share, loader)), theirs).pvalue > 1e-3


def test_mixing_in_other_layouts_in_python_and_on_any_threads(square):
    mix = t.RandomChoice([t.MixUp(num_classes=3), t.CutMix(num_classes=3)])

    def load(dataset, workers=1):
        return list(DataLoader(dataset, 5, True, num_workers=workers, mix=mix, seed=0))

    batches = load(square())
    assert_same(load(square(), 7), batches)
    for (last, _), (first, _) in zip(
        load(square(layout="HWC", dtype="bfloat16")), batches, strict=True
    ):
        torch.testing.assert_close(last.permute(0, 3, 1, 2).float(), first, atol=0.01, rtol=0)
    assert [[field.shape for field in batch] for batch in load(square(unchanged))] == [
        [field.shape for field in batch] for batch in batches
    ]
    images, shares = mix(torch.eye(3).view(3, 3, 1, 1).expand(3, 3, 8, 8), torch.arange(3))
    torch.testing.assert_close(images.mean((2, 3)), shares)
    with pytest.raises(forkless.SampleError, match=r"label is 2.*num_classes"):
        list(DataLoader(square(), 8, mix=t.MixUp(num_classes=2)))


def test_named_tuples_of_unequal_samples_stay_named():
    pair = collections.namedtuple("pair", "values label")
    [batch] = DataLoader([pair(torch.ones(n), n) for n in (1, 2)], 2, unequal="pad")
    assert batch.values.tolist() == [[1, 0], [1, 1]]


def test_masks_are_not_left_unmixed_behind_a_python_step(tmp_path):
    Image.new("L", (8, 8)).save(path := tmp_path / "a.png")
    fields = {"image": Images([path] * 2), "mask": Masks([path] * 2), "label": [0, 1]}
    with pytest.raises(ValueError, match="cannot be mixed"):
        list(DataLoader(Records(fields, unchanged), 2, mix=t.CutMix(num_classes=2)))


def test_cutmix_takes_the_same_part_of_pictures_of_two_sizes():
    def pictures(side):
        return torch.arange(2.0).view(2, 1, 1, 1).expand(2, 3, side, side)

    pairs = zip(pictures(64), pictures(32), (0, 1), strict=True)
    samples = [{"large": large, "small": small, "label": label} for large, small, label in pairs]
    for seed in range(10):
        [batch] = DataLoader(samples, 2, seed=seed, mix=t.CutMix(num_classes=2))
        # Each edge of the box is rounded to one of 32 pixels.
        assert abs(batch["large"][0].mean() - batch["small"][0].mean()) <= 2 / 32
