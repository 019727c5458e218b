"""Known changes between two labs, and how far from them a model of any method ends."""

import numpy as np

from stainsvc.base.arrays import to_levels
from stainsvc.methods.contract.scans import SOURCE, TARGET, Scanner, sample_of
from stainsvc.pipeline.job import Job
from tests.networks import rms, tissue, unpaired_labs
from tests.scans import blurred

# Nuclei are its darkest part, as in most real tissue.
FIRST_LAB = Scanner(SOURCE.stains, (1.3, 0.6), SOURCE.glass)

UNTRAINED = {"steps": 1, "learning_rate": 1e-9}
TINY_RESNET = {"preset": "paper", "width": 4, "blocks": 1, "side": 32}
TINY_DEEP = {"preset": "paper", "width": 2, "side": 32}

_BROWN = Scanner(((0.30, 0.57, 0.77), SOURCE.stains[1]), FIRST_LAB.gains, SOURCE.glass)


def brown_nuclei(amounts):
    """Hematoxylin turns brown in nuclei, and stays as it is elsewhere."""
    nuclear = np.clip((amounts[..., :1] - 0.5) / 0.4, 0, 1)
    return to_levels(nuclear * _BROWN.scan(amounts) + (1 - nuclear) * FIRST_LAB.scan(amounts))


def swapped(amounts):
    """Red for blue, which is then halved."""
    return (FIRST_LAB.scan(amounts)[..., ::-1] // (1, 1, 2)).astype(np.uint8)


def softer(amounts):
    return blurred(TARGET.scan(amounts), 2)


def labs_for(folder, change):
    return unpaired_labs(folder, FIRST_LAB.scan, change)


def fitted(model, rgb, device="cpu", **options):
    job = Job.create(None, None, options, {"device": device}, model)
    return job.placed(job.normalizer.fit(sample_of(rgb), model))


def error_of(model, change, device="cpu", scan=FIRST_LAB.scan, **options):
    """In levels, on the tissue of a section that was not trained on. No model means doing nothing."""
    source, inside = scan(tissue()), tissue().sum(axis=-1) > 0.2
    result = fitted(model, source, device, **options)(source) if model else source
    return rms(result[inside], change(tissue())[inside])
