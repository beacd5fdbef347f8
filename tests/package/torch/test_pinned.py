"""Page-locked batches: against a fake driver everywhere, and against a GPU where there is one."""

import subprocess

import pytest
import torch
from support import ROOT, python

import forkless
from forkless import transforms

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")


@pytest.mark.parametrize("driver", ["CURRENT", "BEFORE_12_5"])
def test_a_buffer_is_not_reused_until_its_copies_have_finished(photos, tmp_path, driver):
    library = tmp_path / "libcuda.so"
    subprocess.check_call(
        ["cc", "-shared", "-fPIC", f"-D{driver}", "-o", library, ROOT / "tests/support/fake_cuda.c"]
    )
    script = """
        import ctypes, sys, time
        import forkless, torch
        from forkless import _native, transforms
        from forkless._torch import pinning

        driver = ctypes.CDLL(sys.argv[2])
        driver.copy_later.argtypes = [ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t]
        count = lambda name: ctypes.c_int.in_dll(driver, name).value
        pinning.has_accelerator = lambda: True
        pinning.pin_with_torch = lambda device: lambda labels: labels
        pinning.native_pinning = lambda pin: _native.Pinning(sys.argv[2])

        dataset = forkless.ImageFolder(sys.argv[1], transforms.Resize((400, 400)))
        expected = [image for image, _ in dataset] * 3
        for budget in ("2MiB", "1GiB"):
            loader = forkless.DataLoader(dataset, pin_memory=True, memory_budget=budget)
            arrived, before = [], count("registrations")
            for images, _ in (batch for _ in range(3) for batch in loader):
                arrived.append(torch.zeros_like(images[0]))
                driver.copy_later(len(arrived) % 2, arrived[-1].data_ptr(), images.data_ptr(), images.nbytes)
                if budget == "1GiB" and len(arrived) % 3 == 0:
                    driver.finish_copies()
            del images
            assert count("registrations") - before < 36, "pages are locked once, not for each batch"
            loader.close()
            assert all(copy.equal(image) for copy, image in zip(arrived, expected, strict=True))
            while loader.stats()["used_bytes"]:
                time.sleep(0.01)

        before, sizes = count("registrations"), set()
        dataset = forkless.ImageFolder(sys.argv[1], transforms.RandomResize(200, 260))
        options = dict(pin_memory=True, unequal="pad", seed=0, memory_budget="1GiB")
        with forkless.DataLoader(dataset, 4, True, **options) as loader:
            for images, _ in (batch for _ in range(20) for batch in loader):
                sizes.add(images.nbytes)
                driver.finish_copies()
            del images
        assert count("registrations") - before < len(sizes) / 2, "padded batches reuse locked pages"
        while loader.stats()["used_bytes"]:
            time.sleep(0.01)
        for name in ("faults", "live_registrations", "live_events", "records_off_the_main_thread"):
            assert count(name) == 0, name
    """
    python(script, photos, library)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a CUDA GPU")
def test_without_cuda_pinning_warns_and_goes_on(photos):
    with pytest.warns(UserWarning, match="'pin_memory' argument is set as true but no accelerator"):
        images, _ = next(iter(forkless.DataLoader(forkless.ImageFolder(photos), pin_memory=True)))
    assert not images.is_pinned()


@needs_gpu
def test_a_users_own_late_copy_arrives_intact(photos):
    dataset = forkless.ImageFolder(photos, transforms.Resize((400, 400)))
    arrived, stream = [], torch.cuda.Stream()
    for images, labels in forkless.DataLoader(dataset, pin_memory=True, memory_budget="2MiB"):
        assert images.is_pinned()
        assert labels.is_pinned()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(50_000_000)
            arrived.append(images.to("cuda", non_blocking=True))
    torch.cuda.synchronize()
    assert all(
        copy[0].cpu().equal(image) for copy, (image, _) in zip(arrived, dataset, strict=True)
    )


@needs_gpu
@pytest.mark.parametrize("tail", [[], [torch.clone]], ids=["native", "python"])
def test_device_delivers_finished_copies(photos, tail):
    dataset = forkless.ImageFolder(
        photos, transforms.Compose([transforms.Resize((400, 400)), *tail])
    )
    sums = []
    for images, labels in forkless.DataLoader(dataset, num_workers=2, device="cuda"):
        assert images.is_cuda
        assert labels.is_cuda
        torch.cuda._sleep(20_000_000)
        sums.append(images.sum())
    assert [total.item() for total in sums] == [image.sum().item() for image, _ in dataset]


def test_device_leaves_a_packed_sequence_to_move_itself():
    pack = torch.nn.utils.rnn.pack_sequence
    [batch] = forkless.DataLoader([torch.ones(2), torch.ones(1)], 2, collate_fn=pack, device="meta")
    assert (batch.data.device.type, batch.batch_sizes.tolist()) == ("meta", [2, 1])
