import json
import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import stainsvc
from stainsvc.slides.synthetic import write_slide
from tests.command import json_lines, run
from tests.scans import LAB_A, LAB_B, difference, read_zarr, scan


def save_patches(folder, rgb, count):
    folder.mkdir(parents=True)
    for index in range(count):
        Image.fromarray(rgb[450:650, 100 + 150 * index : 300 + 150 * index]).save(folder / f"{index}.png")


def test_a_mixed_batch_gives_one_line_each_and_goes_on_after_trouble(tmp_path, slide, picture, section):
    folder = slide.parent
    save_patches(folder / "patches [é]", picture, 2)
    write_slide(folder / "blank.svs", scan(section * 0, LAB_A))
    (folder / "broken.svs").write_bytes(b"not a slide")
    (folder / "Thumbs.db").write_bytes(b"litter")
    out = folder / "normalized"
    for _ in range(2):  # the second time, the outputs lie among the inputs
        process = run("normalize", folder, tmp_path / "missing.svs", "-o", out, "--json")
        lines = json_lines(process)
        assert process.returncode == 1
        assert all(line.keys() == {"input", "output", "verdict", "reasons", "error", "seconds"} for line in lines)
        assert {line["input"]: (line["verdict"], line["output"]) for line in lines} == {
            str(slide): ("pass", str(out / "slide.ome.zarr")),
            str(folder / "patches [é]" / "0.png"): ("pass", str(out / "patches [é]" / "0.png")),
            str(folder / "patches [é]" / "1.png"): ("pass", str(out / "patches [é]" / "1.png")),
            str(folder / "blank.svs"): ("hold", None),
            str(folder / "broken.svs"): (None, None),
            str(tmp_path / "missing.svs"): (None, None),
        }
        assert len([line for line in process.stderr.splitlines() if "broken.svs" in line]) == 1


def test_a_run_tells_its_expected_size_and_ends_with_output_size_and_time(tmp_path, slide):
    process = run("normalize", slide, "-o", tmp_path / "out")
    assert (process.returncode, process.stdout) == (0, "")
    assert re.search(r"expect about [\d.]+ MB \(--format tiff would save about", process.stderr)
    assert re.search(r"pass: .*slide\.ome\.zarr \([\d.]+ MB in [\d.]+ s\)", process.stderr)


def test_a_template_made_by_the_command_gives_the_pixels_of_the_python_call(tmp_path, slide, picture, section):
    target, template = tmp_path / "target.svs", tmp_path / "lab.template"
    write_slide(target, scan(section, LAB_B))
    assert run("template", "create", target, "-o", template).returncode == 0
    run("normalize", slide, "-o", tmp_path, "--template", template, "--method", "vahadane", "--set", "sparsity=0.05")
    transform = stainsvc.fit(slide, "vahadane", stainsvc.Template.create([target]), {"sparsity": 0.05})
    np.testing.assert_array_equal(read_zarr(tmp_path / "slide.ome.zarr"), transform(picture))

    source, made, result = json_lines(run("inspect", slide, template, tmp_path / "slide.ome.zarr", "--json"))
    assert (source["width"], source["pixel_size"], source["stain"]) == (1301, [0.5, 0.5], "H&E")
    assert result["made_by"]["recipe"]["template"] == made["digest"]

    content = slide.read_bytes()
    assert run("template", "create", target, "-o", slide, "--overwrite").returncode == 1
    assert slide.read_bytes() == content


def test_a_shared_fit_gives_overlapping_patches_the_same_pixels(tmp_path, picture):
    save_patches(tmp_path / "in", picture, 5)

    def overlap_differs(*options):
        assert run("normalize", tmp_path / "in", "-o", tmp_path / "out", "--overwrite", *options).returncode == 0
        with Image.open(tmp_path / "out/2.png") as left, Image.open(tmp_path / "out/3.png") as right:
            return difference(np.array(left)[:, 150:], np.array(right)[:, :50]).any()

    assert overlap_differs()
    assert not overlap_differs("--shared-fit")


def test_shards_cover_each_input_once_in_whatever_order_they_are_listed(tmp_path, picture):
    save_patches(tmp_path / "in", picture, 5)
    files = sorted((tmp_path / "in").iterdir())
    done = [
        line["input"]
        for shard, listed in [("1/2", files), ("2/2", files[::-1])]
        for line in json_lines(run("normalize", *listed, "-o", tmp_path / "out", "--shard", shard, "--json"))
    ]
    assert sorted(done) == [str(file) for file in files]


def test_inputs_that_would_share_a_name_are_both_refused_in_any_shard(tmp_path, slide, picture):
    Image.fromarray(picture[:200]).save(tmp_path / "SLIDE.png")
    for shard in ("1/2", "2/2"):
        process = run("normalize", slide, tmp_path / "SLIDE.png", "-o", tmp_path / "out", "--shard", shard, "--json")
        assert process.returncode == 1
        assert "share the output name" in json_lines(process)[0]["error"]
    assert not list(tmp_path.glob("out/*.qc.json"))


@pytest.mark.parametrize(
    ("options", "told"),
    [
        (["--method", "macenco"], "macenko, reinhard"),
        (["--set", "gain=2"], "max_gain"),
        (["--set", "max_gain=nan"], "max_gain=nan"),
        (["--set", "max_gain"], "KEY=VALUE"),
        (["--shard", "0/4"], "from 1 to N"),
        (["--quality", "90"], "format tiff"),
        (["--threads", "0"], "threads=0"),
        (["--template", "missing"], "template create"),
    ],
)
def test_wrong_usage_exits_with_2_and_one_line(tmp_path, slide, options, told):
    process = run("normalize", slide, "-o", tmp_path / "out", *options)
    (line,) = process.stderr.splitlines()
    assert process.returncode == 2
    assert told in line
    assert not (tmp_path / "out").exists()


def test_the_demo_brings_two_labs_together(tmp_path):
    assert run("demo", cwd=tmp_path).returncode == 0
    first, second = (json.loads(path.read_bytes())["measures"] for path in tmp_path.glob("demo/normalized/*.qc.json"))
    before, after = (np.linalg.norm(np.subtract(first[key], second[key])) for key in ("color_before", "color_after"))
    assert after < before / 5
    with Image.open(tmp_path / "demo/before-after.png") as picture:
        assert picture.width > 1000


def test_help_loads_no_numerical_library_and_a_run_loads_no_torch(tmp_path, slide):
    def imported(*arguments):
        command = [sys.executable, "-X", "importtime", "-m", "stainsvc", *map(str, arguments)]
        log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        return {line.rpartition("|")[2].strip() for line in log.splitlines()}

    assert "typer" in imported("--help")
    assert not {"numpy", "numba", "openslide"} & imported("--help")
    assert "torch" not in imported("normalize", slide, "-o", tmp_path / "out")
