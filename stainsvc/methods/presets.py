"""Named sets of option values, which trainers and augmenters have."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from stainsvc.base.errors import UsageError

Presets: TypeAlias = Mapping[str, Mapping[str, Any]]


def with_preset(subject: str, presets: Presets, preset: str | None, options: Mapping[str, Any]) -> dict[str, Any]:
    """The preset's values, overridden by `options`. Raises a UsageError that starts with `subject`."""
    if preset is None:
        return dict(options)
    if preset not in presets:
        raise UsageError(f"{subject} has no preset '{preset}'. It has: {', '.join(presets) or 'none'}.")
    return {**presets[preset], **options}
