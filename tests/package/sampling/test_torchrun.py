"""A real job of several ranks, with bad files, which is killed and resumed on more."""

import json
import socket
import subprocess
import sys

from support import LOCAL, ROOT, picture

from forkless import DataLoader, Images, Info, Records
from forkless import transforms as t


def torchrun(ranks, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = f"--nproc-per-node={ranks} --master-addr=127.0.0.1 --master-port={port}".split()
    command = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        *launch,
        ROOT / "tests/support/ddp_job.py",
    ]
    return subprocess.run(
        [*command, *map(str, arguments)], env=LOCAL, capture_output=True, text=True, timeout=300
    )


def test_killed_on_two_ranks_and_resumed_on_three(tmp_path):
    (tmp_path / "files").mkdir()
    for at in range(42):
        picture(20, 30, at).save(tmp_path / f"files/{at:02}.png")
    bad = {3, 17, 29}
    for at in bad:
        (tmp_path / f"files/{at:02}.png").write_bytes(b"not a picture")

    killed = torchrun(2, tmp_path, 3)
    assert "SIGKILL" in killed.stderr, killed.stderr
    state = json.loads((tmp_path / "state.json").read_text())
    resumed = torchrun(3, tmp_path, 0)
    assert resumed.returncode == 0, resumed.stderr

    logs = [path.read_text().splitlines() for path in sorted(tmp_path.glob("*.log"))]
    assert list(map(len, logs)) == [3, 3, 5, 5, 5]
    seen = [pair for log in logs for line in log for pair in zip(*json.loads(line), strict=True)]
    assert sorted(index for index, _ in seen) == sorted(set(range(42)) - bad)
    crop = t.Compose([t.RandomResizedCrop(8), t.ToTensor()])
    dataset = Records({"image": Images(tmp_path / "files"), "index": Info("index")}, crop)
    (alone,) = DataLoader(dataset, 42, True, seed=int(state["seed"]), on_error="skip")
    assert dict(seen) == dict(zip(alone["index"].tolist(), alone["image"].tolist(), strict=True))
