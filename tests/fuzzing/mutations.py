"""Small changes to a file that know its structure, so that most get past the first check. Each says what it did."""

import json
import re
import struct
import warnings
import zlib
from functools import reduce

import numpy as np
import pydicom
import tifffile

from stainsvc.base.tensor_files import digest_of, pack, unpack

_INTEGERS = [0, 1, 2, 3, 4, 5, 7, 8, 16, 63, 255, 4097, 19_999, 65_535, 999_999, 2**31 - 1, 2**31, 2**32 - 1]
_NUMBERS = [*_INTEGERS, -1, -(2**31), 2**63, 10**400, 0.5, 1e-300, 1e-30, 1e30, 1e308, float("nan"), float("inf")]
_TEXTS = ["", " ", ".", "..", "/", "8B", "a\0b", "a\nb", "\ud800", "é" * 3000, "~nobody-at-all/a", "²", "9" * 5000]
_NESTED = reduce(lambda inner, _: [inner], range(300), 0)
_OTHERS = [None, True, [], {}, [0, 0, 0], [[]], [None], {"a": 1}, _NESTED]
_ARRAY_CHANGES = [
    lambda array: array[:0],
    lambda array: array[:1],
    lambda array: array[: len(array) // 2],
    lambda array: array[::-1],
    lambda array: array.ravel(),
    lambda array: array[..., np.newaxis],
    lambda array: array.astype(bool),
    lambda array: array.astype(np.int64),
    lambda array: array.astype(np.float16),
    lambda array: array.astype(np.complex64),
    lambda array: array.astype(float) * 1e300,
    lambda array: array * np.float32(-1e30),
    lambda array: array * 0,
    lambda array: np.full_like(array, 255),
    lambda array: np.zeros(3),
    lambda array: np.zeros((0, 10**9)),
]
# Those that tifffile or OpenSlide act on: from the subfile type and the compression to ICC profiles and ImageJ's.
_TAGS = [254, 258, 259, 262, 266, 270, 274, 277, 278, 284, 296, 317, 320, 322, 330, 338, 339, 347, 530, 32997, 34675]


def _places(tree, path=()):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree[:4]):
        yield (*path, key)
        if isinstance(value, dict | list):
            yield from _places(value, (*path, key))


def in_tree(tree, chance):
    """One value of nested dictionaries and lists. Half the time, another of its own type takes its place."""
    places = list(_places(tree))
    branch = chance.choice([place for place in places if len(place) == 1] + [()] * 4)  # or the largest would get most
    *path, key = chance.choice([place for place in places if place[: len(branch)] == branch])
    parent = reduce(lambda inner, step: inner[step], path, tree)
    old, roll = parent[key], chance.random()
    if roll < 0.1:
        del parent[key]
        return f"{[*path, key]} removed"
    if isinstance(old, np.ndarray) and roll < 0.9:
        with np.errstate(all="ignore"):
            parent[key] = chance.choice(_ARRAY_CHANGES)(np.atleast_1d(old))
    elif isinstance(old, list) and roll < 0.6:
        parent[key] = chance.choice([old[1:], old[::-1], old * 2, old[:1] * 300])
    else:
        own = {str: _TEXTS, int: _NUMBERS, float: _NUMBERS}.get(type(old)) if roll < 0.6 else None
        parent[key] = chance.choice(own or _NUMBERS + _TEXTS + _OTHERS * 3)
    return f"{[*path, key]} = {parent[key]!a:.80}"


def in_json(path, chance):
    tree = json.loads(path.read_bytes())
    if not tree:
        return in_bytes(path, chance)
    change = in_tree(tree, chance)
    path.write_text(json.dumps(tree), encoding="utf-8")
    return change


def in_fields(path, chance):
    """Of a template, a model or a transform. Any checksum is made to fit."""
    content = unpack(path.read_bytes())
    change = in_tree(content["fields"], chance)
    path.write_bytes(pack(content | {"sha256": digest_of(content["fields"])}))
    return change


