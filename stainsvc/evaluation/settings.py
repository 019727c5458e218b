"""The options of an evaluation. docs/evaluating.md explains each."""

import re
from pathlib import Path

from pydantic import Field

from stainsvc.base.computing import Computing
from stainsvc.slides.pixel_size import Microns


class Settings(Computing):
    case_pattern: re.Pattern[str] | None = None
    tiles: int = Field(32, ge=1, le=256)
    restained: bool = False
    lpips: bool = False
    lpips_backbone: Path | None = None
    lpips_tiles: int = Field(2, ge=1, le=256)
    source_mpp: Microns | None = None
