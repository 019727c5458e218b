"""Options that `normalize` and `submit` both take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from stainsvc.base.choices import DEFAULT_QUALITY, Format, Levels
from stainsvc.base.errors import UsageError

Inputs = Annotated[list[Path], Argument(metavar="INPUT...", help="Slides, images, or folders of them.", readable=False)]
Method = Annotated[str, Option(metavar="M", help="See `stainsvc plugins`.")]
Assignments = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="An option of the method.")]
OutputFormat = Annotated[
    Format | None, Option(help="[default: zarr for slides, png for plain images]", case_sensitive=False)
]
PyramidLevels = Annotated[Levels | None, Option(help="Pyramid levels.  [default: halve for zarr, source for tiff]")]
Quality = Annotated[int | None, Option(metavar="1-100", help=f"JPEG quality of a TIFF.  [default: {DEFAULT_QUALITY}]")]
Lossless = Annotated[bool, Option("--lossless", help="Compress a TIFF without loss.")]
TargetMpp = Annotated[float | None, Option(metavar="MICRONS", help="Resample to this pixel size.")]
SourceMpp = Annotated[float | None, Option(metavar="MICRONS", help="The inputs' pixel size, whatever they say.")]
Crop = Annotated[bool, Option(help="Crop to the scanned bounds, as QuPath does.")]
FillDamage = Annotated[bool, Option("--fill-damage", help="Fill unreadable tiles with glass, and record them.")]
Force = Annotated[bool, Option("--force", help="Publish what quality control would hold.")]


def parse(assignments: list[str] | None) -> dict[str, str]:
    """The method's options, from --set."""
    options = {}
    for assignment in assignments or []:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise UsageError(f"--set {assignment}: expected KEY=VALUE.")
        options[key.strip().replace("-", "_")] = value.strip()
    return options
