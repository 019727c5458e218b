"""An evaluation as one page, with pictures and plots."""

from pathlib import Path

import numpy as np
from markupsafe import Markup

from stainsvc.evaluation import tables
from stainsvc.evaluation.measures import MEASURES
from stainsvc.evaluation.results import Evaluation
from stainsvc.qc.pages import plots
from stainsvc.qc.pages.document import asset, render
from stainsvc.qc.pages.dot_plots import dot_plot

_MOST_PROBLEMS = 200


def make_page(evaluation: Evaluation) -> str:
    template, problems = Path(__file__).with_name("page.html"), tables.list_problems(evaluation)
    return render(
        template,
        asset(template.with_suffix(".css")),
        evaluation=evaluation,
        tables=list(tables.summary_tables(evaluation)),
        legend=tables.LEGEND,
        problems=problems[:_MOST_PROBLEMS],
        unlisted=max(len(problems) - _MOST_PROBLEMS, 0),
        measures=[
            (
                _case_plot(evaluation, name),
                comparison,
                tables.p_text(comparison.friedman_p),
                tables.difference_table(evaluation, name),
            )
            for name, comparison in evaluation.comparisons.items()
        ],
        scatters=_color_plots(evaluation) if evaluation.images > 1 else {},
    )


def _case_plot(evaluation: Evaluation, name: str) -> Markup:
    groups = {row.name: row.cases[name] for row in evaluation.rows if name in row.cases}
    return dot_plot(groups, f"{MEASURES[name].title} of each case, by method")


def _color_plots(evaluation: Evaluation) -> dict[str, Markup]:
    """By row, all on the same axes."""
    scored = [score for score in evaluation.scores if score.color]
    colors, rows = np.array([score.color for score in scored]), np.array([score.row for score in scored])
    names, axes = np.array([score.image for score in scored]), plots.Axes.around(colors)
    return {
        row.name: plots.scatter(axes, colors[own], names[own].tolist(), colors[:0], f"Tissue colours: {row.name}")
        for row in evaluation.rows
        if (own := rows == row.name).any()
    }
