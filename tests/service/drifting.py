"""A lab's history, without the wait for its slides."""

import numpy as np

from stainsvc.catalog import drift, jobs
from stainsvc.qc.measures import Measures

_FRACTIONS = dict.fromkeys(("tissue_fraction", "ink_fraction", "left_out_fraction", "blur_fraction"), 0.1)
_USUAL = {"hematoxylin_strength": 1.9, "eosin_strength": 1.1, "hematoxylin_hue": -55, "eosin_hue": -10}


def add_slides(site, job_id, count, **changes):
    """To the series of that job's lab and scanner. They alternate 8% to either side of their usual values."""
    with site.service.catalog.writing() as connection:
        job, done = jobs.lock(connection, job_id), sum(series.slides for series in drift.list_all(connection))
        for number in range(done, done + count):
            values = {name: value * (1.08 if number % 2 else 0.92) for name, value in (_USUAL | changes).items()}
            color = tuple(np.array([70, 25, -18]) + (1.9 - values["hematoxylin_strength"]) * np.array([10, -1, 8]))
            others = {"tissue_mm2": 1, "stain": "H&E", "glass": (240, 240, 240), "glass_seen": True}
            drift.record(
                connection, job, f"slide {number}", Measures(**_FRACTIONS, **values, **others, color_before=color)
            )
