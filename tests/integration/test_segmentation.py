import csv
import json
import shutil
import subprocess
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import stats
from scipy.spatial import distance

from stainsvc.base.errors import StainsvcError
from stainsvc.evaluation.segmentation import files, lessons, tables
from stainsvc.evaluation.segmentation.api import evaluate_segmentation
from stainsvc.evaluation.segmentation.crops import draw_crops
from stainsvc.evaluation.segmentation.design import Arm, Normalizing, list_arms, split_sites
from stainsvc.evaluation.segmentation.labelled import load_labelled, read_mask
from stainsvc.evaluation.segmentation.lessons import Course, dice
from stainsvc.evaluation.segmentation.results import Study
from stainsvc.evaluation.segmentation.settings import Settings
from tests.command import command_line, run
from tests.labelled import TINY, write_sites

torch = pytest.importorskip("torch")

OPTIONS = TINY | {"device": "cpu", "threads": 1}
FOLDS = [("a",), ("b",), ("c",)]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return write_sites(tmp_path_factory.mktemp("sites"))


@pytest.fixture(scope="module")
def course(folders):
    return Course(load_labelled(*folders, Settings(**OPTIONS)), Settings(**OPTIONS))


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return tmp_path_factory.mktemp("runs")


@pytest.fixture(scope="module")
def study(folders, runs):
    return evaluate_segmentation(*folders, runs=runs, **OPTIONS | {"seeds": 2})


def test_every_arm_scores_each_image_once_a_seed(study):
    assert [row.name for row in study.rows] == [
        *("nothing", "setting 1", "setting 2", "normalize both", "hed"),
        *("setting 1 + hed", "setting 2 + hed", "normalize both + hed", "domain-adversarial"),
    ]
    assert set(Counter((each.arm, each.seed, each.image) for each in study.scores).values()) == {1}
    assert len(study.scores) == 9 * 2 * 4
    assert study.networks == 7 * 3 * 2  # setting 2 trains none
    assert len({seed for row in study.rows for seed in row.seeds}) == 9 * 2


def test_where_only_the_stains_differ_normalizing_wins_back_what_is_lost(study):
    nothing, *normalized = (row.dice for row in study.rows[:4])
    assert study.training_dice > 0.85
    assert min(normalized) > max(nothing + 0.1, 0.8)


def test_sites_are_the_unit_of_the_tests(study):
    def by_site(arm):
        return [np.mean([each.dice for each in study.scores if (each.arm, each.site) == (arm, site)]) for site in "abc"]

    assert ("hed", "setting 1 + hed") in [(each.by_site.first, each.by_site.second) for each in study.contrasts]
    for contrast in study.contrasts:
        found = contrast.by_site
        assert found.t_p == pytest.approx(stats.ttest_rel(by_site(found.second), by_site(found.first)).pvalue)
        assert contrast.sites_better == np.greater(by_site(found.second), by_site(found.first)).sum()
        assert contrast.holm_p >= found.t_p
    assert [row.dice for row in study.rows] == pytest.approx([np.mean(by_site(row.name)) for row in study.rows])


def test_files_hold_the_study_and_names_stay_text(study, tmp_path):
    odd = study.model_copy(update={"source": "<b>", "scores": (study.scores[0].model_copy(update={"site": "=1"}),)})
    odd.save(tmp_path)
    assert Study.model_validate_json((tmp_path / files.JSON).read_bytes()).contrasts == study.contrasts
    scores, tests = (
        list(csv.DictReader((tmp_path / name).read_text("utf-8-sig").splitlines()))
        for name in (files.SCORES_CSV, files.TESTS_CSV)
    )
    assert (scores[0]["site"], float(scores[0]["dice"])) == ("'=1", study.scores[0].dice)
    assert [float(row["p"]) for row in tests[1:]] == [each.by_site.t_p for each in study.contrasts]
    page = (tmp_path / files.PAGE).read_text("utf-8")
    assert "<b>" not in page
    assert page.count("<img") == 3 * (1 + 9)
    assert "hardly learned" not in page
    assert "hardly learned" in " ".join(tables.list_notes(study.model_copy(update={"training_dice": 0.3})))


def test_only_a_damaged_run_is_done_again(study, folders, runs):
    min(runs.iterdir()).write_bytes(b"cut short")
    told = []
    again = evaluate_segmentation(
        *folders, runs=runs, progress=lambda done, *_: told.append(done), **OPTIONS | {"seeds": 2}
    )
    assert told == [41, 42]
    assert again.scores == study.scores


