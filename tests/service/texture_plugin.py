"""A stranger's lab-to-lab method: a tile transform that wants a GPU, with a trainer that keeps checkpoints."""

import time
from pathlib import Path

import numpy as np

from stainsvc.base.files import write_atomically
from stainsvc.methods.normalizer import ModelNormalizer
from stainsvc.methods.tiling import TileTransform, Tiling
from stainsvc.methods.trainer import Learned, Trainer


class Softening(TileTransform):
    erase: bool
    needs: str | None

    @property
    def tiling(self):
        return Tiling(size=512, overlap=32, halo=8)

    def map_tiles(self, tiles):
        assert self.needs in (None, self.device), f"needs {self.needs}"
        if self.erase and tiles.shape[1:3] == (512, 512):  # which spares the patches that are checked beforehand
            return np.full_like(tiles, 180)
        softened = (7 * tiles.astype(np.uint16) + np.roll(tiles, 1, axis=2)) >> 3
        return (softened - tiles[:, :1, :1] % 2 * (softened > 0)).astype(np.uint8)  # so that the grid matters


class Counting(Trainer):
    """Counts its steps. Halfway, it waits for as long as the file `barrier` exists."""

    steps: int = 4
    barrier: str | None = None
    warning: str | None = None

    def train(self, source, target, run):
        checkpoint = run.folder / "step"
        first = int(checkpoint.read_text()) if checkpoint.exists() else 0
        if self.warning:
            run.warn(self.warning)
        for step in range(first, self.steps):
            write_atomically(checkpoint, str(step).encode())
            while step == self.steps // 2 and self.barrier and Path(self.barrier).exists():
                run.report(step / self.steps, {})
                time.sleep(0.05)
        weights = {"resumed_at": np.array([first]), "on_gpu": np.array([run.device == "cuda"])}
        return Learned(weights, losses={"left": [float(step) for step in range(self.steps, 0, -1)]})


class Texture(ModelNormalizer):
    uses_gpu = True
    trainer = Counting

    erase: bool = False
    needs: str | None = None

    def fit(self, sample, model):
        return Softening(**dict(self))
