"""What the API says of drift."""

from datetime import datetime

from stainsvc.service.views.base import View


class Limits(View):
    center: float
    lower: float
    upper: float
    change: float | None
    """While the measure is shifted, by how much: as a share for a strength, otherwise in its unit."""


class Series(View):
    """The slides of one lab, scanner and stain."""

    id: int
    lab: str | None
    scanner: str | None
    stain: str
    slides: int
    first: int
    """The number of the slide that its baseline starts with."""
    last_at: datetime
    limits: dict[str, Limits]
    """For each measure whose baseline is whole."""
    open_alerts: int

    @property
    def changes(self) -> dict[str, float]:
        """Of the measures that are shifted now."""
        return {name: limits.change for name, limits in self.limits.items() if limits.change is not None}


class Point(View):
    number: int
    """From 1, in the order in which the slides were done."""
    job_id: int
    at: datetime
    values: dict[str, float]
    sums: dict[str, list[float]]
    """The upward and the downward CUSUM of each measure that had limits by then, in standard deviations."""
    color: list[float]
    """The mean CIELAB of its tissue."""


class Alert(View):
    id: int
    series_id: int
    lab: str | None
    scanner: str | None
    stain: str
    number: int
    """Of the slide that raised it."""
    changes: dict[str, float]
    """By measure: as a share for a strength, otherwise in its unit."""
    summary: str
    at: datetime
    acknowledged_by: str | None
    acknowledged_at: datetime | None
