"""From the scores of images to those of cases and rows."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean, stdev

import numpy as np

from stainsvc.base.choices import Verdict
from stainsvc.evaluation.measures import MEASURES
from stainsvc.evaluation.results import Row, Score
from stainsvc.evaluation.statistics import Comparison, compare
from stainsvc.pipeline.job import Job


def with_cohort_values(scores: Sequence[Score]) -> list[Score]:
    """One row's scores, with how far each image ends from the middle of them all."""
    scored = [score for score in scores if score.color]
    if len(scored) < 2:
        return list(scores)
    centre = np.array([score.color for score in scored]).mean(axis=0)
    usual_nmi = fmean(score.values["nmi"] for score in scored)

    def completed(score: Score) -> Score:
        spread, distance = np.linalg.norm(score.color - centre), abs(score.values["nmi"] - usual_nmi)
        return score.model_copy(
            update={"values": score.values | {"color_spread": float(spread), "nmi_distance": distance}}
        )

    return [completed(score) if score.color else score for score in scores]


def summarize(name: str, job: Job | None, scores: Sequence[Score]) -> Row:
    cases = {measure: by_case for measure in MEASURES if (by_case := _case_means(scores, measure))}
    values = {measure: fmean(by_case.values()) for measure, by_case in cases.items()}
    nmis = [score.values["nmi"] for score in scores if not score.error]
    if len(nmis) > 1:
        values |= {"nmi_sd": stdev(nmis), "nmi_cv": stdev(nmis) / (fmean(nmis) or 1)}
    return Row(
        name=name,
        method=job.method if job else None,
        options=job.normalizer.model_dump(mode="json") if job else {},
        scored=len(nmis),
        held=sum(score.verdict is Verdict.HOLD for score in scores),
        failed=len(scores) - len(nmis),
        values=values,
        deviations={measure: stdev(by_case.values()) for measure, by_case in cases.items() if len(by_case) > 1},
        cases=cases,
    )


def compare_rows(rows: Sequence[Row]) -> dict[str, Comparison]:
    """A row that failed on every image takes no part."""
    comparisons = {}
    for name, measure in MEASURES.items():
        values = {row.name: row.cases[name] for row in rows if name in row.cases}
        if measure.higher_is_better is None:
            continue
        if comparison := compare(values, higher_is_better=measure.higher_is_better):
            comparisons[name] = comparison
    return comparisons


def _case_means(scores: Iterable[Score], measure: str) -> dict[str, float]:
    by_case = defaultdict(list)
    for score in scores:
        if measure in score.values:
            by_case[score.case].append(score.values[measure])
    return {case: fmean(values) for case, values in by_case.items()}
