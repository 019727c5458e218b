import pytest

from stainsvc.methods.contract import ModelNormalizerContract

pytest.importorskip("torch")


class TestQuick(ModelNormalizerContract):
    method, training = "staincut", {"steps": 12, "batch": 2}


class TestPaper(ModelNormalizerContract):
    method, training = "staincut", {"generator": "4B", "width": 4, "steps": 3, "batch": 2}
    checks_look = False
