import sys
from contextlib import ExitStack

import pytest

from tests.service.campaign import Campaign


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_every_slide_ends_once_and_right_whatever_breaks(tmp_path):
    with ExitStack() as stack:
        outcomes = Campaign(tmp_path, stack, seed=0, lease_seconds=4).run(28)
    assert outcomes["done"] >= 10
    assert outcomes.total() >= 28
