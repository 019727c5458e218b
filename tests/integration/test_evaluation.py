import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from skimage.color import rgb2lab
from skimage.metrics import peak_signal_noise_ratio

import stainsvc
from stainsvc.base.errors import InputError, UsageError
from stainsvc.evaluation import specimen
from stainsvc.evaluation.api import evaluate
from stainsvc.evaluation.candidates import Candidate
from stainsvc.evaluation.restained import RESTAININGS, Copies
from stainsvc.evaluation.results import BLUR, NOTHING, Evaluation
from stainsvc.methods.registry import find_method
from stainsvc.slides.synthetic import generate_section
from stainsvc.training.api import train
from tests.command import run
from tests.scans import IHC, LAB_A, LAB_B, immunostained, scan

NAMES = ["p1_a", "p1_b", "p2_a", "p3_a"]
BY_PATIENT = r"^(p\d)_"


def tissue(seed):
    return generate_section((260, 250), seed, tissue_share=0.9)


@pytest.fixture(scope="module")
def labs(tmp_path_factory):
    """Four fields of three patients, each in two labs, and a few pixels out of line."""
    root = tmp_path_factory.mktemp("labs")
    for lab, look, window in [("a", LAB_A, np.s_[5:-5, 5:-5]), ("b", LAB_B, np.s_[:, :])]:
        (root / lab).mkdir()
        for seed, name in enumerate(NAMES):
            Image.fromarray(scan(tissue(seed), look)[window]).save(root / lab / f"{name}.png")
    return root


@pytest.fixture(scope="module")
def model(labs):
    """Trained on the first patient."""
    return train("transport", *(sorted((labs / lab).glob("p1*")) for lab in "ab"), threads=1)


@pytest.fixture(scope="module")
def paired(labs):
    return evaluate(labs / "a", labs / "b", ["macenko", "reinhard"], case_pattern=BY_PATIENT, threads=1)


def test_a_converted_or_rescanned_training_image_is_noted(labs, model, tmp_path):
    with Image.open(labs / "a" / "p1_a.png") as image:
        image.save(tmp_path / "converted.jpg", quality=75)
    Image.fromarray(scan(tissue(1), LAB_A, gains=(1.3, 0.8))).save(tmp_path / "rescanned.png")
    shutil.copy(labs / "a" / "p2_a.png", tmp_path / "another.png")
    notes = evaluate(tmp_path, None, ["macenko", Candidate("ours", model=model)], threads=1).notes
    (note,) = [each for each in notes if "seems to have been trained" in each]
    assert "'ours'" in note
    assert "2 images here, such as converted" in note


def copied(labs, folder, names=NAMES):
    for lab in "ab":
        (folder / lab).mkdir()
        for name in names:
            shutil.copy(labs / lab / f"{name}.png", folder / lab)
    return folder / "a", folder / "b"


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_doing_nothing_scores_what_the_true_alignment_does_and_a_method_beats_it(paired):
    assert [row.name for row in paired.rows] == [NOTHING, BLUR, "macenko", "reinhard"]
    expected = [
        peak_signal_noise_ratio(*(scan(tissue(seed), lab)[5:-5, 5:-5] for lab in (LAB_A, LAB_B))) for seed in range(4)
    ]
    assert [score.values["psnr"] for score in paired.scores[:4]] == pytest.approx(expected)
    nothing, blur, macenko, _ = (row.values for row in paired.rows)
    assert macenko["psnr"] > nothing["psnr"] + 6
    assert blur["structure"] < 0.95 < nothing["structure"]
    assert all(row.values["seconds"] > 0 for row in paired.rows)
    assert paired.is_complete
    assert paired.lpips_backbone is None
    assert any("--lpips" in note for note in paired.notes)


def test_cases_are_the_unit(paired):
    first, second, third, fourth = (score.values["ssim"] for score in paired.scores[:4])
    assert paired.row(NOTHING).values["ssim"] == pytest.approx(((first + second) / 2 + third + fourth) / 3)
    assert (paired.images, paired.cases, paired.comparisons["ssim"].cases) == (4, 3, 3)


