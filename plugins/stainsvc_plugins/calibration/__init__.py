import numpy as np
from pydantic import Field

from stainsvc.base.errors import InputError
from stainsvc.color.cubic import TERMS, CubicMap, evaluate_cubic, fit_cubic
from stainsvc.methods.lab import Lab
from stainsvc.methods.model import Model, is_same_pixel_size
from stainsvc.methods.normalizer import ModelNormalizer
from stainsvc.methods.trainer import Learned, Run, Trainer
from stainsvc.slides.sample import Sample
from stainsvc_plugins.calibration.sharpness import REACH, RINGS, FilteredMap, fit_filter, ring_contrasts

_BATCHES = 200  # so that the polynomial's terms stay in the processor's cache


class CalibrationTrainer(Trainer):
    paired = True

    sharpness: bool = Field(
        False, description="Also match the target scanner's sharpness. The model then suits one pixel size only."
    )

    def train(self, source: Lab, target: Lab, run: Run) -> Learned:
        from stainsvc_plugins.calibration.pairs import gather_spots  # which loads OpenCV

        if self.sharpness:
            _check_one_pixel_size(source)
        spots, left_out = gather_spots(source, target, self.seed, run)
        colors = spots.windows[:, REACH, REACH]
        # Blur lowers contrast. A cubic that stands alone should follow that; one with a filter must leave it to that.
        detail = ring_contrasts(spots.windows) if self.sharpness else np.empty((len(colors), 0))
        weights = {"coefficients": fit_cubic(colors, spots.wanted, detail)}
        if not self.sharpness:
            return Learned(weights, left_out=left_out)
        shape, batches = spots.windows.shape, np.array_split(spots.windows.reshape(-1, 3), _BATCHES)
        mapped = np.concatenate([evaluate_cubic(weights["coefficients"], each) for each in batches]).reshape(shape)
        weights["filter"], share = fit_filter(mapped * target.pooled.glass, spots.wanted * target.pooled.glass)
        if share < 0.95:
            run.warn(f"The scanners differ so much in sharpness that the filter goes {share:.0%} of the way only.")
        return Learned(weights, source.pixel_size, left_out=left_out)


def _check_one_pixel_size(lab: Lab) -> None:
    for member in lab.members:
        if member.pixel_size and lab.pixel_size and not is_same_pixel_size(member.pixel_size, lab.pixel_size):
            cause = f"has {member.pixel_size:.3g} µm a pixel, but the source lab's usual is {lab.pixel_size:.3g}"
            raise InputError(member.source.path, cause, "A filter suits one pixel size: train a model for each.")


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
        return FilteredMap(colors=colors, filter=model.weight("filter", (3 * len(RINGS), 3)), device="cpu")
