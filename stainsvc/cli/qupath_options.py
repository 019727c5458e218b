"""Options of the `stainsvc qupath` commands."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from stainsvc.base.choices import Format
from stainsvc.base.errors import UsageError
from stainsvc.cli.recipe_options import ColorOptions, SlideOptions

if TYPE_CHECKING:
    from stainsvc.qupath.locating import Image, Locator
    from stainsvc.qupath.project import Project
    from stainsvc.qupath.selecting import Selection
    from stainsvc.service.config import Config

ProjectPath = Annotated[Path, Argument(metavar="PROJECT", help="Its folder, or its .qpproj file.", readable=False)]
Maps = Annotated[
    list[str] | None,
    Option(
        "--map", metavar="DESKTOP=HERE", help=r"Where a desktop's folder is on this machine: Z:\slides=/mnt/slides."
    ),
]
TemplateFrom = Annotated[str | None, Option(metavar="IMAGE", help="Match this image of the project, by name or id.")]


@dataclass(frozen=True)
class SelectOptions:
    names: Annotated[
        list[str] | None, Option("--image", metavar="NAME", help="With * and ?.  [default: every image]")
    ] = None
    ids: Annotated[list[int] | None, Option("--id", metavar="N", help="An entry's id, as `list` shows it.")] = None
    metadata: Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="Only images with this metadata.")] = None

    def selection(self) -> "Selection":
        from stainsvc.qupath.selecting import Selection

        pairs = [text.partition("=") for text in self.metadata or []]
        if wrong := [key for key, equals, _ in pairs if not equals]:
            raise UsageError(f"--metadata {wrong[0]}: expected KEY=VALUE.")
        metadata = {key: value for key, _, value in pairs}
        return Selection.from_user(
            "Selecting", {"names": self.names or (), "ids": self.ids or (), "metadata": metadata}
        )


@dataclass(frozen=True)
class EntryOptions(SlideOptions):
    """What a project refuses is hidden, but still parsed, so that the refusal can say why."""

    format: Annotated[
        Format | None,
        Option(help="Of the results, but not png.  [default: zarr if its QuPath opens it]", case_sensitive=False),
    ] = None
    target_mpp: Annotated[float | None, Option(hidden=True)] = None
    crop: Annotated[bool, Option(hidden=True)] = True


@dataclass(frozen=True)
class ObjectOptions:
    """How the entries that are added get their objects."""

    copy_objects: Annotated[
        bool, Option("--copy-objects", help="Copy the objects now, and with them the source's stain vectors.")
    ] = False
    paquo: Annotated[
        bool, Option("--paquo", help="Have an installed QuPath write objects and stain vectors. Needs stainsvc[paquo].")
    ] = False


def open_project(path: Path, maps: list[str] | None, config: "Config") -> tuple["Project", "Locator"]:
    from stainsvc.qupath.locating import Locator
    from stainsvc.qupath.project import Project
    from stainsvc.qupath.uris import PathMap

    given = [PathMap.parse(text) for text in maps or []]
    project = Project.load(path)
    return project, Locator(project, [*given, *config.path_maps])


def image_to_match(project: "Project", locator: "Locator", given: str | None, colors: ColorOptions) -> "Image | None":
    from stainsvc.qupath.selecting import one_entry

    if given and (colors.template or colors.model):
        raise UsageError("--template-from takes the place of --template and --model. Give only one of them.")
    return locator.image(one_entry(project, given)) if given else None
