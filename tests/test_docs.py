"""The manual's Python runs."""

import re
import shutil

import pytest
from support import ROOT, python
from videos import X264, encode


@pytest.mark.parametrize(
    "page", ["README.md", "docs/python.md", "docs/video.md", "docs/crashes.md"]
)
def test_every_example_runs(page, photos, tmp_path):
    shutil.copytree(photos, tmp_path / "photos")
    (tmp_path / "videos/run").mkdir(parents=True)
    encode(tmp_path / "videos/run/a.mp4", X264)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert examples
    if "class Pairs" in "".join(examples):
        examples.append("assert Pairs(['photos/class0/00.jpg'])[0][1].shape == (3, 224, 224)")
    python("\n".join(examples), cwd=tmp_path)
