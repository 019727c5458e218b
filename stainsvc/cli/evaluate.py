"""`stainsvc evaluate`."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option, Typer

from stainsvc.base.choices import DEFAULT_METHOD
from stainsvc.base.errors import StainsvcError, UsageError
from stainsvc.base.text import printable
from stainsvc.base.units import counted
from stainsvc.cli.grouping import with_option_groups
from stainsvc.cli.recipe_options import LocalOptions, SourceMpp
from stainsvc.cli.terminal import say

if TYPE_CHECKING:
    from stainsvc.evaluation.candidates import Candidate
    from stainsvc.evaluation.results import Evaluation
    from stainsvc.evaluation.tables import Table

app = Typer(no_args_is_help=True, rich_markup_mode=None, subcommand_metavar="[COMMAND]")

_MOST_PROBLEMS = 20


@dataclass(frozen=True)
class Compared:
    methods: Annotated[
        list[str] | None,
        Option("--method", metavar="M[:KEY=VALUE,...]", help=f"Repeat it for each.  [default: {DEFAULT_METHOD}]"),
    ] = None
    models: Annotated[
        list[str] | None, Option("--model", metavar="M", help="A file, or NAME[@VERSION] in the catalog. Repeatable.")
    ] = None
    templates: Annotated[
        list[str] | None,
        Option("--template", metavar="T", help="Repeatable.  [default: the other cases' targets, or built-in H&E]"),
    ] = None

    def candidates(self, local: LocalOptions) -> "list[Candidate]":
        """Each method with each template, then each model."""
        from stainsvc.cli.catalog_names import model_named, template_named
        from stainsvc.evaluation.candidates import Candidate

        if self.models and self.templates and not self.methods:
            raise UsageError("A model takes no template. Name a --method for it, or leave it out.")
        methods = [Candidate.parse(text) for text in self.methods or ([] if self.models else [DEFAULT_METHOD])]
        try:
            templates = {given: template_named(given, local.home, local.config_file) for given in self.templates or ()}
            models = {given: model_named(given, local.home, local.config_file) for given in self.models or ()}
        except StainsvcError as error:
            raise UsageError(str(error)) from error
        aimed = [
            replace(method, name=f"{method.name} to {given}", template=template)
            for method in methods
            for given, template in templates.items()
        ]
        return [*(aimed or methods), *(Candidate(given, model=model) for given, model in models.items())]


@dataclass(frozen=True)
class Scoring:
    """Fields of the evaluation's `Settings`."""

    case_pattern: Annotated[
        str | None, Option(metavar="REGEX", help="Finds the case in an image's name.  [default: each is a case]")
    ] = None
    tiles: Annotated[int | None, Option(metavar="N", help="The most to score in each image.  [default: 32]")] = None
    restained: Annotated[bool, Option("--restained", help="Also score restained copies: nine more fits each.")] = False
    lpips: Annotated[bool, Option("--lpips", help="Also score LPIPS. Needs stainsvc[lpips], and is slow.")] = False
    lpips_backbone: Annotated[
        Path | None, Option(metavar="DIR", help="A folder with VGG16.  [default: from Hugging Face]", readable=False)
    ] = None
    lpips_tiles: Annotated[int | None, Option(metavar="N", help="In each image.  [default: 2]")] = None
    source_mpp: SourceMpp = None


@app.callback(invoke_without_command=True)
@with_option_groups
def evaluate(
    context: typer.Context,
    *,
    source: Annotated[Path | None, Option(metavar="DIR", help="The slides or images to score.", readable=False)] = None,
    target: Annotated[
        Path | None, Option(metavar="DIR", help="The same glass in the look to reach, by stem.", readable=False)
    ] = None,
    compared: Compared,
    out: Annotated[
        Path | None, Option("--output", "-o", metavar="OUT", help="A folder for HTML, CSV and JSON.")
    ] = None,
    scoring: Scoring,
    store_as: Annotated[
        str | None, Option(metavar="DATASET", help="Store each model's scores in the catalog, under this label.")
    ] = None,
    local: LocalOptions,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of tables.")] = False,
) -> None:
    """Compare methods and models on your own slides, beside doing nothing.

    Exits with 0 if every input was scored, 1 if any was left out or a method failed, and 2 for wrong usage.
    """
    if command := context.invoked_subcommand:
        if _has_options(context):
            raise UsageError(f"Options before '{command}' would be ignored. Put them after it.")
        return
    if source is None:
        raise UsageError("Name the slides or images to score with --source.")
    if store_as is not None and not compared.models:
        raise UsageError("--store-as stores scores with models. Name one with --model.")
    from stainsvc.cli.catalog_names import check_storable, store_scores
    from stainsvc.evaluation import api, files
    from stainsvc.methods.model import Model

    if out:
        check_output(out, files.NAMES, overwrite=local.overwrite)
    candidates = compared.candidates(local)
    for candidate in candidates:
        if store_as is not None and isinstance(candidate.model, Model):
            check_storable(candidate.name, candidate.model, store_as, local.home, local.config_file)
    evaluation = api.evaluate(
        source, target, candidates, progress=_tell, threads=local.threads, device=local.device, **asdict(scoring)
    )
    _show(evaluation, as_json=as_json)
    if out:
        evaluation.save(out)
        say(f"Report: {out / files.PAGE}")
    for candidate, row in zip(candidates, evaluation.rows[-len(candidates) :], strict=True):
        if store_as is not None and isinstance(candidate.model, Model):
            counts = {"images": row.scored, "held": row.held, "failed": row.failed}
            store_scores(candidate.model, store_as, row.values | counts, local.home, local.config_file)
    raise typer.Exit(0 if evaluation.is_complete else 1)


def check_output(out: Path, names: Iterable[str], *, overwrite: bool) -> None:
    """Before the work, which can take hours."""
    if out.exists() and not out.is_dir():
        raise UsageError(f"-o {out}: expected a folder, but that is a file.")
    for name in () if overwrite else names:
        if (out / name).exists():
            raise UsageError(f"{out / name} exists. Choose another folder, or use --overwrite.")


def print_tables(tables: "Iterable[Table]") -> None:
    for table in tables:
        print("", *map(printable, (table.title, *table.markdown())), sep="\n")


def _has_options(context: typer.Context) -> bool:
    origins = map(context.get_parameter_source, context.params)
    return any(origin and origin.name == "COMMANDLINE" for origin in origins)


def _tell(number: int, total: int, name: str) -> None:
    if (number - 1) % (total // 50 + 1) == 0:
        say(f"[{number}/{total}] {name}")


def _show(evaluation: "Evaluation", *, as_json: bool) -> None:
    from stainsvc.evaluation.tables import LEGEND, list_problems, summary_tables

    if as_json:
        print(evaluation.model_dump_json(ensure_ascii=True))
    else:
        print_tables(summary_tables(evaluation))
        size = f"{counted(evaluation.images, 'image')} of {counted(evaluation.cases, 'case')}."
        print(f"\n{size} {LEGEND if evaluation.comparisons else ''}".rstrip(), flush=True)
    problems = list_problems(evaluation)
    for line in (*evaluation.notes, *problems[:_MOST_PROBLEMS]):
        say(line)
    if len(problems) > _MOST_PROBLEMS:
        say(f"And {len(problems) - _MOST_PROBLEMS:,} more, which the CSV and JSON list.")