def test_a_case_is_not_in_its_own_template(labs, paired, tmp_path):
    source, target = copied(labs, tmp_path)
    Image.fromarray(scan(tissue(3), LAB_B, gains=(1, 1))).save(target / "p3_a.png")
    changed = evaluate(source, target, ["macenko"], case_pattern=BY_PATIENT, threads=1)
    before, after = ([score.template for score in each.scores if score.row == "macenko"] for each in (paired, changed))
    assert [one == other for one, other in zip(before, after, strict=True)] == [False, False, False, True]


def test_unpaired_measures_are_those_of_the_tissue(tmp_path):
    section = generate_section((250, 250), tissue_share=0.8)
    pictures = [scan(section, LAB_A, gains=gains) for gains in [(0.7, 1.2), (1, 1), (1.3, 0.8)]]
    for index, rgb in enumerate(pictures):
        Image.fromarray(rgb).save(tmp_path / f"{index}.png")
    evaluation = evaluate(tmp_path, candidates=["macenko"], restained=True, threads=1)
    stained = [rgb[section.sum(axis=-1) > 0.16] for rgb in pictures]
    colors = np.array([rgb2lab(each).mean(axis=0) for each in stained])
    nmis = [np.median(each.mean(axis=1)) / np.percentile(each.mean(axis=1), 95) for each in stained]
    raw, normalized = evaluation.row(NOTHING).values, evaluation.row("macenko").values
    assert raw["color_spread"] == pytest.approx(np.linalg.norm(colors - colors.mean(axis=0), axis=1).mean(), rel=0.05)
    assert raw["nmi_sd"] == pytest.approx(np.std(nmis, ddof=1), abs=0.006)
    assert raw["nmi_cv"] == pytest.approx(raw["nmi_sd"] / np.mean(nmis), rel=0.02)
    assert normalized["color_spread"] < raw["color_spread"] / 3
    assert normalized["restained_distance"] < raw["restained_distance"] / 2
    assert "psnr" not in raw


def test_a_whole_slide_scores_the_same_tile_by_tile(slide, monkeypatch):
    whole = evaluate(slide, candidates=["macenko"], tiles=3, threads=1)
    monkeypatch.setattr(specimen, "WHOLE_BELOW", 0)
    tiled = evaluate(slide, candidates=["macenko"], tiles=3, threads=2)
    assert [(score.tiles, score.color) for score in tiled.scores] == [(3, score.color) for score in whole.scores]


