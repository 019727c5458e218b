import numpy as np
from pydantic import Field

from stainsvc.color.cubic import TERMS, CubicMap, evaluate_cubic, fit_cubic
from stainsvc.methods.lab import Lab
from stainsvc.methods.model import Model
from stainsvc.methods.normalizer import ModelNormalizer
from stainsvc.methods.trainer import Learned, Run, Trainer
from stainsvc.slides.sample import Sample
from stainsvc_plugins.calibration.sharpness import REACH, RINGS, FilteredMap, fit_filter, ring_contrasts


class CalibrationTrainer(Trainer):
    sharpness: bool = Field(
        False, description="Also match the target scanner's sharpness. The model then suits one pixel size only."
    )

    def train(self, source: Lab, target: Lab, run: Run) -> Learned:
        from stainsvc_plugins.calibration.pairs import gather_spots  # which loads OpenCV

        spots, left_out = gather_spots(source, target, self.seed, run)
        colors = spots.windows[:, REACH, REACH]
        # Blur lowers contrast. A cubic that stands alone should follow that; one with a filter must leave it to that.
        detail = ring_contrasts(spots.windows) if self.sharpness else np.empty((len(colors), 0))
        weights = {"coefficients": fit_cubic(colors, spots.wanted, detail)}
        if not self.sharpness:
            return Learned(weights, left_out=left_out)
        mapped = evaluate_cubic(weights["coefficients"], spots.windows.reshape(-1, 3)).reshape(spots.windows.shape)
        weights["filter"], share = fit_filter(mapped * target.pooled.glass, spots.wanted * target.pooled.glass)
        if share < 0.95:
            run.warn(f"The scanners differ so much in sharpness that the filter goes {share:.0%} of the way only.")
        return Learned(weights, source.pixel_size, left_out=left_out)


class Calibration(ModelNormalizer):
    """Turns one scanner's colours into another's. Trained in seconds, on the same glass slides scanned on both."""

    trainer = CalibrationTrainer

    def fit(self, sample: Sample, model: Model) -> CubicMap | FilteredMap:
        colors = CubicMap(
            source_glass=model.source.glass_of(sample),
            target_glass=model.target.glass,
            coefficients=model.weight("coefficients", (TERMS, 3)),
        )
        if "filter" not in model.weights:
            return colors
        return FilteredMap(colors=colors, filter=model.weight("filter", (3 * len(RINGS), 3)))
