import sys
from contextlib import closing

import pytest

collect_ignore_glob = [] if sys.platform == "linux" else ["test_*"]  # elsewhere, memory cannot be capped


@pytest.fixture(scope="package")
def campaign():
    from tests.fuzzing.campaign import Campaign

    with closing(Campaign()) as running:
        yield running


@pytest.fixture
def folder(tmp_path):
    """For the original, which each case gets a copy of."""
    (tmp_path / "original").mkdir()
    return tmp_path / "original"
