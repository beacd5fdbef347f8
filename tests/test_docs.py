"""The manual's Python runs."""

import re
import shutil

import pytest
from servers import write_tar
from support import ROOT, picture, python
from videos import X264, encode


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/python.md",
        "docs/video.md",
        "docs/crashes.md",
        "docs/records.md",
        "docs/transforms.md",
        "docs/distributed.md",
        "docs/storage.md",
        "docs/troubleshooting.md",
    ],
)
def test_every_example_runs(page, photos, tmp_path):
    shutil.copytree(photos, tmp_path / "photos")
    (tmp_path / "videos/run").mkdir(parents=True)
    encode(tmp_path / "videos/run/a.mp4", X264)
    for folder, mode in [("voc/images", "RGB"), ("voc/masks", "L")]:
        (tmp_path / folder).mkdir(parents=True)
        picture(50, 70).convert(mode).save(tmp_path / folder / "a.png")
    for number, path in enumerate(sorted(photos.glob("*/*"))[:2]):
        write_tar(tmp_path / f"train-{number}.tar", [("a.jpg", path.read_bytes()), ("a.cls", b"1")])
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert examples
    if "class Pairs" in "".join(examples):
        examples.append("assert Pairs(['photos/class0/00.jpg'])[0][1].shape == (3, 224, 224)")
    python("\n".join(examples), cwd=tmp_path)
