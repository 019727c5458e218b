"""Options of the commands that normalize, here or on a service."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from stainsvc.base.choices import DEFAULT_METHOD, DEFAULT_QUALITY, Format, Levels
from stainsvc.base.errors import StainsvcError, UsageError
from stainsvc.cli.options import ConfigFile, Home

if TYPE_CHECKING:
    from stainsvc.pipeline.job import Job
    from stainsvc.slides.regions import RegionChoice

Inputs = Annotated[list[Path], Argument(metavar="INPUT", help="Slides, images, or folders of them.", readable=False)]
OutFolder = Annotated[Path, Option("--output", "-o", metavar="OUT", help="The output folder. Subfolders are kept.")]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="An option of the method. Repeatable.")
]
SourceMpp = Annotated[float | None, Option(metavar="MICRONS", help="The inputs' pixel size, whatever they say.")]
LocalThreads = Annotated[
    int | None, Option("--threads", metavar="N", help="Threads to work with.  [default: the cores given]")
]
SharedFit = Annotated[bool, Option("--shared-fit", help="One fit for all inputs, such as patches of one slide.")]
ShardText = Annotated[str | None, Option(metavar="I/N", help="Take the I-th of N shares of the inputs, from 1.")]
Device = Annotated[str, Option(metavar="D", help="For networks: auto, cpu, cuda, cuda:N or mps.")]


@dataclass(frozen=True)
class ColorOptions:
    """What decides a result's colours."""

    method: Annotated[
        str | None,
        Option(metavar="M", help=f"One that `stainsvc plugins` lists.  [default: {DEFAULT_METHOD}, or the model's]"),
    ] = None
    template: Annotated[
        str | None, Option(metavar="T", help="A file, or NAME[@VERSION] in the catalog.  [default: built-in H&E]")
    ] = None
    model: Annotated[
        str | None, Option(metavar="M", help="A lab-to-lab model: a file, or NAME[@VERSION] in the catalog.")
    ] = None
    assignments: Assignments = None


@dataclass(frozen=True)
class SlideOptions:
    """The fields of `SlideSettings`."""

    format: Annotated[
        Format | None,
        Option(help="Of the results.  [default: zarr for slides, png for plain images]", case_sensitive=False),
    ] = None
    levels: Annotated[
        Levels | None,
        Option(help="Keep the source's levels, or halve at each.  [default: halve for zarr, source for tiff]"),
    ] = None
    quality: Annotated[
        int | None, Option(metavar="1-100", help=f"JPEG quality of a TIFF.  [default: {DEFAULT_QUALITY}]")
    ] = None
    lossless: Annotated[bool, Option("--lossless", help="Compress a TIFF without loss.")] = False
    target_mpp: Annotated[float | None, Option(metavar="MICRONS", help="Resample to this pixel size.")] = None
    source_mpp: SourceMpp = None
    crop: Annotated[bool, Option(help="Crop to the scanned bounds, as QuPath does.")] = True
    fill_damage: Annotated[bool, Option("--fill-damage", help="Fill unreadable tiles with glass, and record them.")] = (
        False
    )
    force: Annotated[bool, Option("--force", help="Publish what quality control would hold.")] = False

    def settings(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class RegionOptions:
    """Which tissue steers a fit."""

    regions: Annotated[
        Path | None,
        Option(metavar="PATH", help="Fit on annotations: GeoJSON, or a folder with STEM.geojson.", readable=False),
    ] = None
    include: Annotated[
        list[str] | None, Option(metavar="CLASS", help="Use only annotations of this class. Repeatable.")
    ] = None
    exclude: Annotated[
        list[str] | None, Option(metavar="CLASS", help="Leave out annotations of this class. Repeatable.")
    ] = None

    def choice(self) -> "RegionChoice | None":
        """Raises UsageError, as a bad file is wrong for every input alike."""
        from stainsvc.slides.regions import RegionChoice

        try:
            return RegionChoice.create(self.regions, self.include, self.exclude)
        except StainsvcError as error:
            raise UsageError(str(error)) from error


@dataclass(frozen=True)
class LocalOptions:
    """For work in this process."""

    overwrite: Annotated[bool, Option("--overwrite", help="Replace existing outputs.")] = False
    threads: LocalThreads = None
    device: Device = "auto"
    home: Home = None
    config_file: ConfigFile = None


def local_job(
    colors: ColorOptions, settings: dict[str, Any], local: LocalOptions, regions: RegionOptions | None = None
) -> "Job":
    """Names are looked up in the catalog. Raises UsageError, as a bad template or device fails every input alike."""
    from stainsvc.cli.catalog_names import model_named, template_named
    from stainsvc.learning.devices import find_device
    from stainsvc.learning.transform import NetworkNormalizer
    from stainsvc.pipeline.job import Job

    settings = settings | {"overwrite": local.overwrite, "threads": local.threads, "device": local.device}
    try:
        template = template_named(colors.template, local.home, local.config_file) if colors.template else None
        model = model_named(colors.model, local.home, local.config_file) if colors.model else None
        choice = regions.choice() if regions else None
        job = Job.create(colors.method, template, parse(colors.assignments), settings, model, choice)
        if isinstance(job.normalizer, NetworkNormalizer):
            find_device(job.settings.device)
        return job
    except StainsvcError as error:
        raise UsageError(str(error)) from error


def parse(assignments: list[str] | None) -> dict[str, str]:
    """The method's options, from --set."""
    options = {}
    for assignment in assignments or []:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise UsageError(f"--set {assignment}: expected KEY=VALUE.")
        options[key.strip().replace("-", "_")] = value.strip()
    return options
