"""torchstain, StainTools and tiatoolbox themselves, to compare our replicas with.

They lie in a folder of their own, without their dependencies: those would take minutes to install and change the
versions of ours, and torchstain brings a package named `tests`. Only the modules that normalize are run.
"""

import os
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType
from unittest.mock import MagicMock

import numpy as np
import pytest

FOLDER = Path(sys.prefix) / "oracles"

# Their __init__ files import plotting, networks and slide readers.
_NOT_INITIALIZED = ["torchstain", "staintools", "tiatoolbox", "tiatoolbox.tools", "tiatoolbox.utils"]
# tiatoolbox's modules import these for other functions than the ones that are called here.
_NOT_USED = """dask dask.array joblib matplotlib matplotlib.pyplot pandas requests shapely shapely.affinity
shapely.geometry sklearn sklearn.decomposition tiatoolbox.annotation.storage tqdm tqdm.auto tqdm.dask yaml"""


def normalize_with(library, algorithm, reference, rgb):
    """As each library's own documentation has it. They write to their inputs, and so get copies."""
    reference, rgb = reference.copy(), rgb.copy()
    if library.startswith("torchstain"):
        return _torchstain(algorithm, reference, rgb, backend=library.partition("-")[2] or "numpy")
    if library == "tiatoolbox":
        normalizer = _load("tiatoolbox.tools.stainnorm").get_normalizer(algorithm)
    elif algorithm == "macenko":
        normalizer = _load("staintools.stain_normalizer").StainNormalizer("macenko")
    else:
        normalizer = _load("staintools.reinhard_color_normalizer").ReinhardColorNormalizer()
    normalizer.fit(reference)
    return normalizer.transform(rgb)


def _torchstain(algorithm, reference, rgb, backend):
    normalizer = getattr(_load("torchstain.base.normalizers"), f"{algorithm.title()}Normalizer")(backend=backend)
    if backend == "torch":
        reference, rgb = (pytest.importorskip("torch").from_numpy(each).permute(2, 0, 1) for each in (reference, rgb))
    normalizer.fit(reference)
    result = normalizer.normalize(rgb)
    return np.array((result[0] if algorithm == "macenko" else result).tolist())


def _load(module):
    if not FOLDER.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs the libraries that `make test` puts in {FOLDER}")
    for name in _NOT_INITIALIZED:
        sys.modules.setdefault(name, ModuleType(name)).__path__ = [str(FOLDER.joinpath(*name.split(".")))]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys.modules["tiatoolbox"], "logger", None, raising=False)
        for name in _NOT_USED.split() if module.startswith("tiatoolbox") else []:
            patch.setitem(sys.modules, name, MagicMock())
        return import_module(module)
