"""The replicas against the libraries that they reproduce."""

import numpy as np
import pytest
from PIL import Image

import stainsvc
from stainsvc.base.errors import PluginError, UsageError
from tests.other_libraries import normalize_with
from tests.scans import LAB_A, LAB_B, TEXTBOOK, difference, jpeg, normalize_picture, real, scan

every_library = pytest.mark.parametrize("library", ["torchstain", "torchstain-torch", "staintools", "tiatoolbox"])
every_algorithm = pytest.mark.parametrize("algorithm", ["macenko", "reinhard"])


@pytest.fixture(scope="module")
def reference(section):
    return jpeg(scan(section[300:620, 500:900], LAB_B))


@pytest.fixture(scope="module")
def template(reference):
    made = stainsvc.Template.create([reference])
    return stainsvc.Template.from_bytes(made.to_bytes(), "template")


@pytest.fixture(scope="module")
def patches(section):
    inside, edge = section[500:724, 500:724], section[450:706, 60:316]
    return [
        jpeg(scan(inside, LAB_A)),
        jpeg(scan(edge, LAB_A)),
        scan(inside, TEXTBOOK, gains=(3.5, 2.5), glass=(255, 255, 255)),  # reaches levels 0 and 255
    ]


def replicate(rgb, template, library, algorithm):
    return stainsvc.fit(rgb, "replica", template, {"library": library, "algorithm": algorithm})(rgb)


@every_library
@every_algorithm
def test_a_patch_is_within_a_level_of_the_librarys(patches, reference, template, library, algorithm):
    for patch in patches:
        apart = difference(
            replicate(patch, template, library, algorithm), normalize_with(library, algorithm, reference, patch)
        )
        assert apart.max() <= 1
        assert apart.mean() < 0.05


@every_library
@every_algorithm
def test_so_is_a_real_patch(library, algorithm):
    paths = [real(f"samples/torchstain/{name}.png") for name in ("target", "source")]
    reference, patch = (np.array(Image.open(path).convert("RGB"))[:300, :300] for path in paths)
    ours = replicate(patch, stainsvc.Template.create([reference]), library, algorithm)
    assert difference(ours, normalize_with(library, algorithm, reference, patch)).max() <= 1


@pytest.mark.parametrize("patch", ["edge", "blank"])
def test_tinted_glass_is_published_for_review(tmp_path, patches, section, reference, template, patch):
    rgb = patches[1] if patch == "edge" else scan(section[:128, :128], LAB_A)
    options = {"library": "staintools", "algorithm": "reinhard"}
    result, report = normalize_picture(tmp_path, rgb, method="replica", template=template, options=options)
    assert result.verdict == "review"
    assert "tinted_glass" in report["codes"]
    with Image.open(result.output) as written:
        assert difference(written, normalize_with("staintools", "reinhard", reference, rgb)).max() <= 1


@pytest.mark.parametrize("library", ["torchstain", "staintools"])
@every_algorithm
def test_a_patch_on_which_the_library_fails_is_left_as_it_is(template, library, algorithm):
    blank = np.full((64, 64, 3), 238, np.uint8)
    np.testing.assert_array_equal(replicate(blank, template, library, algorithm), blank)


def test_a_slide_or_a_template_without_its_image_is_refused(slide, patches, template):
    with pytest.raises(PluginError, match=r"slide\.svs: torchstain fits each patch alone"):
        stainsvc.fit(slide, "replica", template)
    for other in (None, stainsvc.Template.create(patches[:2])):
        with pytest.raises(UsageError, match=r"^A replica needs a template that was made from one plain image"):
            stainsvc.fit("never opened.png", "replica", other)
