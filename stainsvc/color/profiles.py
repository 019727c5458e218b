"""ICC profiles, through Little CMS."""

import struct
from functools import cache

import imagecodecs

_CREATION_DATE = slice(24, 36)  # of the ICC header


@cache
def srgb_profile() -> bytes:
    """The sRGB profile, dated as its standard rather than today, so that its bytes never change."""
    profile = bytearray(imagecodecs.cms_profile("srgb"))
    profile[_CREATION_DATE] = struct.pack(">6H", 1999, 10, 1, 0, 0, 0)
    return bytes(profile)
