"""The `**settings` of the Python calls."""

import inspect
from collections.abc import Callable, Collection, Mapping
from difflib import get_close_matches

from stainsvc.base.errors import UsageError
from stainsvc.pipeline.job import Settings

OUTPUT_SETTINGS = ("format", "levels", "quality", "lossless", "target_mpp", "overwrite")


def check_keywords(call: Callable[..., object], settings: Mapping[str, object], without: Collection[str] = ()) -> None:
    """Raises UsageError for one that is no setting, even if it is None. It may be a misspelt parameter of `call`."""
    taken = [name for name in Settings.model_fields if name not in without]
    if unknown := [name for name in settings if name not in taken]:
        parameters = inspect.signature(call).parameters.values()
        known = [*(each.name for each in parameters if each.kind is not each.VAR_KEYWORD), *taken]
        close = [] if unknown[0] in without else get_close_matches(unknown[0], known, 1)
        remedy = f"Did you mean '{close[0]}'?" if close else f"It takes {', '.join(known)}."
        raise UsageError(f"{call.__name__}() has no argument '{unknown[0]}'. {remedy} A method's own go in `options`.")
