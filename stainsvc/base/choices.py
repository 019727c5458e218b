"""Choices and defaults that the command line must know before any heavy import."""

from enum import StrEnum

DEFAULT_METHOD = "macenko"
DEFAULT_QUALITY = 85


class Format(StrEnum):
    ZARR = "zarr"
    TIFF = "tiff"
    PNG = "png"


class Levels(StrEnum):
    SOURCE = "source"
    HALVE = "halve"


class Verdict(StrEnum):
    """From best to worst."""

    PASS = "pass"
    REVIEW = "review"
    """Published, but someone should look at it."""
    HOLD = "hold"
    """Not published, unless forced."""
