"""Writing a study to a folder."""

from pathlib import Path

from stainsvc.base.files import write_atomically
from stainsvc.evaluation.files import csv_text
from stainsvc.evaluation.segmentation import tables
from stainsvc.evaluation.segmentation.results import Score, Study
from stainsvc.qc.pages.document import asset, render
from stainsvc.qc.pages.dot_plots import dot_plot

PAGE, JSON, TESTS_CSV, SCORES_CSV = NAMES = "segmentation.html", "segmentation.json", "arms.csv", "dice.csv"
RUNS = "runs"

_TESTS = ("arm", "dice", "against", "difference", "margin", "sites_better", "p", "holm_p", "nemenyi_p", "p_by_image")


def save(study: Study, folder: Path) -> None:
    """Each of `NAMES`, whole or not at all. They replace files of those names."""
    contents = {
        JSON: study.model_dump_json(indent=1),
        TESTS_CSV: _tests_csv(study),
        SCORES_CSV: csv_text(list(Score.model_fields), (score.model_dump() for score in study.scores)),
        PAGE: _page(study),
    }
    for name, text in contents.items():
        write_atomically(folder / name, text.encode())


def _tests_csv(study: Study) -> str:
    dice, baseline = {row.name: row.dice for row in study.rows}, study.rows[0]
    rows: list[tuple[object, ...]] = [(baseline.name, baseline.dice)]
    for each in study.contrasts:
        test = each.by_site
        found = test.mean, test.margin, each.sites_better, test.t_p, each.holm_p, test.nemenyi_p, each.by_image.t_p
        rows.append((test.second, dice[test.second], test.first, *found))
    return csv_text(_TESTS, (dict(zip(_TESTS, row, strict=False)) for row in rows))


def _page(study: Study) -> str:
    here = Path(__file__).parent
    return render(
        here / "page.html",
        asset(here.parent / "page.css"),
        study=study,
        size=tables.size_of(study),
        tables=tables.summary_tables(study),
        notes=tables.list_notes(study),
        sites=tables.site_table(study),
        plot=dot_plot({row.name: row.sites for row in study.rows}, "Dice of each site, by arm"),
    )
