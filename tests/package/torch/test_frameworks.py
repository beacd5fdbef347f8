"""The examples, and the libraries that inspect, rebuild or build loaders."""

import re
import socket
import subprocess
import sys

import pytest
from support import LOCAL, PROGRAMS, ROOT, python

import forkless


def example(name, *arguments, **environment):
    command = [sys.executable, ROOT / "examples" / name, *map(str, arguments)]
    return subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=LOCAL | environment,
    )


def output_of(process):
    output = process.communicate(timeout=300)[0]
    assert process.returncode == 0, output
    return output


def test_the_plain_loop_runs_natively_and_learns(tmp_path):
    subprocess.check_call([PROGRAMS / "make-pictures", tmp_path, "40"])
    output = output_of(example("plain_loop.py", tmp_path, 10))
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", output)]
    assert losses[-1] < losses[0] / 2
    assert "Python" not in output


def test_lightning_shards_and_keeps_the_budget(photos):
    output = output_of(example("with_lightning.py", photos, 2))
    assert all(f"rank {rank}: 24 samples within {256 << 20} bytes" in output for rank in (0, 1))


def test_lightning_gets_a_new_order_each_epoch_and_the_same_again_from_a_seed():
    import lightning

    class Recorder(lightning.LightningModule):
        def training_step(self, batch):
            orders.append(batch.tolist())

        def configure_optimizers(self):
            return None

    orders = []
    for _ in range(2):
        lightning.seed_everything(1)
        trainer = lightning.Trainer(max_epochs=3, accelerator="cpu", barebones=True)
        trainer.fit(Recorder(), forkless.DataLoader(range(20), 20, shuffle=True))
    assert orders[:3] == orders[3:]
    assert len(set(map(tuple, orders))) == 3


def test_accelerate_shards_and_gathers_each_sample_once(photos):
    with socket.create_server(("127.0.0.1", 0)) as free:
        launch = {
            "MASTER_PORT": str(free.getsockname()[1]),
            "WORLD_SIZE": "2",
            "LOCAL_WORLD_SIZE": "2",
        }
    ranks = [
        example("with_accelerate.py", photos, RANK=rank, LOCAL_RANK=rank, **launch) for rank in "01"
    ]
    output, _ = map(output_of, ranks)
    assert "samples by class: [8, 8, 8]" in output
    assert f"this rank: 15 samples within {256 << 20} bytes" in output


def test_accelerate_does_not_bypass_forkless_silently():
    from accelerate.data_loader import prepare_data_loader

    with pytest.warns(UserWarning, match=r"forkless will not run\. Call forkless\.install\(\)"):
        prepare_data_loader(forkless.DataLoader(range(4)), num_processes=1, process_index=0)


def test_one_call_covers_libraries_that_were_imported_before_it(photos, tmp_path):
    script = """
        import copy, os, sys, warnings
        import accelerate, timm.data, torch, transformers
        from torchvision.datasets import ImageFolder
        from transformers import Trainer
        import forkless

        class Earlier(torch.utils.data.DataLoader):
            pass

        made_before = Earlier(range(4))
        warnings.filterwarnings("error", "forkless")
        os.fork = None
        forkless.install(memory_budget="300MiB", on_error="skip")
        assert [forkless.DataLoader([], **given).on_error for given in ({}, {"on_error": "raise"})] == ["skip", "raise"]

        class WithoutArguments(torch.utils.data.DataLoader):
            def __init__(self):
                super().__init__(range(4), num_workers=1)

        assert [int(batch) for batch in WithoutArguments()] == [0, 1, 2, 3]

        loader = timm.data.create_loader(
            ImageFolder(sys.argv[1]), (3, 32, 32), 8, is_training=True, num_workers=2, device=torch.device("cpu")
        )
        assert [images.shape for images, _ in loader] == [(8, 3, 32, 32)] * 3
        assert loader.loader.stats()["budget_bytes"] == 300 << 20
        assert loader.loader.stats()["stage_seconds"]["decode"] > 0

        class Model(torch.nn.Linear):
            def forward(self, x):
                return {"loss": super().forward(x).sum()}

        arguments = transformers.TrainingArguments(
            sys.argv[2], use_cpu=True, dataloader_num_workers=2, report_to=[], save_strategy="no"
        )
        trainer = Trainer(Model(2, 1), arguments, train_dataset=[{"x": torch.ones(2)}] * 20)
        trainer.train()
        assert trainer.callback_handler.train_dataloader.stats()["samples"] == 60

        mine = forkless.DataLoader(range(20), 4, shuffle=True, seed=3, num_workers=2, memory_budget="9MB")
        prepared = trainer.accelerator.prepare(mine)
        prepared.set_epoch(7)
        whole = [batch.tolist() for batch in prepared]
        prepared.set_epoch(7)
        rest = accelerate.skip_first_batches(prepared, 2)
        assert [batch.tolist() for batch in rest] == whole[2:]
        assert rest.stats()["budget_bytes"] == 9e6

        repeating = timm.data.loader.MultiEpochsDataLoader(range(8), 8, shuffle=True, num_workers=2)
        assert isinstance(repeating, forkless.DataLoader)
        passes = [batch.tolist() for _ in range(2) for batch in repeating]
        assert passes[0] != passes[1] and sorted(passes[0]) == sorted(passes[1]) == list(range(8))

        class Digits(torch.utils.data.DataLoader):
            def __init__(self):
                super().__init__(range(4), 4)

        assert isinstance(Digits(), forkless.DataLoader)
        assert isinstance(copy.deepcopy(Digits()), forkless.DataLoader)
        assert type(copy.deepcopy(made_before)) is Earlier
        assert len(list(copy.deepcopy(made_before))) == 4
    """
    python(script, photos, tmp_path, env=LOCAL)
