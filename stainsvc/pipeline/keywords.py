"""The `**settings` of the Python calls."""

import inspect
from collections.abc import Callable, Mapping
from difflib import get_close_matches

from stainsvc.base.errors import UsageError
from stainsvc.pipeline.job import Settings


def check_keywords(call: Callable[..., object], settings: Mapping[str, object]) -> None:
    """Raises UsageError for one that is no setting, even if it is None. It may be a misspelt parameter of `call`."""
    if unknown := [name for name in settings if name not in Settings.model_fields]:
        parameters = inspect.signature(call).parameters.values()
        known = [*(each.name for each in parameters if each.kind is not each.VAR_KEYWORD), *Settings.model_fields]
        close = get_close_matches(unknown[0], known, 1)
        remedy = f"Did you mean '{close[0]}'?" if close else f"It takes {', '.join(known)}."
        raise UsageError(f"{call.__name__}() has no argument '{unknown[0]}'. {remedy} A method's own go in `options`.")
