"""Every task's config loads, draws and is checked, within its budget by the kernel's count."""

import json
import subprocess

import pytest
import tomllib
from support import MIB, PROGRAMS, ROOT, Run
from support.tasks import make_all

CONFIGS = sorted(ROOT.glob("configs/tasks/*.toml"))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return make_all(tmp_path_factory.mktemp("tasks"), 16)


@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: path.stem)
def test_a_task_runs_in_the_smallest_budget_that_is_planned_for_it(config, data):
    def command(*arguments):
        return subprocess.check_output([PROGRAMS / "forkless", *arguments, job, "--json"])

    job = data / config.name
    job.write_text(text := config.read_text())
    assert json.loads(command("check"))["errors"] == []
    assert json.loads(command("preview", "-o", data / "sheet.png", "--count", "2"))["samples"]
    plan = json.loads(command("plan"))
    budget = plan["smallest_budget_bytes"] + 4 * MIB
    job.write_text(text.replace(f'"{tomllib.loads(text)["memory_budget"]}"', str(budget)))
    report = json.loads(
        subprocess.check_output([PROGRAMS / "forkless-harness", job, "--stall=300"])
    )
    result = Run(report["batches"], report)
    assert result.batches
    assert not result.errors
    assert result.resident_growth <= budget + 18 * MIB
