"""Other people's image metrics, which import torchvision but do not need it for what is used of them."""

import importlib
import os
import sys
import warnings
from importlib.util import find_spec
from unittest import mock

import pytest


def oracle(name):
    """The package, with a stand-in for torchvision. A missing one skips the test, except in CI."""
    for package in ("torch", name):
        if not find_spec(package):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {package}")
    importlib.import_module("torch")
    stand_ins = [
        each for each in ("torchvision", "torchvision.models", "torchvision.models.utils") if each not in sys.modules
    ]
    sys.modules.update(dict.fromkeys(stand_ins, mock.MagicMock(__version__="0.0.0")))
    try:
        with warnings.catch_warnings(action="ignore"):
            return importlib.import_module(name)
    finally:
        for each in stand_ins:
            del sys.modules[each]
