"""The manual's Python and configs run, and its links hold. The examples crate compiles its Rust."""

import re
import shutil
import subprocess

import pytest
from support import LOCAL, PROGRAMS, ROOT, picture, python
from support.robots import record
from support.servers import write_tar
from support.tasks import make_all
from support.videos import X264, encode

PAGES = [ROOT / "README.md", ROOT / "ARCHITECTURE.md", *sorted(ROOT.glob("docs/*.md"))]
EVERY_LOADER_IS_NATIVE = """
for loader in (train, val, coco, voc, upscaling, actions, windows, diffusion, mixed):
    assert sum(1 for _ in loader) == len(loader)
    assert loader.stats()["workers"] == "native", loader.explain()
"""


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def pages_with(language):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if blocks(page, language)], ids=lambda page: page.name
    )


def test_every_link_leads_somewhere():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
            slugs = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert anchor in slugs, (page.name, name, anchor)


def test_every_config_runs(tmp_path):
    record(tmp_path / "robot")
    (tmp_path / "train.csv").write_text("id,cat,dog,weight\na,0,1,4.5\n")
    for folder in ("images", "masks"):
        (tmp_path / folder).mkdir()
        picture(50, 70).convert("L").save(tmp_path / folder / "a.png")
    configs = [text for page in PAGES for text in blocks(page, "toml") if "[dataset]" in text]
    assert configs
    for text in configs:
        (tmp_path / "job.toml").write_text(text)
        subprocess.check_call([PROGRAMS / "forkless", "check", tmp_path / "job.toml"])


@pages_with("python")
def test_every_example_runs(page, photos, tmp_path):
    shutil.copytree(photos, tmp_path / "photos")
    if page.name == "tasks.md":
        make_all(tmp_path)
    elif page.name == "lerobot.md":
        record(tmp_path / "robot")
    else:
        (tmp_path / "videos/run").mkdir(parents=True)
        encode(tmp_path / "videos/run/a.mp4", X264)
    for folder, mode in [("voc/images", "RGB"), ("voc/masks", "L")]:
        (tmp_path / folder).mkdir(parents=True)
        picture(50, 70).convert(mode).save(tmp_path / folder / "a.png")
    for number, path in enumerate(sorted(photos.glob("*/*"))[:2]):
        write_tar(tmp_path / f"train-{number}.tar", [("a.jpg", path.read_bytes()), ("a.cls", b"1")])
    examples = blocks(page, "python")
    if "class Pairs" in "".join(examples):
        examples.append("assert Pairs(['photos/class0/00.jpg'])[0][1].shape == (3, 224, 224)")
    if page.name == "tasks.md":
        examples.append(EVERY_LOADER_IS_NATIVE)
    python("\n".join(examples), cwd=tmp_path, env=LOCAL | {"HF_HOME": str(tmp_path)})
