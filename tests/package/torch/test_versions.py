"""What differs between versions of Python, torch and their libraries. `make test-matrix` runs it on several."""

import sysconfig

import pytest
import torch
from support import LOCAL, difference, python
from torchvision import datasets, transforms

import forkless


def assert_like_torchs(dataset, tolerance):
    [(ours, labels)] = forkless.DataLoader(dataset, 24, num_workers=2)
    [(theirs, expected)] = torch.utils.data.DataLoader(dataset, 24)
    assert labels.equal(expected)
    assert difference(ours.numpy(), theirs.numpy()).max() <= tolerance


def test_a_folder_is_native_and_gives_torchvisions_pixels(photos):
    chain = [transforms.Resize(40), transforms.CenterCrop(32), transforms.ToTensor()]
    dataset = datasets.ImageFolder(photos, transforms.Compose(chain))
    assert_like_torchs(dataset, 0)
    assert "Python" not in forkless.DataLoader(dataset).explain()


@pytest.mark.filterwarnings("ignore:The default value of the antialias")
def test_a_tensor_is_resized_as_this_torchvision_does_by_default(photos):
    chain = [transforms.PILToTensor(), transforms.Resize((20, 20))]
    assert_like_torchs(datasets.ImageFolder(photos, transforms.Compose(chain)), 1)


def test_timms_dataset_and_chains_load(photos):
    data = pytest.importorskip("timm.data")
    assert_like_torchs(data.ImageDataset(str(photos), transform=data.create_transform(32)), 0)
    chain = data.create_transform(32, is_training=True, auto_augment="rand-m9", re_prob=0.5)
    [(images, _)] = forkless.DataLoader(datasets.ImageFolder(photos, chain), 24, num_workers=2)
    assert images.shape == (24, 3, 32, 32)


def test_a_step_that_lacks_an_attribute_stays_in_python(photos):
    resize = transforms.Resize((20, 20))
    del resize.max_size
    explained = forkless.DataLoader(datasets.ImageFolder(photos, resize)).explain()
    assert "does not know this version" in explained


def test_spawned_ranks_divide_the_machine_and_agree_on_a_seed(tmp_path):
    (tmp_path / "job.py").write_text("""
import os, sys, torch, forkless
from forkless import _native

def budget():
    return forkless.DataLoader([]).stats()["budget_bytes"]

def rank(number, cores, alone):
    torch.distributed.init_process_group("gloo", f"file://{sys.argv[1]}/store", rank=number, world_size=2)
    torch.manual_seed(number)
    loader = forkless.DataLoader(range(40), 20, shuffle=True, rank="auto")
    assert 0.3 < budget() / alone < 0.7 and _native.cores() == max(cores // 2, 1)
    both = [None, None]
    torch.distributed.all_gather_object(both, next(iter(loader)).tolist())
    assert sorted(both[0] + both[1]) == list(range(40))

if __name__ == "__main__":
    torch.multiprocessing.spawn(rank, (_native.cores(), budget()), 2)
""")
    run = "import runpy, sys; runpy.run_path(sys.argv[1] + '/job.py', run_name='__main__')"
    python(run, tmp_path, env=LOCAL)


def test_rays_wrapper_has_the_loaders_methods_and_resumes_at_the_loops_place():
    pytest.importorskip("ray.train")
    script = """
        import warnings, torch, forkless
        from ray.train.torch.train_loop_utils import _WrappedDataLoader
        warnings.filterwarnings("error", "forkless")
        forkless.install(seed=0)

        def prepared():
            loader = torch.utils.data.DataLoader(range(12), 2, shuffle=True, num_workers=2)
            return _WrappedDataLoader(loader, torch.device("cpu"), True)

        first, second = prepared(), prepared()
        first.set_epoch(3)
        batches = iter(first)
        next(batches)
        second.load_state_dict(first.state_dict())
        assert first.state_dict()["epoch"] == 3
        rest = [next(batches).tolist() for _ in range(5)]
        assert [batch.tolist() for batch in second] == rest
        assert first.stats()["samples"] == 12
    """
    python(script)


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="Python has a GIL")
def test_without_a_gil_plain_python_stays_on_threads():
    """In a process of its own, as importing some libraries, such as triton, turns the GIL on."""
    python("""
        import sys, torch, forkless

        class Counting:
            def __len__(self):
                return 1200

            def __getitem__(self, index):
                return sum(at & index for at in range(200_000)) and index

        loader = forkless.DataLoader(Counting(), 8, num_workers=2)
        assert torch.cat(list(loader)).tolist() == list(range(1200))
        assert not sys._is_gil_enabled()
        assert loader.stats()["workers"] == "threads"
    """)
