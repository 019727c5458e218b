"""Learning the classes that explain both labs' colours best. No lab is compared with the other until the end."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.optim import Optimizer

from stainsvc.learning.feeding import TileFeed
from stainsvc.learning.learner import Learner
from stainsvc.learning.tensors import to_images, weights_of
from stainsvc.methods.lab import Lab
from stainsvc.slides.sample import PATCH_SIDE
from stainsvc_plugins.mixture.classes import memberships, negative_log_likelihood, scaled_density, tissue_moments
from stainsvc_plugins.mixture.hsd import to_hsd
from stainsvc_plugins.mixture.method import SOURCE_MOMENTS, SOURCE_RANGE, TARGET_MOMENTS, density_range
from stainsvc_plugins.mixture.trainer import MixtureTrainer

_STARTING_TILES = 8
_MOMENT_TILES = 48


class MixtureLearner(Learner):
    max_gradient_norm = 1.0
    mixed_precision = False  # variances are small differences of large sums

    def __init__(self, options: MixtureTrainer, source: Lab, target: Lab) -> None:
        super().__init__()
        self.classifier, self._capped = options.classifier(), options.capped
        self._glasses = source.pooled.glass, target.pooled.glass
        self._ranges = density_range(source.pooled), density_range(target.pooled)
        tiles = to_images(torch.from_numpy(source.tiles(_STARTING_TILES, 32, source.pixel_size, options.seed)))
        with torch.no_grad():
            self.classifier.start(scaled_density(to_hsd(tiles, self._glasses[0]), self._ranges[0]))

    def optimizers(self, learning_rate: float) -> Sequence[Optimizer]:
        return [torch.optim.Adam(self.parameters(), learning_rate, betas=(0.9, 0.99), fused=True)]

    def losses(self, source: Tensor, target: Tensor) -> Iterator[dict[str, Tensor]]:
        hsd = list(map(to_hsd, (source, target), self._glasses))
        logits, terms = self.classifier.with_losses(torch.cat(list(map(scaled_density, hsd, self._ranges))))
        yield {"mixture": negative_log_likelihood(torch.cat(hsd), memberships(logits), capped=self._capped), **terms}

    def after_step(self, step: int) -> None:
        self.classifier.constrain()

    def weights(self, feed: TileFeed) -> dict[str, NDArray[Any]]:
        weights = weights_of(self) | {SOURCE_RANGE: np.array(self._ranges[:1])}
        labs = zip(
            (SOURCE_MOMENTS, TARGET_MOMENTS), (feed.source, feed.target), self._glasses, self._ranges, strict=True
        )
        for name, lab, glass, darkest in labs:
            patches = (
                patch for images in feed.survey(lab, _MOMENT_TILES, PATCH_SIDE) for patch in torch.split(images, 1)
            )
            moments = tissue_moments(self.classifier, (to_hsd(patch, glass) for patch in patches), darkest)
            weights[name] = moments.cpu().numpy()
        return weights
