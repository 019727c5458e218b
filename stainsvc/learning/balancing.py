"""Batches in which every domain weighs the same."""

from collections.abc import Hashable, Iterable, Iterator
from itertools import cycle, islice

import numpy as np

from stainsvc.base.errors import UsageError
from stainsvc.slides.geometry import ceil_div


class DomainBalancedSampler:
    """A DataLoader's `batch_sampler`, from the domain of each item of its dataset.

    If the domains do not divide `batch_size`, they take turns to have one more. A domain repeats an item only once it
    has used all. An epoch lasts until the largest has, or for so many `batches`. Each epoch is shuffled anew.
    """

    def __init__(
        self, domains: Iterable[Hashable], batch_size: int, *, batches: int | None = None, seed: int = 0
    ) -> None:
        members: dict[Hashable, list[int]] = {}
        for index, domain in enumerate(domains):
            # Equal tensors have different hashes.
            members.setdefault(domain.item() if hasattr(domain, "item") else domain, []).append(index)
        if not members:
            raise UsageError("There is nothing to sample. Give the domain of each item of the dataset.")
        if batch_size < 1 or seed < 0 or (batches is not None and batches < 1):
            raise UsageError("The batch size and the number of batches must be from 1, and the seed from 0.")
        self._members, self._batch_size, self._seed, self._epoch = list(members.values()), batch_size, seed, 0
        self._batches = batches or ceil_div(len(members) * max(map(len, self._members)), batch_size)

    def __len__(self) -> int:
        return self._batches

    def set_epoch(self, epoch: int) -> None:
        """For resuming. Otherwise epochs count themselves."""
        self._epoch = epoch

    def __iter__(self) -> Iterator[list[int]]:
        random = np.random.default_rng([self._seed, self._epoch])
        self._epoch += 1
        streams = [_shuffled_forever(self._members[place], random) for place in random.permutation(len(self._members))]
        turns = map(next, cycle(streams))
        for _ in range(self._batches):
            yield list(islice(turns, self._batch_size))


def _shuffled_forever(indices: list[int], random: np.random.Generator) -> Iterator[int]:
    while True:
        yield from random.permutation(indices).tolist()