def test_restained_copies_reward_agreement_and_show_washing_out():
    rgb = scan(tissue(0), LAB_A)
    copies = Copies.of(rgb)
    untouched, perfect = copies.agreement(lambda copy: copy), copies.agreement(lambda copy: rgb)
    assert untouched.by_restaining.keys() == RESTAININGS.keys()
    assert min(untouched.by_restaining.values()) > 5
    assert (untouched.structure, perfect.distance) == pytest.approx((1, 0))
    washed = copies.agreement(lambda copy: copy // 4 + 190)
    assert washed.distance < untouched.distance / 2
    assert washed.contrast < untouched.contrast / 2


@pytest.mark.parametrize("lab", "ab")
def test_a_model_is_refused_on_what_it_was_trained_on_under_any_name(labs, model, tmp_path, lab):
    source, target = copied(labs, tmp_path, NAMES[2:])
    shutil.copy(labs / lab / "p1_b.png", tmp_path / lab / "p3_a.png")
    with pytest.raises(UsageError, match=r"p3_a\.png: the model 'mine' was trained on this image"):
        evaluate(source, target, [Candidate("mine", model=model)])


def test_each_case_can_have_its_own_model(labs, model):
    other = train("transport", *(sorted((labs / lab).glob("p[23]*")) for lab in "ab"), threads=1)
    crossed = Candidate("crossed", model=lambda case: other if case == "p1" else model)
    evaluation = evaluate(labs / "a", labs / "b", [crossed], case_pattern=BY_PATIENT, threads=1)
    assert [score.model for score in evaluation.scores[-4:]] == [other.digest] * 2 + [model.digest] * 2
    assert evaluation.row("crossed").values["psnr"] > evaluation.row(NOTHING).values["psnr"] + 4


def test_nothing_is_dropped_silently(labs, tmp_path, monkeypatch):
    monkeypatch.setattr(find_method("reinhard"), "fit", lambda *_: 1 / 0)
    source, target = copied(labs, tmp_path)
    (source / "p1_a.png").write_bytes(b"not a picture")
    shutil.copy(target / "p2_a.png", target / "p1_b.png")
    shutil.copy(target / "p2_a.png", target / "alone.png")
    for folder in (source, target):
        Image.fromarray(scan(immunostained(tissue(7)), IHC)).save(folder / "dab.png")
        Image.new("RGB", (200, 200), (240, 240, 240)).save(folder / "glass.png")
    template = stainsvc.Template.create(labs / "b")
    evaluation = evaluate(source, target, [Candidate("m", "macenko", template=template), "reinhard"], threads=1)
    reasons = {each.path.rpartition(".")[0][-4:]: each.reason for each in evaluation.left_out}
    assert reasons.keys() == {"lone", "lass", "p1_a", "p1_b"}
    assert "did not register" in reasons["p1_b"]
    assert [(row.scored, row.held, row.failed) for row in evaluation.rows[1:]] == [(3, 0, 0), (3, 1, 0), (0, 0, 3)]
    assert list(evaluation.comparisons["psnr"].mean_ranks) == [NOTHING, BLUR, "m"]
    assert not evaluation.is_complete
    evaluation.save(tmp_path / "out")
    page = (tmp_path / "out" / "evaluation.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("alone.png", "failed: reinhard, on dab", "held: m, on dab"))
    assert sum(bool(row["error"]) for row in read_csv(tmp_path / "out" / "images.csv")) == 4 + 3
    with pytest.raises(InputError, match="no tissue"):
        evaluate(source / "glass.png")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"candidates": ["macenko", "macenko"]}, "named twice"),
        ({"candidates": ["macenko:oops"]}, "expected NAME"),
        ({"candidates": ["macenko:oops=1"]}, "no option 'oops'"),
        ({"candidates": ["transport"]}, "needs a model"),
        ({"case_pattern": "("}, "regular expression"),
        ({"case_pattern": "p1"}, "finds nothing in 'p2_a'"),
        ({"lpips": True}, "same glass"),
        ({"tiles": 0}, "tiles=0"),
        ({"target": "nowhere"}, "no such file"),
    ],
)
def test_wrong_usage_is_explained(labs, arguments, message):
    with pytest.raises(UsageError, match=message):
        evaluate(labs / "a", **arguments)


def test_files_hold_the_scores_and_names_stay_text(labs, tmp_path):
    name = "=1+1<script>alert(1)</script>"
    evaluation = evaluate(labs / "a", labs / "b", [Candidate(name, "reinhard")], threads=1)
    evaluation.save(tmp_path)
    assert Evaluation.model_validate_json((tmp_path / "evaluation.json").read_bytes()).rows == evaluation.rows
    last = read_csv(tmp_path / "methods.csv")[-1]
    assert (last["name"], float(last["psnr"])) == (f"'{name}", evaluation.row(name).values["psnr"])
    page = (tmp_path / "evaluation.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "http:" not in page
    assert "https:" not in page
    assert page.count('src="data:image/jpeg') == 4 * 4
    assert page.count('class="plot"') == len(evaluation.comparisons) + 3


def test_the_command_compares_methods_templates_and_a_catalog_model(labs, model, tmp_path):
    copied(labs, tmp_path, NAMES[2:])
    model.save(tmp_path / "lab.model")
    stainsvc.Template.create(labs / "b" / "p1_a.png").save(tmp_path / "look")

    def command(line):
        return run(*line.split(), "--home", tmp_path / "home", cwd=tmp_path)

    assert command("model add ours lab.model").returncode == 0
    line = "evaluate --source a --target b --method macenko --template look --model ours --store-as trial -o out"
    process = command(line)
    assert process.returncode == 0, process.stderr
    stored = json.loads((tmp_path / "out" / "evaluation.json").read_bytes())
    assert [row["name"] for row in stored["rows"]] == [NOTHING, BLUR, "macenko to look", "ours"]
    assert all(f"{row['values']['psnr']:.2f}" in process.stdout for row in stored["rows"])
    shown = command("model show ours --json").stdout
    assert "trial" in shown
    assert repr(stored["rows"][-1]["values"]["psnr"]) in shown
