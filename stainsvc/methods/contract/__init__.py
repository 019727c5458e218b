"""The tests that every method or augmenter must pass, for its author to run with pytest. docs/plugins.md shows how."""

import pytest

pytest.register_assert_rewrite(f"{__name__}.any_method", f"{__name__}.augmenters", f"{__name__}.kinds")

from stainsvc.methods.contract.augmenters import AugmenterContract  # noqa: E402
from stainsvc.methods.contract.kinds import ModelNormalizerContract, NormalizerContract  # noqa: E402

__all__ = ["AugmenterContract", "ModelNormalizerContract", "NormalizerContract"]
