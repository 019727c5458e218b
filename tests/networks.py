"""Labs that differ in known ways, and small StainCUT models between them."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from stainsvc.methods.contract.scans import SOURCE, TARGET, sample_of
from stainsvc.methods.lab import Lab
from stainsvc.methods.model import Look, Model
from stainsvc.methods.registry import make_normalizer
from stainsvc.methods.trainer import Run
from stainsvc.slides.synthetic import generate_section, write_slide
from stainsvc.training.train import Training

torch = pytest.importorskip("torch")

CPU = Run(device="cpu")


@cache
def tissue(seed=0, size=(384, 384), share=0.85):
    """Seed 0 is never trained on."""
    return generate_section(size, seed, share)


def lab_of(folder, scan, seeds):
    """`scan` turns a section into a picture."""
    folder.mkdir()
    for seed in seeds:
        write_slide(folder / f"{seed}.svs", scan(tissue(seed)), compression="adobe_deflate")
    return Lab.gather([folder])


def unpaired_labs(folder, source=SOURCE.scan, target=TARGET.scan):
    return lab_of(folder / "source", source, (1, 2, 3)), lab_of(folder / "target", target, (4, 5, 6))


def trained(labs, run=CPU, preset="quick", method="staincut", **options):
    """Without the gate, which takes longer than these trainings."""
    trainer = Training.create(method, preset, options).trainer
    learned, (source, target) = trainer.train(*labs, run), map(Look.of, labs)
    results = {"weights": learned.weights, "pixel_size": learned.pixel_size, "losses": learned.losses}
    return Model(method=method, options=trainer.model_dump(), source=source, target=target, **results)


def untrained_unet(labs, generator, width=4):
    """With the weights that torch starts from, with which every layer has a say, unlike the paper's."""
    from stainsvc.learning.freezing import frozen_statistics
    from stainsvc.learning.tensors import to_images, weights_of
    from stainsvc_plugins.staincut.generators import make_generator

    model = trained(labs, steps=1)
    torch.manual_seed(0)
    network = make_generator(generator, width)
    tiles = to_images(torch.from_numpy(labs[0].tiles(2, 512, None, seed=0)))
    fields = model.model_dump() | {
        "options": model.options | {"generator": generator, "width": width, "side": 512},
        "weights": weights_of(network) | frozen_statistics(network, [tiles]),
    }
    return Model(**fields)


def transform_of(model, device="cpu", **options):
    return make_normalizer(model.method, options).fit(sample_of(SOURCE.scan(tissue())), model).on(device)


def with_tiles(transform, **changes):
    return transform.model_copy(update={"grid": replace(transform.tiling, **changes)})


def rms(first, second):
    return float(np.sqrt(np.mean((first.astype(float) - second) ** 2)))


class KilledError(Exception):
    pass


def stopped_and_resumed(labs, monkeypatch, run, **options):
    """A model whose training was cancelled halfway, and the share that was done at the next run's first report."""
    monkeypatch.setattr("stainsvc.learning.loop.CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr("stainsvc.learning.loop._REPORT_SECONDS", 0)
    shares = []

    def stop(done, losses):
        if done >= 0.5:
            raise KilledError

    with pytest.raises(KilledError):
        trained(labs, replace(run, report=stop), **options)
    return trained(labs, replace(run, report=lambda done, losses: shares.append(done)), **options), shares[0]
