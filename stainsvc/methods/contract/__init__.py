"""The tests that every method must pass, for its author to run with pytest. docs/plugins.md shows how."""

import pytest

pytest.register_assert_rewrite(f"{__name__}.any_method", f"{__name__}.kinds")

from stainsvc.methods.contract.kinds import ModelNormalizerContract, NormalizerContract  # noqa: E402

__all__ = ["ModelNormalizerContract", "NormalizerContract"]