def test_a_run_is_not_taken_for_one_with_other_data_or_options(course):
    (lesson, *_), (first, *others) = Arm().lessons(FOLDS, 0), course.images
    changed = [
        replace(course, images=[replace(first, mask=~first.mask), *others]),
        replace(course, images=[replace(first, rgb=first.rgb // 2), *others]),
        *(replace(course, settings=Settings(**OPTIONS | each)) for each in ({"steps": 31}, {"method": "reinhard"})),
    ]
    assert len({each.digest(lesson) for each in (course, *changed)}) == 5


def test_the_command_resumes_after_a_kill_and_processes_give_the_same_scores(study, folders, runs, tmp_path):
    (tmp_path / "runs").mkdir()
    course = Course(load_labelled(*folders, study.settings), study.settings)
    for lesson in (each for arm in list_arms(["hed"], FOLDS)[:-2] for each in arm.lessons(FOLDS, 0)):
        shutil.copy(next(runs.glob(f"{course.digest(lesson)[:8]}*")), tmp_path / "runs")
    options = [f"--{name}={value}" for name, value in OPTIONS.items() if name not in ("augmenters", "threads")]
    arguments = ["evaluate", "segmentation", "--images", folders[0], "--masks", folders[1], "-o", tmp_path, *options]
    arguments += ["--augmenter", "hed"]
    with subprocess.Popen(command_line(*arguments, "--threads=2"), stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("[16/21]"))
        process.kill()
        process.communicate(timeout=60)  # which waits for the workers too, since they share the pipe
    resumed = run(*arguments, "--threads=1", "--overwrite")
    assert resumed.returncode == 0
    assert int(resumed.stderr.partition("Kept from before: ")[2][:2]) >= 16
    assert "| setting 1 + hed " in resumed.stdout
    scores = json.loads((tmp_path / files.JSON).read_bytes())["scores"]
    assert scores == [each.model_dump() for each in study.scores if each.seed == 0]
    refused = run(*arguments)
    assert (refused.returncode, "--overwrite" in refused.stderr) == (2, True)
    misplaced = run("evaluate", "--method", "reinhard", *arguments[1:])
    assert (misplaced.returncode, "would be ignored" in misplaced.stderr) == (2, True)


@pytest.mark.parametrize("normalizing", [None, *Normalizing])
def test_unseen_masks_never_reach_a_network_and_unseen_images_only_in_setting_1(course, normalizing):
    def found_in_first(first, second):
        changed = replace(course, images=[first, second, *course.images[2:]])
        outcome = changed.give(Arm(normalizing).lessons(FOLDS, 0)[0])
        return (outcome.normalized if Arm(normalizing).normalizes_unseen else outcome.plain).pictures[first.name]

    first, second = course.images[:2]
    usual = found_in_first(first, second)
    assert found_in_first(*(replace(each, mask=~each.mask, cover=~each.cover) for each in (first, second))) == usual
    changes = found_in_first(first, replace(second, rgb=course.images[2].rgb)) != usual
    assert changes == (normalizing is Normalizing.TRAINING)


@given(st.lists(st.sampled_from("abcdefg"), min_size=2).filter(lambda sites: len(set(sites)) > 1), st.integers(2, 9))
def test_each_arm_scores_each_site_once_and_never_trains_on_it(sites, count):
    folds = split_sites(sites, count)
    for arm in list_arms(["hed"], folds):
        given = arm.lessons(folds, 0)
        assert sorted(site for each in given for site in each.scored_sites) == sorted(set(sites))
        for lesson in given:
            assert not set(lesson.training_sites) & set(lesson.scored_sites)
            assert len(lesson.training_sites) >= 1 + arm.adversarial


@pytest.mark.parametrize("name", ["hed:preset=strong", "macenko", "randstainna:spaces=lab,hed", "hsv:probability=0.5"])
def test_an_augmenter_changes_colours_and_not_the_crops(course, name):
    augmenter = Settings(augmenters=[name]).augmenters_by_name[name]
    plain, changed = (next(draw_crops(course.images, course.settings, each, 0)) for each in (None, augmenter))
    assert np.array_equal(plain.cover, changed.cover)
    assert not np.array_equal(plain.rgb, changed.rgb)
    assert np.corrcoef(plain.rgb[..., 0].ravel(), plain.cover.ravel())[0, 1] < -0.6  # masks turn with their images


def test_randstainna_draws_from_the_training_sites_alone(course, monkeypatch):
    def drawn_from(name, images=course.images):
        settings = Settings(**OPTIONS | {"augmenters": [name]})
        with pytest.raises(LookupError) as stop:
            Course(images, settings).give(Arm(augmenter=name).lessons(FOLDS, 0)[0])
        return stop.value.args[0]

    def stop_with_augmenter(images, regimen, augmenter, seed):
        raise LookupError(augmenter)

    monkeypatch.setattr(lessons, "draw_crops", stop_with_augmenter)
    usual, darker = drawn_from("randstainna"), [replace(each, rgb=each.rgb // 10 * 9) for each in course.images]
    assert usual.lab != type(usual)().lab
    assert drawn_from("randstainna", [*darker[:2], *course.images[2:]]) == usual
    assert drawn_from("randstainna", [*course.images[:2], *darker[2:]]).lab[0] < usual.lab[0] - 3
    given = drawn_from(f"randstainna:widen=1,lab={','.join('1' * 12)}")
    assert (given.widen, given.lab, given.hsv) == (1, (1,) * 12, usual.hsv)


def test_dice_matches_scipy():
    first, second = np.random.default_rng(0).random((2, 9, 9)) < 0.4
    assert dice(first, second) == pytest.approx(1 - distance.dice(first.ravel(), second.ravel()))
    assert (dice(first & False, second & False), dice(first, second & False)) == (1, 0)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize(
    ("dtype", "level", "mode"),
    [("u1", 1, None), ("u1", 255, None), ("u2", 1, None), ("u1", 255, "1"), ("u1", 1, "P"), ("u1", 255, "RGBA")],
)
def test_masks_as_people_save_them(tmp_path, suffix, dtype, level, mode):
    mask = np.eye(5, 7, dtype=bool)
    image = Image.fromarray(mask.astype(dtype) * level)
    (image.convert(mode) if mode else image).save(tmp_path / f"mask.{suffix}")
    assert np.array_equal(read_mask(tmp_path / f"mask.{suffix}", (7, 5)), mask)


def test_a_pattern_finds_sites_in_names(folders):
    found = load_labelled(*folders, Settings(site_pattern=r"lab-(.-\d)", side=16))
    assert [each.site for each in found] == ["a-0", "a-1", "b-2", "c-3"]


def saved(pixels):
    return lambda path: Image.fromarray(np.asarray(pixels, "u1")).save(path)


@pytest.mark.parametrize(
    ("kind", "spoil", "message"),
    [
        ("masks", lambda path: path.unlink(), "lab-b-2.png: has no mask"),
        ("images", lambda path: path.unlink(), "lab-b-2.png: has no image"),
        ("masks", lambda path: path.write_bytes(path.read_bytes()[:80]), "lab-b-2.png: cannot be read as a mask"),
        ("masks", saved(np.zeros((10, 20))), "is 20 x 10 pixels, but its image is 151 x 133"),
        ("masks", saved(np.indices((133, 151))[0] % 3), "has 3 values, from 0 to 2"),
        ("masks", saved(np.ones((133, 151, 3)) * (255, 0, 0)), "is in colour"),
        ("images", saved(np.full((133, 151, 3), 240)), "site 'b' shows stained tissue"),
        ("images", lambda path: shutil.copy(path.parents[1] / "a" / "lab-a-0.png", path), "same image at two sites"),
        ("images", saved(np.zeros((20, 20, 3))), "too small for crops of 16"),
    ],
)
def test_a_bad_file_is_named_before_any_training(folders, tmp_path, kind, spoil, message):
    copies = [shutil.copytree(folder, tmp_path / folder.name) for folder in folders]
    spoil(tmp_path / kind / "b" / "lab-b-2.png")
    with pytest.raises(StainsvcError, match=message):
        evaluate_segmentation(*copies, progress=lambda *_: pytest.fail("it started"), **OPTIONS)


@pytest.mark.parametrize(
    ("part", "options", "message"),
    [
        ("a", {}, "in no site's folder"),
        ("none", {}, "not a folder with images"),
        ("", {"site_pattern": "lab"}, "At least two sites"),
        ("", {"site_pattern": "TCGA"}, "finds nothing"),
        ("", {"site_pattern": "("}, "regular expression"),
        ("", {"augmenters": ["none"]}, "no augmenter 'none'"),
        ("", {"method": "transport"}, "needs a model"),
        ("", {"side": 17}, "multiple of 2"),
        ("", {"device": "cuda:99"}, "no device"),
    ],
)
def test_wrong_usage_is_explained(folders, part, options, message):
    with pytest.raises(StainsvcError, match=message):
        evaluate_segmentation(*(folder / part for folder in folders), **OPTIONS | options)
