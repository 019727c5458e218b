"""The patterns that users write for names."""

import re
from fnmatch import translate


def name_pattern(text: str) -> re.Pattern[str]:
    """With * and ?, ignoring case. Brackets are common in slides' names, so they stand for themselves."""
    return re.compile(translate(text.replace("[", "[[]")), re.IGNORECASE)
