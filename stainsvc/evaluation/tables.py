"""An evaluation as tables of text, for a terminal or a page."""

from collections.abc import Iterator
from typing import NamedTuple

from stainsvc.base.choices import Verdict
from stainsvc.evaluation.measures import COHORT, GROUPS, MEASURES
from stainsvc.evaluation.results import NOTHING, Evaluation, Row
from stainsvc.evaluation.statistics import SIGNIFICANCE

LEGEND = f"Mean ± SD over cases. * differs from doing nothing (paired t-test, p < {SIGNIFICANCE})."


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    """Each starts with its name."""

    def markdown(self) -> list[str]:
        """Lines that are aligned, and so read as well in a terminal."""
        cells = [[cell.replace("|", r"\|") for cell in row] for row in (self.header, *self.rows)]
        widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        return [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells]


def summary_tables(evaluation: Evaluation) -> Iterator[Table]:
    for group in GROUPS:
        present = {name for row in evaluation.rows for name in row.values}
        names = [name for name, measure in MEASURES.items() if measure.group == group and name in present]
        if not names:
            continue
        counts = ["held", "failed"] if group == COHORT else []
        rows = [
            [row.name, *(_cell(evaluation, row, name) for name in names), *(str(getattr(row, each)) for each in counts)]
            for row in evaluation.rows
        ]
        tests = [evaluation.comparisons.get(name) for name in names]
        if any(tests):
            rows.append(
                ["Friedman's p", *(p_text(test.friedman_p if test else None) for test in tests), *("" for _ in counts)]
            )
        yield Table(group, ["Method", *map(heading, names), *map(str.capitalize, counts)], rows)


def difference_table(evaluation: Evaluation, name: str) -> Table:
    """Of each two rows, on one measure."""
    rows = [
        [
            each.second,
            each.first,
            f"{each.mean:+.{MEASURES[name].digits}f}",
            "" if each.t is None else f"{each.t:.2f}",
            p_text(each.t_p),
            p_text(each.nemenyi_p),
        ]
        for each in evaluation.comparisons[name].differences
    ]
    return Table(heading(name), ["Method", "Against", "Difference", "t", "p", "Nemenyi's p"], rows)


def list_problems(evaluation: Evaluation) -> list[str]:
    """A line for each input that was left out, then each failure, then each hold."""
    return [
        *(f"left out: {each.path}: {each.reason}" for each in evaluation.left_out),
        *(f"failed: {each.row}, on {each.image}: {each.error}" for each in evaluation.scores if each.error),
        *(
            f"held: {each.row}, on {each.image}: {' '.join(each.reasons)}"
            for each in evaluation.scores
            if each.verdict is Verdict.HOLD
        ),
    ]


def heading(name: str) -> str:
    """With an arrow towards the better values."""
    return MEASURES[name].title + {True: " ↑", False: " ↓", None: ""}[MEASURES[name].higher_is_better]


def p_text(p: float | None) -> str:
    if p is None:
        return ""
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def _cell(evaluation: Evaluation, row: Row, name: str) -> str:
    if name not in row.values:
        return ""
    digits, comparison = MEASURES[name].digits, evaluation.comparisons.get(name)
    spread = f" ± {row.deviations[name]:.{digits}f}" if comparison and name in row.deviations else ""
    differs = any(
        (each.first, each.second) == (NOTHING, row.name) and each.t_p is not None and each.t_p < SIGNIFICANCE
        for each in (comparison.differences if comparison else ())
    )
    return f"{row.values[name]:.{digits}f}{spread}{' *' if differs else ''}"
