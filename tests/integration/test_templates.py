import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stainsvc
from stainsvc.base.errors import InputError, OutputError, UsageError
from stainsvc.color.estimation import macenko_stains
from stainsvc.color.stains import angle_between, concentrations
from tests.scans import IHC, LAB_A, LAB_B, TEXTBOOK, blurred, difference, immunostained, scan


@pytest.fixture(scope="module")
def saved(tmp_path_factory, picture):
    path = tmp_path_factory.mktemp("templates") / "lab.template"
    stainsvc.Template.create([picture[400:500, 500:600]]).save(path)
    return path


def test_a_template_survives_saving_and_gives_the_same_pixels(tmp_path, slide, section):
    template, other = stainsvc.Template.create([slide]), scan(section, LAB_B)
    template.save(tmp_path / "lab.template")
    assert stainsvc.Template.load(tmp_path / "lab.template").digest == template.digest
    assert stainsvc.fit(other, template=tmp_path / "lab.template") == stainsvc.fit(other, template=template)


def test_saving_replaces_a_template_and_nothing_else(tmp_path, slide, saved):
    template, before = stainsvc.Template.load(saved), slide.read_bytes()
    with pytest.raises(OutputError, match="is not a template"):
        template.save(slide)
    assert slide.read_bytes() == before
    stainsvc.Template.create([slide]).save(tmp_path / "lab.template")
    template.save(tmp_path / "lab.template")
    assert stainsvc.Template.load(tmp_path / "lab.template").digest == template.digest


def test_a_file_its_folder_and_its_array_make_the_same_template(slide, picture):
    templates = [stainsvc.Template.create(given) for given in ([slide], slide, [slide.parent], [picture], picture)]
    assert len({(template.pixels.tobytes(), template.glass) for template in templates}) == 1
    assert templates[0].picture_colors is None
    assert sorted(templates[-1].picture_colors[:, 1].tolist()) == sorted(picture[..., 1].ravel().tolist())


def test_slides_weigh_the_same_and_are_brought_under_one_light(section):
    pale, dark = scan(section, LAB_A, gains=(0.6, 0.6), glass=(250,) * 3), scan(section, LAB_A, glass=(210,) * 3)
    pooled = stainsvc.Template.create([pale, dark])
    alone = [stainsvc.Template.create([rgb]).density.mean(axis=0) for rgb in (pale, dark)]
    assert difference(pooled.glass, 230).max() < 0.5
    np.testing.assert_allclose(pooled.density.mean(axis=0), np.mean(alone, axis=0), rtol=0.02)


def test_a_template_made_from_numbers_gives_those_numbers_back():
    template = stainsvc.Template.from_stains(LAB_B["stains"], (1.8, 0.9), (240, 240, 240))
    found = macenko_stains(template.well_stained)
    assert max(angle_between(one, np.array(true)) for one, true in zip(found, LAB_B["stains"], strict=True)) < 2
    np.testing.assert_allclose(
        np.percentile(concentrations(template.density, found), 99, axis=0), (1.8, 0.9), rtol=0.06
    )


@pytest.mark.parametrize(
    ("make", "numbers"),
    [
        (stainsvc.Template.from_stains, (LAB_B["stains"], (1.8, 0.9))),
        (stainsvc.Template.from_moments, ((62, 28, -16), (12, 7, 6))),
    ],
)
def test_glass_is_one_level_or_three(make, numbers):
    assert make(*numbers, 240).digest == make(*numbers, (240, 240, 240)).digest
    assert make(*numbers).glass == (245, 245, 245)
    for wrong in (0, 256, float("nan"), (240, 240), "white", None):
        with pytest.raises(UsageError, match="one level, or three"):
            make(*numbers, wrong)


def test_glass_and_mixed_stains_are_refused(section, picture):
    with pytest.raises(InputError, match="no stained tissue"):
        stainsvc.Template.create([scan(section * 0, LAB_A)])
    with pytest.raises(InputError, match="one template for each stain"):
        stainsvc.Template.create([picture, scan(immunostained(section), IHC)])


@given(st.data())
def test_a_damaged_file_is_refused_or_is_still_the_same_template(saved, data):
    content = bytearray(saved.read_bytes())
    position = data.draw(st.one_of(st.integers(0, 400), st.integers(0, len(content) - 1)))
    if data.draw(st.booleans()):
        del content[position:]
    else:
        content[position] ^= data.draw(st.integers(1, 255))
    damaged = saved.with_name("damaged")
    damaged.write_bytes(content)
    try:
        outcome = stainsvc.Template.load(damaged).digest
    except InputError as error:
        outcome = error.path
    assert outcome in (damaged, stainsvc.Template.load(saved).digest)


def test_a_newer_format_asks_for_an_upgrade(saved):
    newer = saved.with_name("newer")
    newer.write_bytes(saved.read_bytes().replace(b'format_version\\": 1', b'format_version\\": 2'))
    with pytest.raises(InputError, match="Upgrade"):
        stainsvc.Template.load(newer)


@pytest.mark.parametrize("method", ["macenko", "vahadane"])
def test_labs_with_different_eosins_make_a_template_with_stains_between_theirs(section, method):
    soft = blurred(scan(section, LAB_A), 1.5), blurred(scan(section, TEXTBOOK), 1.5)
    transform = stainsvc.fit(scan(section, LAB_A), method, stainsvc.Template.create(soft))
    between = np.mean([LAB_A["stains"], TEXTBOOK["stains"]], axis=0)
    assert max(map(angle_between, np.array(transform.target_stains), between)) < 5
