"""A few rounds of the soak, and that it notices what it is there to notice."""

import pytest
from benches.soak import run as soak


@pytest.mark.filterwarnings("ignore:.*Loading goes on")
def test_the_soak_passes_and_can_fail(tmp_path, monkeypatch):
    # Other tests' processes are none of its business.
    others, children = set(soak.PROCESS.children()), soak.PROCESS.children
    monkeypatch.setattr(soak.PROCESS, "children", lambda: [*set(children()) - others])
    datasets = soak.soak_data.make(tmp_path, 1)
    run = soak.Soak(datasets, seed=0)
    for name in datasets:
        run.round(name)
        run.settle()
    assert run.counts["whole epochs"] > 0
    assert run.counts["bad files"] > 0

    datasets["images"].expected.clear()
    with pytest.raises(SystemExit, match="wrong pixels"):
        run.round("images")
    run.lasting.close()
    with pytest.raises(SystemExit, match="descriptors leak"):
        soak.report([soak.Usage(0, count, 1) for count in range(5)])
