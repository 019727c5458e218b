from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import stainsvc
from stainsvc.base.arrays import to_levels
from stainsvc.base.errors import HeldError
from stainsvc.color.density import from_density
from stainsvc.color.stains import unit
from stainsvc.color.tissue import brown_share
from stainsvc.color.transfer import StainTransfer
from stainsvc.methods.template import builtin_template
from stainsvc.pipeline.fitting import fit_slide, with_shared_fit
from stainsvc.pipeline.job import Job
from stainsvc.qc import rules
from stainsvc.qc.measures import measure, normalized_median_intensity
from stainsvc.slides.sample import sample_slide
from stainsvc.slides.slide import open_slide
from stainsvc.slides.sources import source_at
from stainsvc.slides.synthetic import generate_section, write_slide
from tests.scans import (
    IHC,
    LAB_A,
    LAB_B,
    METHODS,
    TEXTBOOK,
    blurred,
    difference,
    immunostained,
    jpeg,
    normalize_picture,
    real,
    sample_of,
    scan,
    stroke,
)


def findings(source, method="macenko", template=None):
    job = Job.create(method, template, None, {})
    with job.open(source) as slide:
        return {finding.code: finding.verdict for finding in fit_slide(job, slide, sample_slide(slide)).findings}


def with_ink(rgb):
    opacity = stroke(rgb.shape, 200)
    return to_levels(rgb * (1 - opacity) + np.array([30, 70, 170]) * opacity)


def only_a_speck(section):
    speck = np.zeros_like(section)
    speck[500:570, 600:670] = section[500:570, 600:670]
    return scan(speck, LAB_A)


PINK = (240, 185, 220)
CASES = {
    "immunostain": (lambda section: scan(immunostained(section), IHC), "wrong_stain", "hold"),
    "purple counterstain": (
        lambda section: scan(immunostained(section), IHC, stains=(TEXTBOOK["stains"][0], IHC["stains"][1])),
        "wrong_stain",
        "hold",
    ),
    "counterstain as purple as H&E": (
        lambda section: scan(immunostained(section), IHC, stains=(LAB_A["stains"][0], IHC["stains"][1])),
        "wrong_stain",
        "hold",
    ),
    "greyscale": (lambda section: scan(section, LAB_A)[..., [1, 1, 1]], "wrong_stain", "hold"),
    "fluorescence": (lambda section: to_levels(section[..., [1, 0, 0]] * [60, 0, 130]), "not_brightfield", "hold"),
    "hematoxylin only": (lambda section: jpeg(scan(section, TEXTBOOK, gains=(1, 0))), "single_stain", "review"),
    "purple hematoxylin only": (lambda section: jpeg(scan(section, LAB_A, gains=(1, 0))), "single_stain", "review"),
    "eosin only": (lambda section: jpeg(scan(section, LAB_A, gains=(0, 1))), "single_stain", "review"),
    "ink": (lambda section: with_ink(scan(section, LAB_A)), "ink", "review"),
    "blur": (lambda section: blurred(scan(section, LAB_A), 4), "blur", "review"),
    "yellowed": (lambda section: scan(section, LAB_A, glass=(240, 225, 170)), "tinted_background", "review"),
    "pink gaps": (lambda section: scan(section[300:800, 400:900], LAB_A, glass=PINK), "tinted_background", "review"),
    "speck": (only_a_speck, "little_tissue", "review"),
    "faded": (lambda section: scan(section, LAB_A, gains=(0.2, 0.25)), "extreme_gain", "review"),
}


@pytest.mark.parametrize("case", CASES)
def test_each_doubtful_input_gets_its_reason(tmp_path, section, case):
    make, code, verdict = CASES[case]
    result, report = normalize_picture(tmp_path, make(section))
    assert (result.verdict, report["verdict"]) == (verdict, verdict)
    assert code in report["codes"]
    assert list(result.reasons) == report["reasons"]
    assert (result.output is None) == (verdict == "hold") == (not (tmp_path / "out" / "picture.png").exists())


@pytest.mark.parametrize("method", METHODS)
def test_a_clean_scan_passes_with_true_measures(tmp_path, section, picture, method):
    result, report = normalize_picture(tmp_path, picture, method=method)
    measures, tissue = report["measures"], section.sum(axis=-1) > 0.15
    assert (result.verdict, result.reasons) == ("pass", ())
    assert measures["tissue_fraction"] == pytest.approx(tissue.mean(), abs=0.02)
    assert measures["distance_after"] < measures["distance_before"]
    assert measures["structure"] > 0.9
    with Image.open(result.output) as output:
        assert measures["nmi_after"] == pytest.approx(normalized_median_intensity(np.array(output)[tissue]), abs=0.02)