def _reworded(data, chance):
    """A number or a value in XML, INI, TOML or a scanner's description."""
    words = list(re.finditer(rb"""(?<![\w.])\d[\d.]*|(?<==["'])[^"']*|(?<== ["'])[^"']*|(?<==)\w[^\r\n|]*""", data))
    if not words:
        return data[: len(data) // 2], "halved"
    word, new = chance.choice(words), str(chance.choice(_NUMBERS + _TEXTS)).encode(errors="surrogatepass")
    return data[: word.start()] + new + data[word.end() :], f"{data[: word.end()][-40:]} = {new!r:.40}"


def in_text(path, chance):
    data, change = _reworded(path.read_bytes(), chance)
    path.write_bytes(data)
    return change


def in_bytes(path, chance):
    """Mostly near the start, where headers are."""
    data = bytearray(path.read_bytes())
    at = chance.randrange(min(len(data), chance.choice([40, 200, 1000, len(data)])))
    number = struct.pack(chance.choice(["<I", ">I"]), chance.choice(_INTEGERS))
    new = chance.choice([None, bytes(len(data) - at), chance.randbytes(1), number, number, number[2:]])
    data[at : at + len(new or data)] = new or b""
    if data.startswith(b"\x89PNG") and len(data) > 33:
        data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))  # of the header, so that the change is believed
    path.write_bytes(data)
    return f"byte {at} = {new!r:.30}"


def in_tiff(path, chance):
    """The code, type, count or value of one entry in a directory, or the link to the next."""
    data = bytearray(path.read_bytes())
    with tifffile.TiffFile(path) as tiff:
        layout, pages = tiff.tiff, [each.aspage() for page in tiff.pages for each in (page, *(page.pages or ()))]
        page = chance.choice([pages[0], *pages])
        tag, wide = chance.choice(list(page.tags)), "Q" if tiff.is_bigtiff else "I"
        form, number, part = tag.dataformat[-1], chance.choice(_INTEGERS), chance.random()
        link = page.offset + layout.tagnosize + len(page.tags) * layout.tagsize
        if page.description and part < 0.3:
            text, change = _reworded(page.description.encode(), chance)
            struct.pack_into(f"{layout.byteorder}2{wide}", data, page.tags[270].offset + 4, len(text) + 9, len(data))
            path.write_bytes(data + text + bytes(9))
            return change
    item = chance.randrange(min(tag.count * int(tag.dataformat[0]), 12) or 1)
    value = (f"value {item}", tag.valueoffset + item * struct.calcsize(form), form.replace("s", "B"), number)
    name, at, form, number = chance.choice(
        [
            ("code", tag.offset, "H", chance.choice(_TAGS)),
            ("type", tag.offset + 2, "H", chance.randrange(19)),
            ("count", tag.offset + 4, wide, number),
            ("link", link, wide, chance.choice([number, page.offset, pages[0].offset])),
            ("its first tile", page.dataoffsets[0] + chance.randrange(32), "H", number),
            *[value] * 6,
        ]
    )
    form = form if form in "fd" else form.upper()
    struct.pack_into(layout.byteorder + form, data, at, number % 256 ** struct.calcsize(f"<{form}"))
    path.write_bytes(data)
    return f"page at {page.offset}, {tag.name}: {name} = {number}"


def in_dicom(path, chance):
    """One element, at any depth."""
    dataset = pydicom.dcmread(path)
    elements = []
    dataset.walk(lambda parent, element: elements.append((parent, element)))
    parent, element = chance.choice(elements)
    numbers = {"US": _INTEGERS[:14], "UL": _INTEGERS, "SL": [-64, -(2**31), *_INTEGERS[:16]], "IS": [-1, *_INTEGERS]}
    text = str(chance.choice([*_NUMBERS, "", "a\\b", "1\\2\\3", "nan\\nan", "1e-300\\1e300"]))[:60].encode()
    if (roll := chance.random()) < 0.15:
        del parent[element.tag]
        change = "removed"
    else:
        kind = element.VR if roll < 0.85 and element.VR != "SQ" else chance.choice(["LO", "US", "FD", "OB"])
        number = chance.choice(numbers.get(kind, [0]))
        form = {"US": "<H", "UL": "<I", "SL": "<i"}.get(kind)
        value = struct.pack(form, number) if form else str(number).encode() if kind == "IS" else text
        value += b" " * (len(value) % 2)
        parent._dict[element.tag] = pydicom.dataelem.RawDataElement(element.tag, kind, len(value), value, 0, 0, 1)
        change = f"{kind} {number if form else value}"
    with warnings.catch_warnings(action="ignore"):
        try:
            dataset.save_as(path.with_suffix(".new"))
        except Exception:  # noqa: BLE001 - pydicom will not write this one
            path.with_suffix(".new").unlink(missing_ok=True)
            return in_bytes(path, chance)
    path.with_suffix(".new").replace(path)
    return f"{element.keyword} {change}"
