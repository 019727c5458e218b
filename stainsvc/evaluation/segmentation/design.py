"""What a study compares, and which networks that takes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from stainsvc.base.records import Record

NOTHING, ADVERSARIAL = "nothing", "domain-adversarial"

Sites = tuple[str, ...]


class Normalizing(StrEnum):
    TRAINING = "setting 1"
    """Training images get the look of one unseen site, for which a network is then trained."""
    INFERENCE = "setting 2"
    """Unseen images get the look of the most typical training site. Training images stay as they are."""
    BOTH = "normalize both"
    """All images get the look of the most typical training site."""


class Lesson(Record):
    """One network to train."""

    seed: int
    training_sites: Sites
    scored_sites: Sites
    look: Sites | None
    """The sites of which one makes the template for the training images, if those are normalized."""
    augmenter: str | None
    adversarial: bool


@dataclass(frozen=True)
class Arm:
    """One row of the table."""

    normalizing: Normalizing | None = None
    augmenter: str | None = None
    adversarial: bool = False

    @property
    def name(self) -> str:
        parts = self.normalizing, self.augmenter, ADVERSARIAL if self.adversarial else None
        return " + ".join(filter(None, parts)) or NOTHING

    @property
    def normalizes_unseen(self) -> bool:
        return self.normalizing in (Normalizing.INFERENCE, Normalizing.BOTH)

    @property
    def rivals(self) -> list["Arm"]:
        """Those that it is tested against: nothing, and for normalizing plus augmenting, augmenting alone."""
        alone = [Arm(augmenter=self.augmenter)] if self.normalizing and self.augmenter else []
        return [] if self == Arm() else [Arm(), *alone]

    def lessons(self, folds: Sequence[Sites], seed: int) -> list[Lesson]:
        """Between them they score each site once. Setting 2 shares those of the arm that does not normalize."""
        lessons = []
        for fold in folds:
            training = tuple(sorted(site for other in folds if other != fold for site in other))
            looks: dict[Sites, Sites | None] = {fold: training if self.normalizing is Normalizing.BOTH else None}
            if self.normalizing is Normalizing.TRAINING:
                looks = {(site,): (site,) for site in fold}
            lessons += [
                Lesson(
                    seed=seed,
                    training_sites=training,
                    scored_sites=scored,
                    look=look,
                    augmenter=self.augmenter,
                    adversarial=self.adversarial,
                )
                for scored, look in looks.items()
            ]
        return lessons


def list_arms(augmenters: Sequence[str], folds: Sequence[Sites]) -> list[Arm]:
    """Normalizing is combined with the first augmenter. A domain head needs two training sites in every fold."""
    has_domains = sum(map(len, folds)) - max(map(len, folds)) >= 2
    return [
        Arm(),
        *(Arm(normalizing) for normalizing in Normalizing),
        *(Arm(augmenter=augmenter) for augmenter in dict.fromkeys(augmenters)),
        *(Arm(normalizing, augmenters[0]) for normalizing in Normalizing),
        *([Arm(adversarial=True)] if has_domains else []),
    ]


def split_sites(site_of_each_image: Iterable[str], count: int) -> list[Sites]:
    """Up to `count` folds of whole sites, with about as many images in each."""
    sizes = Counter(site_of_each_image)
    folds: list[list[str]] = [[] for _ in range(min(count, len(sizes)))]
    for site in sorted(sizes, key=lambda site: (-sizes[site], site)):
        min(folds, key=lambda fold: sum(sizes[each] for each in fold)).append(site)
    return [tuple(sorted(fold)) for fold in folds]
