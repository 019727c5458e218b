"""Writing an evaluation to a folder."""

import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from stainsvc.base.files import write_atomically
from stainsvc.evaluation.measures import MEASURES
from stainsvc.evaluation.page import make_page
from stainsvc.evaluation.results import Evaluation
from stainsvc.qc.pages.table import start_table

PAGE, JSON, ROWS_CSV, IMAGES_CSV = NAMES = "evaluation.html", "evaluation.json", "methods.csv", "images.csv"

_COHORT_ONLY = ("nmi_sd", "nmi_cv")
_OF_IMAGES = [name for name in MEASURES if name not in _COHORT_ONLY]


def save(evaluation: Evaluation, folder: Path) -> None:
    """Each of `NAMES`, whole or not at all. They replace files of those names."""
    contents = {
        JSON: evaluation.model_dump_json(indent=1),
        ROWS_CSV: _rows_csv(evaluation),
        IMAGES_CSV: _images_csv(evaluation),
        PAGE: make_page(evaluation),
    }
    for name, text in contents.items():
        write_atomically(folder / name, text.encode())


def _rows_csv(evaluation: Evaluation) -> str:
    facts = ["name", "method", "scored", "held", "failed"]
    return csv_text(
        [*facts, *MEASURES, *(f"{name}_case_sd" for name in _OF_IMAGES), "lpips_backbone"],
        (
            row.model_dump(include=set(facts))
            | row.values
            | {f"{name}_case_sd": value for name, value in row.deviations.items()}
            | {"lpips_backbone": evaluation.lpips_backbone}
            for row in evaluation.rows
        ),
    )


def _images_csv(evaluation: Evaluation) -> str:
    facts = ["row", "image", "case", "tiles", "verdict", "error"]
    scores = [
        score.model_dump(include=set(facts)) | score.values | {"reasons": " | ".join(score.reasons)}
        for score in evaluation.scores
    ]
    left_out = [{"image": each.path, "error": each.reason} for each in evaluation.left_out]
    return csv_text([*facts, "reasons", *_OF_IMAGES], [*scores, *left_out])


def csv_text(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> str:
    file = io.StringIO(newline="")
    write_row = start_table(file, columns)
    for row in rows:
        write_row(row)
    return file.getvalue()
