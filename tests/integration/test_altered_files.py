"""Models and templates that were edited and given a new checksum: each works, or is refused by name."""

import json
import random
import tracemalloc
from contextlib import suppress
from functools import cache, reduce

import numpy as np
import pytest
import safetensors.numpy

import stainsvc
from stainsvc.base.errors import InputError, StainsvcError
from stainsvc.base.tensor_files import pack, unpack
from stainsvc.color.transform import Transform
from stainsvc.methods import model, template
from stainsvc.methods.contract.scans import SOURCE
from tests.learned_methods import TINY_RESNET
from tests.networks import tissue, trained, transform_of, unpaired_labs

CASES = 20  # for each kind of file
MOST_BYTES = 100_000_000

METHODS = {
    "transport": {"method": "transport", "preset": None},
    "correction": {"steps": 1},
    "unet": {"preset": "paper", "width": 2, "side": 32, "steps": 1},
    "resnet": {"method": "staingan", "steps": 1, **TINY_RESNET},
    "stainnet": {"method": "stainnet", "steps": 1},
    "resflow": {"method": "resflow", "steps": 1},
}
NESTED = reduce(lambda inner, _: [inner], range(300), 0)
VALUES = [None, True, 0, -1, 128, 10**6, 10**400, 1e-300, 1e300, float("nan"), "", "8B", [], {}, [0, 0, 0], NESTED]
VALUES += [np.zeros(3), np.zeros((0, 10**9))]
ARRAY_CHANGES = [
    lambda array: array[:0],
    lambda array: array[:1],
    lambda array: array.ravel(),
    lambda array: array[..., np.newaxis],
    lambda array: array.astype(bool),
    lambda array: array.astype(np.int64),
    lambda array: array.astype(np.float16),
    lambda array: array.astype(np.complex64),
    lambda array: array.astype(float) * 1e300,
    lambda array: array * np.float32(-1e30),
    lambda array: array * 0,
]


@pytest.fixture(scope="module")
def model_of(tmp_path_factory):
    labs = unpaired_labs(tmp_path_factory.mktemp("labs"))
    return cache(lambda name: trained(labs, **METHODS[name]))


def alter(fields, chance):
    """Changes or removes one value, at any depth, and says how."""
    path, inner = [], fields
    while isinstance(inner, dict | list) and inner and (not path or chance.random() < 0.9):
        keys = list(inner) if isinstance(inner, dict) else range(len(inner))
        parent, key = inner, chance.choice([*keys, *(each for each in ("options", "weights") * 4 if each in keys)])
        path, inner = [*path, key], inner[key]
    if chance.random() < 0.1:
        del parent[key]
        return f"{path} removed"
    is_array = isinstance(inner, np.ndarray) and chance.random() < 0.8
    parent[key] = chance.choice(ARRAY_CHANGES)(inner) if is_array else chance.choice(VALUES)
    return f"{path} = {parent[key]!r:.80}"


def faults_of(original, file_format, path):
    rgb = SOURCE.scan(tissue())[100:196, 100:196]
    for seed in range(CASES):
        fields = unpack(original.to_bytes())["fields"]
        change = alter(fields, random.Random(f"{path.name}{seed}"))
        path.write_bytes(file_format.encode(fields))
        try:
            transform = stainsvc.fit(rgb, force=True, device="cpu", **{file_format.kind: path})
            assert transform(rgb).shape == rgb.shape
        except Exception as error:  # noqa: BLE001 - all are listed
            if not isinstance(error, StainsvcError) or path.name not in str(error) or len(str(error)) > 600:
                yield f"{change}: {error!r:.300}"


@pytest.mark.parametrize("name", METHODS)
def test_an_altered_model_works_or_is_refused_by_name(tmp_path, model_of, name):
    assert list(faults_of(model_of(name), model.FILE, tmp_path / f"{name}.model")) == []


def test_an_altered_template_works_or_is_refused_by_name(tmp_path):
    original = template.Template.create([SOURCE.scan(tissue())])
    assert list(faults_of(original, template.FILE, tmp_path / "altered.template")) == []


@pytest.mark.parametrize(
    "pixels",
    [
        json.dumps([{"$tensor": "one"}] * 5000),
        "[" + "[]," * 3_000_000 + "0]",
        "[" + "1.5," * 3_000_000 + "0]",
        "[" * 5000 + "]" * 5000,
    ],
    ids=["one tensor many times", "many lists", "many numbers", "deep"],
)
def test_a_small_file_cannot_ask_for_much_work(pixels):
    text = f'{{"kind": "template", "format_version": 1, "sha256": "", "fields": {{"pixels": {pixels}}}}}'
    content = safetensors.numpy.save({"one": np.zeros(1_000_000, np.uint8)}, {"stainsvc": text})
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="odd: is not a template"):  # before its checksum is even computed
            template.Template.from_bytes(content, "odd")
        assert tracemalloc.get_traced_memory()[1] < MOST_BYTES
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["unet", "resnet", "resflow"])
def test_an_altered_transform_works_or_is_refused(model_of, name):
    rgb, stored = SOURCE.scan(tissue())[100:132, 100:132], transform_of(model_of(name)).to_bytes()
    for seed in range(CASES):
        content = unpack(stored)
        alter(content["fields"], random.Random(seed))
        with suppress(StainsvcError):
            assert Transform.from_bytes(pack(content)).on("cpu")(rgb).shape == rgb.shape
