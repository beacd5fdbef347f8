"""The `forkless` command."""

import json
import os
import pty
import subprocess

import pytest
from support import PROGRAMS, ROOT, picture


@pytest.fixture
def folder(tmp_path):
    for seed in range(6):
        (tmp_path / f"class{seed % 2}").mkdir(exist_ok=True)
        picture(60, 80, seed).save(tmp_path / f"class{seed % 2}" / f"{seed}.jpg")
    return tmp_path


def bench(*arguments, **options):
    command = [PROGRAMS / "forkless", "bench", *arguments]
    options = {"stderr": subprocess.PIPE, **options}
    return subprocess.run(
        command, stdout=subprocess.PIPE, text=True, timeout=60, check=False, **options
    )


def test_a_config_with_other_data_and_options(folder):
    config = ROOT / "configs" / "imagenet-val.toml"
    result = bench(
        config, "--data", folder, "--epochs=2", "--threads=3", "--memory-budget=50MB", "--json"
    )
    report = json.loads(result.stdout)
    assert (report["samples"], report["threads"], report["budget_bytes"]) == (12, 3, 50_000_000)
    assert 6 * 3 * 224 * 224 * 4 < report["peak_bytes"] <= 50_000_000
    assert report["stage_seconds"]["decode"] > 0
    assert result.stderr == ""


def test_a_manifest_in_the_working_directory(folder):
    (folder / "list.txt").write_text("class0/0.jpg 0\nclass1/1.jpg 1\n")
    assert "samples/s: 2 in" in bench("list.txt", cwd=folder).stdout


def test_a_bad_file_fails_the_run_or_is_listed_and_its_name_stays_text(folder):
    name = 'bad "\x1b[31m.jpg'
    (folder / "class0" / name).write_text("<html>")
    failed = bench(folder)
    assert failed.returncode == 1
    assert r"bad \"\u{1b}[31m.jpg" in failed.stderr
    [error] = json.loads(bench(folder, "--on-error=skip", "--json").stdout)["errors"]
    assert error["path"] == str(folder / "class0" / name)


def test_a_terminal_gets_a_progress_bar(folder):
    screen, terminal = pty.openpty()
    assert bench(folder, "--batch-size=2", stderr=terminal, env={"TERM": "xterm"}).returncode == 0
    os.close(terminal)
    assert b"/3 batches" in os.read(screen, 1 << 16)
    os.close(screen)


def test_a_real_manifest(real_data):
    assert json.loads(bench(real_data / "photos.txt", "--json").stdout)["samples"] == 200
