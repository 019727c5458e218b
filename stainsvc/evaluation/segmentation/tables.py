"""A study as text, for a terminal or a page."""

from statistics import stdev

from stainsvc.base.units import counted
from stainsvc.evaluation.segmentation.design import ADVERSARIAL, NOTHING
from stainsvc.evaluation.segmentation.results import Contrast, Row, Study
from stainsvc.evaluation.tables import Table, p_text

_LEARNED = 0.6  # Dice on the training images


def summary_tables(study: Study) -> list[Table]:
    against_nothing = {each.by_site.second: each for each in study.contrasts if each.by_site.first == NOTHING}
    tests = ["Sites better", "p", "Holm's p", "Nemenyi's p", "p by image"]
    return [
        Table(
            "Dice on unseen sites",
            ["Arm", "Dice", "Worst site", "Seed SD", "Against nothing", *tests],
            [
                [*_scores(row), *(_tested(study, against_nothing[row.name]) if index else [""] * 6)]
                for index, row in enumerate(study.rows)
            ],
        ),
        Table(
            "Normalizing plus augmenting, against augmenting alone",
            ["Arm", f"Against {study.settings.augmenters[0]}", *tests],
            [[each.by_site.second, *_tested(study, each)] for each in study.contrasts if each.by_site.first != NOTHING],
        ),
    ]


def site_table(study: Study) -> Table:
    rows = [[row.name, *(f"{dice:.3f}" for dice in row.sites.values())] for row in study.rows]
    return Table("Site by site", ["Arm", *study.rows[0].sites], rows)


def size_of(study: Study) -> str:
    return f"{counted(len(study.rows[0].images), 'image')} of {counted(len(study.rows[0].sites), 'site')}"


def list_notes(study: Study) -> list[str]:
    settings = study.settings
    notes = [
        f"{size_of(study)}, in {len(study.folds)} folds with {counted(settings.seeds, 'seed')}: "
        f"{study.networks:,} networks, in {study.cpu_seconds / 60:.1f} CPU minutes.",
        "Dice is the mean ± SD over sites. Differences are ± their 95% interval, with paired t-tests over sites. "
        f"Holm's p allows for all {len(study.contrasts)} tests.",
        f"Friedman's p over all arms: {p_text(study.comparison.friedman_p)}. If that is significant, Nemenyi's p "
        "compares ranks by site, which one extreme site cannot sway, and allows for all pairs.",
        f"Normalizing is by {settings.method}. Setting 1 gives the training images the look of each unseen site, "
        "setting 2 gives unseen images that of the most typical training site, and 'both' gives that to all images.",
        f"On its own training images the baseline scores {study.training_dice:.3f}.",
    ]
    if study.training_dice < _LEARNED:
        notes[-1] += " It has hardly learned, so the table says little. Check the masks, or raise --steps."
    if all(row.name != ADVERSARIAL for row in study.rows):
        notes.append("Domain-adversarial training is left out: it needs two training sites in every fold.")
    return notes


def _scores(row: Row) -> list[str]:
    seeds = f"{stdev(row.seeds):.3f}" if len(row.seeds) > 1 else ""
    return [row.name, f"{row.dice:.3f} ± {stdev(row.sites.values()):.3f}", f"{min(row.sites.values()):.3f}", seeds]


def _tested(study: Study, contrast: Contrast) -> list[str]:
    return [
        f"{contrast.by_site.mean:+.3f} ± {contrast.by_site.margin:.3f}",
        f"{contrast.sites_better} of {study.comparison.cases}",
        *map(p_text, (contrast.by_site.t_p, contrast.holm_p, contrast.by_site.nemenyi_p, contrast.by_image.t_p)),
    ]
