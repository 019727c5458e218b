"""Score methods on four public data sets, and print the tables as Markdown.

python -m benchmarks.quality DATA [--method M[:KEY=VALUE,...]]... [--model SET=FILE]... [--set SET]... [--lpips]

A trained method is trained here, never on what it is scored on, and only for the paired sets. Its options are its
trainer's, and `preset`. In a model's FILE, {case} stands for the case that it was trained without.
"""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from PIL import Image

from stainsvc import StainsvcError, Template
from stainsvc.evaluation.api import evaluate
from stainsvc.evaluation.candidates import Candidate
from stainsvc.evaluation.tables import LEGEND, list_problems, summary_tables
from stainsvc.methods.model import Model
from stainsvc.methods.normalizer import ModelNormalizer
from stainsvc.methods.registry import find_method
from stainsvc.training.api import train

METHODS = (
    *("macenko", "vahadane", "reinhard", "ruifrok", "khan", "histogram", "luminosity", "iche"),
    *("transport", "calibration", "calibration:sharpness=true"),
)


@dataclass(frozen=True)
class DataSet:
    title: str
    source: Path
    target: Path | None = None
    template: Template | None = None
    case_pattern: str | None = None
    training: dict[str, tuple[list[Path], list[Path]]] | None = None
    """By case, the sources and targets to train its model on."""


def gathered(folder: Path, files: dict[str, Path], limit: int | None) -> Path:
    """Copies, under new names."""
    folder.mkdir()
    for name, path in list(files.items())[:limit]:
        shutil.copyfile(path, folder / name)
    return folder


def mitos(data: Path, work: Path, limit: int | None) -> DataSet:
    source, target = (
        gathered(
            work / scanner,
            {
                path.name.replace(f"_{scanner}", ""): path
                for path in sorted(data.glob(f"pairs/mitos14/*_{scanner}.png"))
            },
            limit,
        )
        for scanner in ("aperio", "hamamatsu")
    )
    names = sorted(path.name for path in source.iterdir())
    training = {
        Path(case).stem: tuple([folder / name for name in names if name != case] for folder in (source, target))
        for case in names
    }
    return DataSet("MITOS, Aperio to Hamamatsu, each case left out in turn", source, target, training=training)


def scanners(data: Path, work: Path, limit: int | None) -> DataSet:
    """There is only one field, so its top half is learned from and its bottom half scored."""
    folder = data / "pairs/canine_scc_5scanners"
    names = ["3dhistech", "leica", "nz2", "nz210"][:limit]
    for name in names:
        for side, scanner in (("source", name), ("target", "aperio")):
            image = Image.open(folder / f"{scanner}.png")
            middle = image.height // 2
            for half, top, bottom in (("top", 0, middle), ("bottom", middle, image.height)):
                (work / half / side).mkdir(parents=True, exist_ok=True)
                image.crop((0, top, image.width, bottom)).save(work / half / side / f"{name}.png")
    training = {name: ([work / f"top/source/{name}.png"], [work / f"top/target/{name}.png"]) for name in names}
    template = Template.create(training[names[0]][1], force=True)
    title = "One field on five scanners, to Aperio. A case is a scanner, so the cases are not independent"
    return DataSet(title, work / "bottom/source", work / "bottom/target", template, training=training)


def camelyon(data: Path, work: Path, limit: int | None) -> DataSet:
    tiles = {path.name: path for path in sorted(data.glob("domains/camelyon17_5centres/*/*.jpeg"))}
    regions = {
        f"{path.parent.name}_{path.name}": path for path in sorted(data.glob("domains/camelyon17_rois/patient*/*"))
    }
    template = Template.create(data / "domains/camelyon17_rois/template", force=True)
    source = gathered(work / "images", tiles | regions, limit)
    return DataSet("CAMELYON17 tiles and regions. A case is a patient", source, None, template, r"patient_\d+")


def monuseg(data: Path, work: Path, limit: int | None) -> DataSet:
    images = {path.name: path for path in sorted(data.glob("labelled/monuseg/images/*.png"))}
    return DataSet("MoNuSeg, to the built-in template", gathered(work / "images", images, limit))


SETS: dict[str, Callable[[Path, Path, int | None], DataSet]] = {
    each.__name__: each for each in (mitos, scanners, camelyon, monuseg)
}


def from_method(text: str, data_set: DataSet, notes: list[str]) -> Candidate | None:
    candidate = Candidate.parse(text)
    if not issubclass(find_method(candidate.method), ModelNormalizer):
        return replace(candidate, template=data_set.template)
    if not data_set.training:
        return None
    options = dict(candidate.options)
    preset = options.pop("preset", None)
    try:
        models = {case: train(candidate.method, *labs, preset, options) for case, labs in data_set.training.items()}
    except StainsvcError as error:
        notes.append(f"{text} could not be trained: {error}")
        return None
    notes.append(f"{text} trained in at most {max(model.seconds for model in models.values()):g} s.")
    return Candidate(text, model=models.__getitem__)


def from_file(pattern: str) -> Candidate:
    if "{case}" not in pattern:
        return Candidate(Path(pattern).stem, model=pattern)
    return Candidate(Path(pattern).stem, model=lambda case: Model.load(pattern.replace("{case}", case)))


def run(name: str, arguments: argparse.Namespace, work: Path) -> None:
    data_set, notes = SETS[name](arguments.data, work, arguments.limit), []
    candidates = [from_method(text, data_set, notes) for text in arguments.method or METHODS]
    candidates += [from_file(given.partition("=")[2]) for given in arguments.model if given.startswith(f"{name}=")]
    evaluation = evaluate(
        data_set.source,
        data_set.target,
        filter(None, candidates),
        case_pattern=data_set.case_pattern,
        restained=arguments.restained or data_set.target is None,
        lpips=arguments.lpips and data_set.target is not None,
        lpips_tiles=arguments.lpips_tiles,
        progress=lambda number, total, image: print(f"{name} {number}/{total}", file=sys.stderr),
    )
    print(f"## {data_set.title}\n\n{evaluation.images} images of {evaluation.cases} cases. {LEGEND}\n")
    for table in summary_tables(evaluation):
        print(f"{table.title}:\n", *table.markdown(), "", sep="\n")
    print(*(f"- {line}" for line in (*notes, *evaluation.notes, *list_problems(evaluation))), "", sep="\n", flush=True)
    if arguments.output:
        evaluation.save(arguments.output / name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that docs/evaluating.md describes")
    parser.add_argument("--method", action="append", help="default: all that need no network")
    parser.add_argument("--model", action="append", default=[], metavar="SET=FILE")
    parser.add_argument("--set", action="append", choices=SETS, help="default: all")
    parser.add_argument("--restained", action="store_true", help="for the paired sets too")
    parser.add_argument("--lpips", action="store_true")
    parser.add_argument("--lpips-tiles", type=int, metavar="N")
    parser.add_argument("--limit", type=int, metavar="N", help="only the first N images of each set")
    parser.add_argument("--output", type=Path, help="a folder for each set's page, CSV and JSON")
    arguments = parser.parse_args()
    if wrong := [given for given in arguments.model if given.partition("=")[0] not in SETS]:
        parser.error(f"--model {wrong[0]}: expected SET=FILE, with a SET from {', '.join(SETS)}")
    for name in arguments.set or SETS:
        with tempfile.TemporaryDirectory() as work:
            run(name, arguments, Path(work))


if __name__ == "__main__":
    main()
