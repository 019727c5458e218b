"""Appending to a project's file as text, so that every byte of what was there stays as QuPath wrote it."""

import json
import re
from collections.abc import Sequence
from typing import Any

_KEY = re.compile(r'[\s,]*("(?:[^"\\]|\\.)*")\s*:\s*')


def with_entries(content: bytes, images: Sequence[dict[str, Any]]) -> bytes:
    """`content` is that of a project with at least one image. `lastID` becomes the highest of the new ids."""
    text = content.decode("latin-1")  # one character for each byte, and JSON's own are the same as in UTF-8
    newline = "\r\n" if "\r\n" in text else "\n"
    added = "".join(f",\n{json.dumps(image, indent=2)}" for image in images).replace("\n", f"{newline}    ")
    last_id = max(image["entryID"] for image in images)
    end = text.index("{") + 1
    pieces = [text[:end]]
    while key := _KEY.match(text, end):
        _, end = json.JSONDecoder().raw_decode(text, key.end())
        name, value = json.loads(key[1]), text[key.end() : end]
        if name == "images":
            earlier = value[:-1].rstrip()
            value = earlier + added + value[len(earlier) :]
        pieces += [key[0], str(last_id) if name == "lastID" else value]
    return "".join([*pieces, text[end:]]).encode("latin-1")