def test_a_blank_slide_is_held_unless_forced_and_a_blank_patch_passes_as_glass(tmp_path, section):
    blank = scan(section * 0, LAB_A, glass=(215, 210, 220))
    write_slide(tmp_path / "blank.svs", blank)
    held = stainsvc.normalize(tmp_path / "blank.svs", tmp_path / "out")
    assert (held.verdict, held.output) == ("hold", None)
    assert "No tissue" in held.reasons[0]
    with pytest.raises(HeldError, match="No tissue"):
        stainsvc.fit(tmp_path / "blank.svs")
    forced = stainsvc.normalize(tmp_path / "blank.svs", tmp_path / "out", force=True)
    assert (forced.verdict, forced.output.is_dir()) == ("hold", True)

    for name, patch in [("grey", blank[:256, :256]), ("white", np.full((1, 1, 3), 255, np.uint8))]:
        result, _ = normalize_picture(tmp_path, patch, name)
        with Image.open(result.output) as output:
            assert result.verdict == "pass"
            assert difference(np.mean(output, axis=(0, 1)), 245).max() < 1


@pytest.mark.parametrize("strength", [0.07, 0.1])
def test_a_patch_full_of_very_faint_tissue_does_not_pass_as_blank(strength):
    faint = scan(generate_section((400, 400), tissue_share=1), LAB_A, gains=(strength, strength))
    assert set(findings(faint).values()) == set(findings(jpeg(faint)).values()) == {"review"}


def test_nor_does_one_without_glass_that_was_all_left_out():
    with open_slide(np.full((64, 64, 3), 240, np.uint8)) as slide:
        blank = sample_slide(slide)
    covered = replace(blank, glass_pixels=blank.glass_pixels[:0], coverage=replace(blank.coverage, left_out=1))
    assert [finding.verdict for finding in rules.check_blank(slide, covered)] == ["review"]


@pytest.mark.parametrize("noise", [1, 3, 6])
def test_noise_and_uneven_light_leave_a_patch_blank(noise):
    y, x = np.ogrid[-1:1:400j, -1:1:400j]
    light = 235 - 10 * (x * x + y * y)[..., np.newaxis]
    blank = to_levels(light + np.random.RandomState(0).normal(0, noise, (400, 400, 3)))
    assert findings(blank) == findings(jpeg(blank)) == {}


def test_an_immunostain_template_takes_immunostains_and_negatives_but_not_he(section, picture):
    template = stainsvc.Template.create([scan(immunostained(section), IHC)])
    assert findings(scan(immunostained(section), IHC, gains=(0.7, 1.5)), template=template) == {}
    assert findings(scan(section, TEXTBOOK, gains=(1, 0)), template=template) == {}
    assert findings(picture, template=template) == {"wrong_stain": "hold"}


