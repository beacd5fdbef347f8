import collections
import multiprocessing
import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")
from support import picture  # noqa: E402

# It would otherwise ask PyPI for a newer version when it is imported.
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
# No test asks the real hub for anything.
os.environ["HF_HUB_OFFLINE"] = "1"

# For torch's loader, which tests give local functions. From Python 3.14 it is not the default.
multiprocessing.set_start_method("fork", force=True)


def pytest_collection_modifyitems(config, items):
    """Keeps only every nth case of a test that is marked `sampled(n)`."""
    if os.environ.get("FORKLESS_ALL_CASES"):
        return
    seen, kept, left_out = collections.Counter(), [], []
    for item in items:
        mark, test = item.get_closest_marker("sampled"), item.nodeid.partition("[")[0]
        (left_out if mark and seen[test] % mark.args[0] else kept).append(item)
        seen[test] += 1
    config.hook.pytest_deselected(items=left_out)
    items[:] = kept


@pytest.fixture(scope="session", autouse=True)
def own_indexes_and_no_cloud(tmp_path_factory):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ["FORKLESS_INDEX_DIR"] = str(tmp_path_factory.mktemp("indexes"))


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("FORKLESS_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("FORKLESS_TEST_DATA names no folder of real files")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """24 small JPEGs of several sizes, in three classes."""
    root = tmp_path_factory.mktemp("photos")
    for seed in range(24):
        (root / f"class{seed % 3}").mkdir(exist_ok=True)
        picture(60 + 3 * seed, 130 - 2 * seed, seed).save(
            root / f"class{seed % 3}" / f"{seed:02}.jpg"
        )
    return root
