"""Training one network and scoring it on the sites that were left out."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from stainsvc.base.arrays import Mask, Pixels
from stainsvc.base.errors import UsageError
from stainsvc.base.records import Record
from stainsvc.base.tensor_files import digest_of
from stainsvc.base.version import VERSION
from stainsvc.color.traits import USUAL_SPREAD, traits
from stainsvc.evaluation.segmentation.crops import draw_crops, tissue_patches
from stainsvc.evaluation.segmentation.design import Lesson, Sites
from stainsvc.evaluation.segmentation.labelled import Labelled
from stainsvc.evaluation.segmentation.settings import Regimen, Settings
from stainsvc.learning.devices import find_device, torch_threads
from stainsvc.methods.augmenter import Augmenter
from stainsvc.methods.patches import fit_patch
from stainsvc.methods.template import Template
from stainsvc.qc.pages.document import picture_url
from stainsvc.slides.geometry import ceil_div

_MOST_SHOWN = 6
_PICTURE_SIDE = 128  # shrunk pixels
_OUTLINE = (0, 255, 0)


class Scored(Record):
    dice: dict[str, float]
    """By image."""
    pictures: dict[str, str]
    """Of the images that are shown, for the first seed: what the network was given, and what it found."""


class Outcome(Record):
    plain: Scored
    normalized: Scored | None
    """With the unseen images in the look of the training sites. None in Setting 1."""
    training: Scored | None
    """On the images that it was trained on, which tells whether it has learned at all. Only for the baseline."""
    device: str
    cpu_seconds: float


@dataclass(frozen=True)
class Course:
    """All that lessons are given from. It can be sent to another process."""

    images: Sequence[Labelled]
    settings: Settings

    @property
    def shown(self) -> list[Labelled]:
        """The first image of each of a few sites."""
        firsts = {image.site: image for image in reversed(self.images)}
        return [firsts[site] for site in sorted(firsts)[:: ceil_div(len(firsts), _MOST_SHOWN)]]

    def picture(self, image: Labelled, mask: Mask) -> str:
        return _outlined(image.rgb, mask, self.settings.shrink)

    def digest(self, lesson: Lesson) -> str:
        """Of all that decides the outcome, other than the device."""
        augmenter = self._augmenter(lesson)
        return digest_of(
            {
                "version": VERSION,
                "images": [image.digest for image in self.images],
                "regimen": self.settings.model_dump(include=set(Regimen.model_fields)),
                "method": [self.settings.method, self.settings.normalizer.model_dump(mode="json")],
                "augmenter": augmenter and augmenter.model_dump(mode="json"),
                "lesson": lesson.model_dump(),
            }
        )

    def give(self, lesson: Lesson) -> Outcome:
        """On one core, so that the outcome does not depend on how many there are."""
        from stainsvc.evaluation.segmentation.segmenter import Segmenter

        started, settings, device = time.process_time(), self.settings, find_device(self.settings.device)
        training, unseen = self._of(lesson.training_sites), self._of(lesson.scored_sites)
        if augmenter := self._augmenter(lesson):  # whose built-in statistics may be of the very sites left out
            augmenter = augmenter.for_dataset(tissue_patches(training, settings.shrink))
        training = self.normalized(training, lesson.look) if lesson.look else training
        domains = len(lesson.training_sites) if lesson.adversarial else None
        shown = {image.name for image in self.shown if lesson.seed == 0}

        def score(images: Sequence[Labelled]) -> Scored:
            scores, pictures = {}, {}
            for image in images:
                found = segmenter.segment(image.rgb, image.mask.shape)
                scores[image.name] = dice(found, image.mask)
                if image.name in shown:
                    pictures[image.name] = self.picture(image, found)
            return Scored(dice=scores, pictures=pictures)

        with torch_threads(1):
            segmenter = Segmenter(settings, device, lesson.seed, domains)
            segmenter.train(draw_crops(training, settings, augmenter, lesson.seed))
            is_for_site = lesson.look == lesson.scored_sites
            return Outcome(
                plain=score(unseen),
                normalized=None if is_for_site else score(self.normalized(unseen, lesson.training_sites)),
                training=None if lesson.look or augmenter or domains else score(training),
                device=device.type,
                cpu_seconds=time.process_time() - started,
            )

    def normalized(self, images: Sequence[Labelled], look: Sites) -> list[Labelled]:
        """Each by a fit of its own. None is held back, since every arm must be scored on the same images."""
        method, template = self.settings.normalizer, self.template(look)
        return [replace(image, rgb=fit_patch(method, image.sample, template)(image.rgb)) for image in images]

    def template(self, sites: Sites) -> Template:
        """From the images of the most typical of those sites, and never from a mask.

        Pooling them would give a look that a network trained on their raw images has never seen.
        """
        looks = [self._look(site) for site in sites]
        colors = np.array([traits(look.density.mean(axis=0)) for look in looks]) / USUAL_SPREAD
        return looks[int(np.linalg.norm(colors[:, np.newaxis] - colors, axis=2).sum(axis=1).argmin())]

    def _look(self, site: str) -> Template:
        samples = [image.sample for image in self._of((site,)) if image.sample.has_tissue]
        if not samples:
            raise UsageError(f"No image of the site '{site}' shows stained tissue. Leave that site out.")
        return Template.of_samples(samples)

    def _augmenter(self, lesson: Lesson) -> Augmenter | None:
        return self.settings.augmenters_by_name[lesson.augmenter] if lesson.augmenter else None

    def _of(self, sites: Sites) -> list[Labelled]:
        return [image for image in self.images if image.site in sites]


def dice(found: Mask, truth: Mask) -> float:
    """1 if both are empty."""
    total = np.count_nonzero(found) + np.count_nonzero(truth)
    return float(2 * np.count_nonzero(found & truth) / total) if total else 1.0


def _outlined(rgb: Pixels, mask: Mask, shrink: int) -> str:
    """The middle of a shrunk image at twice its size, with the edges of a full-size mask, as a data URL."""
    rows, columns = (
        np.arange(2 * min(length, _PICTURE_SIDE)) + max(length - _PICTURE_SIDE, 0) for length in rgb.shape[:2]
    )
    picture = rgb[np.ix_(rows // 2, columns // 2)]
    inside = mask.take(rows * shrink // 2, axis=0, mode="clip").take(columns * shrink // 2, axis=1, mode="clip")
    picture[inside & ~ndimage.binary_erosion(inside, border_value=1)] = _OUTLINE
    return picture_url(picture)
