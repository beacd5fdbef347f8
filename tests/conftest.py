import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("FORKLESS_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("FORKLESS_TEST_DATA names no folder of real files")
    return Path(folder).resolve()
