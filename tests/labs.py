"""Two made-up labs, and a stranger's trainable method that fails in whichever way it is told to."""

import os
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from stainsvc.base.records import Array
from stainsvc.color.transport import TransportMap, learn_transport
from stainsvc.methods import registry
from stainsvc.methods.lab import Lab
from stainsvc.methods.normalizer import ModelNormalizer
from stainsvc.methods.tiling import TileTransform, Tiling
from stainsvc.methods.trainer import Learned, Trainer
from stainsvc.slides.synthetic import generate_section
from tests.scans import LAB_A, LAB_B, blurred, scan

FAULTS = ["none", "pink", "halo", "invents", "inverts", "blurs", "patchy", "line", "idle", "erases"]


@cache
def section(seed, side=320):
    return generate_section((side, side), seed, tissue_share=0.7)


def scans(lab, seeds, side=320):
    return {f"case{seed}": scan(section(seed, side), lab) for seed in seeds}


def write_lab(folder, pictures, pixel_size=None):
    folder.mkdir(parents=True, exist_ok=True)
    for name, rgb in pictures.items():
        Image.fromarray(rgb).save(folder / f"{name}.png", compress_level=0)
    return Lab.gather([folder], pixel_size=pixel_size)


@pytest.fixture(scope="module")
def labs(tmp_path_factory):
    """The same two sections in both, at 0.5 µm."""
    root = tmp_path_factory.mktemp("labs")
    return write_lab(root / "a", scans(LAB_A, [0, 1]), 0.5), write_lab(root / "b", scans(LAB_B, [0, 1]), 0.5)


def folder_of(lab):
    return lab.sources[0].path.parent


@pytest.fixture
def faulty(tmp_path, monkeypatch):
    """Installs the method 'faulty', here and in commands that are started from here."""
    metadata = tmp_path / "site" / "faulty-1.0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: faulty\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[stainsvc.normalizers]\nfaulty = tests.labs:Faulty\n")
    monkeypatch.syspath_prepend(metadata.parent)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(metadata.parent), str(Path(__file__).parents[1])]))
    registry._entries.cache_clear()
    yield
    registry._entries.cache_clear()


class FaultyMap(TileTransform):
    colors: TransportMap
    fault: Array

    @property
    def tiling(self):
        return Tiling(size=256, overlap=0, alignment=32)

    def map_tiles(self, tiles):
        return np.stack([np.clip(self._spoiled(tile), 0, 255) for tile in tiles]).astype(np.uint8)

    def _spoiled(self, tile):
        good, green = self.colors(tile).astype(float), tile[..., 1:2]
        match FAULTS[int(self.fault)]:
            case "pink":
                return np.minimum(good, (255, 205, 255))
            case "halo":  # tints glass only where there is tissue in the tile
                return np.minimum(good, (255, 205, 255)) if (green < 150).mean() > 0.1 else good
            case "invents":  # grows a nucleus from each black speck
                specks = blurred(np.where(tile.max(axis=-1) < 5, 255, 0).astype(np.uint8), 2)
                return good - 8.0 * specks[..., np.newaxis]
            case "inverts":  # only the darkest tissue
                return good + 2.5 * np.maximum(110.0 - green, 0)
            case "blurs":
                return blurred(good.astype(np.uint8), 2.5)
            case "patchy":  # as with statistics for each tile
                return good - (green < 200) * (tile.mean() % 1) * 12
            case "line":
                good[:, 0] -= 15 * (green[:, 0] < 200)
            case "idle":
                return np.where(green < 200, tile, good)
            case "erases":  # a whole tile with a black square in it
                return np.full_like(good, 180) if (tile.max(axis=-1) == 0).sum() == 16 else good
        return good


class FaultyTrainer(Trainer):
    presets = {"first": {"fault": "none"}, "second": {"fault": "pink", "seed": 5}}  # noqa: RUF012

    fault: str = "none"
    dies_once: bool = False

    def train(self, source, target, run):
        if self.dies_once and not (run.folder / "checkpoint").exists():
            (run.folder / "checkpoint").write_text("half way")
            os._exit(9)
        weights = {
            "matrix": learn_transport(source.pooled, target.pooled).matrix,
            "fault": np.array([FAULTS.index(self.fault)]),
        }
        return Learned(weights, source.pixel_size, {"<b>error</b>": [9.0, 3.0, 2.0, 1.5]})


class Faulty(ModelNormalizer):
    trainer = FaultyTrainer

    def fit(self, sample, model):
        glasses = {"source_glass": model.source.glass_of(sample), "target_glass": model.target.glass}
        return FaultyMap(
            colors=TransportMap(**glasses, matrix=model.weights["matrix"]), fault=model.weights["fault"][0]
        )

    @classmethod
    def import_weights(cls, tensors):
        if "net.matrix" not in tensors:
            raise ValueError("there is no net.matrix")
        return Learned({"matrix": tensors["net.matrix"], "fault": np.array([0])})
