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


def is_rgb_profile(profile: object) -> bool:
    """Whether it is a whole ICC profile that describes RGB values."""
    if not (isinstance(profile, bytes) and profile[16:20] == b"RGB " and int.from_bytes(profile[:4]) <= len(profile)):
        return False
    try:
        imagecodecs.cms_profile_validate(profile)
    except imagecodecs.CmsError:
        return False
    return True