def flat_discs(side=768):
    """Concentrations with no texture at all: round nuclei on even stroma, inside a margin of glass."""
    y, x = np.indices((side, side))
    nuclei = np.hypot(x % 37 - 18, (y + 11 * (x // 37)) % 41 - 20) < 8
    section = np.where(nuclei[..., np.newaxis], [1.1, 0.05], [0.03, 0.5])
    return np.pad(section, [(100, 100), (100, 100), (0, 0)])


@pytest.mark.parametrize("lab", [TEXTBOOK, LAB_A])
def test_tissue_of_even_colour_is_neither_ink_nor_blurred(lab):
    section = flat_discs()
    rgb = to_levels(from_density(section.reshape(-1, 2) @ unit(np.array(lab["stains"])))).reshape(968, 968, 3)
    assert not {"ink", "blur", "artefacts", "implausible_fit"} & set(findings(rgb))
    assert sample_of(rgb).coverage.tissue == pytest.approx(section.any(axis=-1).mean(), abs=0.02)


def test_even_cytoplasm_is_not_tinted_glass():
    assert sample_of(scan(flat_discs()[100:-100, 100:-100], LAB_A)).coverage.tissue > 0.98


@pytest.mark.parametrize("radius", [6, 8, 11, 14])
def test_tissue_out_of_focus_is_not_ink_at_any_degree(radius):
    with Image.open(real("domains/camelyon17_rois/template/2.jpg")) as image:
        found = findings(jpeg(blurred(np.array(image), radius)))
    assert "blur" in found
    assert not {"ink", "artefacts"} & set(found)


@pytest.mark.parametrize("pen", [(165, 120, 195), (240, 130, 195), (180, 150, 125)])
def test_a_stroke_in_a_stains_colour_on_bare_glass_is_not_tissue(pen):
    opacity = stroke((1200, 1200), 120)
    assert findings(jpeg(to_levels(243 * (1 - opacity) + np.array(pen) * opacity))) == {"ink": "review"}


@pytest.mark.parametrize("positive_rows", [25, 90])
def test_a_few_positive_cells_make_an_immunostain(section, positive_rows):
    nuclei = flat_discs()[..., 0]
    is_positive = (np.indices(nuclei.shape)[0] - 400) % len(nuclei) < positive_rows
    amounts = np.stack([nuclei * ~is_positive, nuclei * is_positive], axis=-1)
    rgb = jpeg(scan(amounts, IHC, stains=(TEXTBOOK["stains"][0], IHC["stains"][1])))
    assert findings(rgb) == {"wrong_stain": "hold"}
    template = stainsvc.Template.create([scan(immunostained(section), IHC)])
    assert "hold" not in findings(rgb, template=template).values()


def with_positive_cells(section, counterstain, side):
    """An immunostain whose only positive nuclei are in one square."""
    nuclei, rest = np.moveaxis(section[300:800, 400:900], -1, 0)
    positive = np.zeros_like(nuclei)
    positive[200 : 200 + side, 200 : 200 + side] = 1
    positive *= nuclei > 0.6
    amounts = np.stack([(0.25 * rest + 0.7 * nuclei) * (1 - positive / 2), 0.8 * nuclei * positive], axis=-1)
    return jpeg(scan(amounts, IHC, stains=(counterstain, IHC["stains"][1])))


@pytest.mark.parametrize("counterstain", [TEXTBOOK["stains"][0], LAB_A["stains"][0], (0.5, 0.78, 0.37)])
def test_an_immunostain_never_passes_for_he_however_sparse_and_purple(section, counterstain):
    sparse, negative = (with_positive_cells(section, counterstain, side) for side in (50, 0))
    assert findings(sparse) == {"wrong_stain": "hold"}
    assert "single_stain" in findings(negative)
    template = stainsvc.Template.create([with_positive_cells(section, counterstain, 300)])
    assert findings(sparse, template=template) == findings(negative, template=template) == {}


def with_spots(section, color, pitch=50, side=12):
    rgb = scan(section, LAB_A)
    rgb[(np.indices(rgb.shape[:2]) % pitch < side).all(axis=0) & section.any(axis=-1)] = color
    return rgb


@pytest.mark.parametrize("color", [(150, 100, 60), (130, 70, 60), (190, 140, 60)], ids=["DAB", "over eosin", "golden"])
def test_much_brown_beside_eosin_gets_a_review_and_a_little_does_not(section, color):
    part = section[300:800, 400:900]
    assert findings(jpeg(with_spots(part, color)))["brown"] == "review"
    assert findings(jpeg(with_spots(part, color, pitch=150))) == {}


def test_brown_counts_though_it_is_left_out_of_the_fit(section):
    rgb = with_spots(section, (150, 100, 60), pitch=600, side=160)
    assert brown_share(sample_of(rgb).density) < 0.005
    assert findings(rgb)["brown"] == "review"


@pytest.mark.parametrize("color", [(200, 50, 70), (215, 80, 80), (160, 45, 65)])
def test_blood_is_not_brown(section, color):
    assert "brown" not in findings(jpeg(with_spots(section[300:800, 400:900], color, pitch=20)))


@pytest.mark.parametrize("lab", [TEXTBOOK, LAB_A])
def test_eosin_alone_is_noticed_though_jpeg_turns_its_edges_grey(lab):
    assert "single_stain" in findings(jpeg(scan(flat_discs(400), lab, gains=(0, 1)), 70))


def test_faint_eosin_alone_is_noticed_after_coarse_jpeg(section):
    assert "single_stain" in findings(jpeg(scan(section[300:800, 400:900], LAB_B, gains=(0, 0.5)), 40))


@pytest.mark.parametrize("quality", [30, 50])
def test_dark_detail_after_coarse_jpeg_is_not_taken_for_nuclei(quality):
    fibres = generate_section((500, 500), tissue_share=1) * np.random.RandomState(0).lognormal(0, 0.4, (500, 500, 1))
    alone = jpeg(scan(fibres, LAB_B, gains=(0, 0.8)), quality)
    assert sample_of(alone).lone_stain is None
    assert "single_stain" in findings(alone)
    assert "single_stain" not in findings(jpeg(scan(fibres, LAB_B, gains=(0.3, 0.8)), quality))


@pytest.mark.parametrize("case", ["purple hematoxylin only", "eosin only", "blur"])
def test_doubts_about_tissue_stand_with_a_shared_fit_or_a_model(tmp_path, section, case):
    make, code, _ = CASES[case]
    part = section[300:800, 400:900]
    for name, lab in [("a", LAB_A), ("b", LAB_B)]:
        Image.fromarray(scan(part, lab)).save(tmp_path / f"{name}.png", compress_level=1)
    model = stainsvc.train("transport", tmp_path / "a.png", tmp_path / "b.png")
    shared = with_shared_fit(Job.create("macenko", None, None, {}), [source_at(tmp_path / "a.png")])
    assert shared.shared_fit
    for job in (shared, Job.create(None, None, None, {}, model)):
        with job.open(make(part)) as slide:
            assert code in [finding.code for finding in fit_slide(job, slide, job.sample(slide)).findings]


def test_a_blue_counterstain_out_of_focus_is_not_ink():
    with open_slide(real("pairs/os2_ki67/OS-2-ndpi.ome.tif")) as slide:
        assert findings(blurred(slide.read(slide.region)[:1200, :1200, :3], 12)) == {"wrong_stain": "hold"}


def after_normalizing(change):
    class Changed(StainTransfer):
        def map_colors(self, rgb):
            return change(super().map_colors(rgb))

    return lambda fitted: Changed(**dict(fitted))


def with_stains(*stains):
    return lambda fitted: fitted.model_copy(update={"source_stains": stains})


@pytest.mark.parametrize(
    ("spoil", "code", "verdict"),
    [
        (after_normalizing(lambda rgb: 255 - rgb), "inverted", "hold"),
        (after_normalizing(lambda rgb: rgb * [1, 0.93, 1]), "tinted_glass", "hold"),
        (
            after_normalizing(lambda rgb: np.where(rgb.min(axis=1, keepdims=True) > 235, rgb, 150)),
            "structure_lost",
            "hold",
        ),
        (after_normalizing(lambda rgb: 245 - (245 - rgb) * 1.7), "clipping", "review"),
        (after_normalizing(lambda rgb: rgb[:, [1, 0, 2]]), "far_from_template", "review"),
        (with_stains((0.9, 0.05, 0.43), (0.1, 0.9, 0.42)), "implausible_fit", "hold"),
    ],
)
def test_a_bad_transform_is_caught_before_anything_is_written(picture, spoil, code, verdict):
    transform, template = spoil(stainsvc.fit(picture)), builtin_template()
    with open_slide(picture) as slide:
        measures = measure(slide, sample_slide(slide), template, transform)
    found = [*rules.check_output(measures, template), *rules.check_fit(measures, template)]
    assert (verdict, code) in [finding[:2] for finding in found]


def test_glass_that_a_patch_does_not_show_cannot_be_tinted(section, picture):
    template = builtin_template()
    with open_slide(scan(section[400:600, 500:700] + 0.25, LAB_A)) as slide:
        measures = measure(slide, sample_slide(slide), template, stainsvc.fit(to_levels(picture * 0.9)))
    assert min(measures.glass_after) > max(template.glass) + 8
    assert "tinted_glass" not in [finding.code for finding in rules.check_output(measures, template)]


def test_no_real_he_is_held_and_few_are_reviewed():
    patterns = ["labelled/monuseg/images/*", "domains/*/*/*", "pairs/*/*.png", "samples/henorm/*", "slides/*.svs"]
    verdicts = [set(findings(path).values()) for pattern in patterns for path in real("").glob(pattern)]
    assert len(verdicts) > 60
    assert not any("hold" in found for found in verdicts)
    assert sum("review" in found for found in verdicts) <= len(verdicts) / 10


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("samples/ihc/skimage_ihc.png", {"wrong_stain": "hold"}),
        ("pairs/os2_ki67/OS-2-vsi.ome.tif", {"wrong_stain": "hold"}),
        ("slides/not_he/fluorescence_test3-TRITC.ndpi", {"not_brightfield": "hold"}),
        ("samples/artefacts/histolab_tcga-red-pen.png", {"ink": "review"}),
        ("samples/artefacts/histolab_no-tissue-green-pen.png", {"ink": "review"}),
        ("samples/artefacts/histolab_no-tissue-red-pen.png", {"ink": "review"}),
        ("samples/artefacts/histolab_no-tissue-line.png", {}),
    ],
)
def test_real_trouble_is_named(file, expected):
    assert findings(real(file)) == expected
