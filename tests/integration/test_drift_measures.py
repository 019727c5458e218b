"""What is watched for drift, measured on generated slides."""

import numpy as np
import pytest

from stainsvc.methods.template import Template, builtin_template
from stainsvc.qc.drift import observe, watched_values
from stainsvc.qc.measures import measure
from stainsvc.slides.sample import sample_slide
from stainsvc.slides.slide import open_slide
from stainsvc.slides.synthetic import generate_section
from tests.scans import IHC, LAB_A, LAB_B, TEXTBOOK, immunostained, jpeg, normalize_picture, scan

SIDE = 192


def values_of(rgb):
    with open_slide(rgb) as slide:
        return watched_values(measure(slide, sample_slide(slide), builtin_template()))


@pytest.fixture(scope="module")
def tissue():
    return generate_section((SIDE, SIDE), tissue_share=0.7)


@pytest.mark.parametrize("lab", [TEXTBOOK, LAB_A, LAB_B])
def test_a_strength_is_the_true_one_and_moves_alone(tissue, lab):
    usual, faded = (values_of(scan(tissue, lab, gains=(gain, 0.9))) for gain in (1, 0.85))
    truth = np.percentile(tissue[tissue.sum(axis=-1) > 0.2], 99, axis=0) * (1, 0.9)
    assert (usual["hematoxylin_strength"], usual["eosin_strength"]) == pytest.approx(truth, rel=0.08)
    assert faded.pop("hematoxylin_strength") / usual.pop("hematoxylin_strength") == pytest.approx(0.85, abs=0.015)
    assert faded.pop("eosin_strength") == pytest.approx(usual.pop("eosin_strength"), rel=0.02)
    assert faded == pytest.approx(usual, abs=1)


def test_hues_move_the_way_that_their_words_say(tissue):
    usual, other = values_of(scan(tissue, TEXTBOOK)), values_of(scan(tissue, LAB_A))
    assert other["hematoxylin_hue"] > usual["hematoxylin_hue"] + 5  # absorbs less red: more purple
    assert other["eosin_hue"] > usual["eosin_hue"] + 5  # absorbs more blue: more orange


def test_what_each_kind_of_slide_has(tissue):
    counterstain = {"hematoxylin_strength", "hematoxylin_hue", "glass_brightness"}
    assert set(values_of(scan(immunostained(tissue), IHC))) == counterstain | {"dab_hue"}
    assert values_of(scan(tissue, TEXTBOOK, gains=(1, 0)))["eosin_strength"] < 0.1
    assert values_of(scan(tissue * 0, TEXTBOOK)) == values_of(scan(tissue, {"stains": ((1, 1, 1),) * 2})) == {}


def test_they_do_not_depend_on_the_method_or_the_template(tissue, tmp_path):
    other = Template.create([scan(tissue, LAB_B)])
    recipes = [{"method": "vahadane"}, {"method": "macenko", "template": other}, {"method": "reinhard"}]
    recipes += [{"template": Template.create([scan(immunostained(tissue), IHC)])}]  # which holds it, unfitted
    expected = values_of(scan(tissue, LAB_A))
    del expected["glass_brightness"]
    for index, recipe in enumerate(recipes):
        measures = normalize_picture(tmp_path, scan(tissue, LAB_A), str(index), **recipe)[1]["measures"]
        assert {name: measures[name] for name in expected} == expected


@pytest.mark.parametrize("seed", range(2))
def test_a_fall_in_hematoxylin_is_caught_in_generated_slides(tissue, seed):
    random, charts, found = np.random.RandomState(seed), {}, []
    for strength in [1] * 50 + [0.85] * 10:
        gains = random.normal(1, 0.1, 2) * (strength, 1)
        charts, changes = observe(charts, values_of(jpeg(scan(tissue, LAB_A, gains=gains), 90)))
        found += changes.items()
    assert [(name, change < -0.1) for name, change in found] == [("hematoxylin_strength", True)]
