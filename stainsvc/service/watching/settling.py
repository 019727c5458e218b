"""Whether a slide has stopped changing. Only our own clock counts: a file's times may be old, or in the future."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass


@dataclass
class _Wait:
    state: object
    since: float
    due_after: float
    """Seconds without a change."""


class Settler:
    """Quiet counts from the first to the latest time that a state was observed, never beyond."""

    def __init__(self, settle_seconds: float, give_up_seconds: float, clock: Callable[[], float]) -> None:
        self._settle_seconds, self._give_up_seconds, self._clock = settle_seconds, give_up_seconds, clock
        self._waits: dict[str, _Wait] = {}
        self._observed_at = clock()

    def observe(self, states: Mapping[str, object]) -> None:
        """Take the state of all that is waited for. Whatever is left out starts afresh if it comes back."""
        self._observed_at = self._clock()
        self._waits = {
            key: self._waits[key]
            if self.has_seen(key, state)
            else _Wait(state, self._observed_at, self._settle_seconds)
            for key, state in states.items()
        }

    def has_seen(self, key: str, state: object) -> bool:
        return key in self._waits and self._waits[key].state == state

    def is_due(self, key: str) -> bool:
        """Whether it has been quiet for long enough to be looked at."""
        return self._quiet_seconds(key) >= self._waits[key].due_after

    def is_overdue(self, key: str) -> bool:
        """Whether it has been quiet for so long that a copy is not expected to go on."""
        return self._quiet_seconds(key) >= self._give_up_seconds

    def put_off(self, key: str) -> None:
        """Unless it changes, it is next due when its quiet has doubled, or when it is time to give up."""
        doubled = 2 * self._quiet_seconds(key)
        self._waits[key].due_after = doubled if self.is_overdue(key) else min(doubled, self._give_up_seconds)

    def _quiet_seconds(self, key: str) -> float:
        return self._observed_at - self._waits[key].since
