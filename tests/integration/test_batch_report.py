import base64
import csv
import hashlib
import io
import json
import os
import shutil
import tracemalloc
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

from stainsvc.base.errors import OutputError
from stainsvc.pipeline import reporting
from stainsvc.pipeline.batch import Batch, Shard
from stainsvc.pipeline.job import Job
from stainsvc.pipeline.reporting import merge_runs, report_run
from stainsvc.qc.measures import Measures
from stainsvc.qc.pages import cards
from stainsvc.qc.pages.failures import read_failures
from stainsvc.slides.sources import find_sources
from stainsvc.slides.synthetic import generate_section, write_slide
from tests.scans import IHC, LAB_A, LAB_B, scan


class Element:
    def __init__(self, tag, attributes):
        self.tag, self.attributes, self.text, self.descendants = tag, dict(attributes), "", []

    def all(self, tag):
        return [element for element in self.descendants if element.tag == tag]

    def pictures(self):
        urls = [element.attributes.get("src") or element.attributes.get("href") for element in self.descendants]
        return [url.partition("base64,")[2] for url in urls if url and url.startswith("data:image/")]


class Page(HTMLParser):
    """Fails on tags that do not nest."""

    def __init__(self, path):
        super().__init__()
        self.root = Element("", [])
        self._open = [self.root]
        self.source = path.read_bytes().decode("utf-8")
        self.feed(self.source)
        assert self._open == [self.root]
        self.slides = {article.all("h3")[0].text: article for article in self.root.all("article")}
        self.outcomes = {name: article.attributes["data-outcome"] for name, article in self.slides.items()}

    def handle_starttag(self, tag, attributes):
        element = Element(tag, attributes)
        for parent in self._open:
            parent.descendants.append(element)
        if tag not in ("meta", "img", "input"):
            self._open.append(element)

    def handle_endtag(self, tag):
        assert self._open.pop().tag == tag

    def handle_data(self, data):
        for element in self._open:
            element.text += data

    def text_of(self, identifier):
        return next(element.text for element in self.root.descendants if element.attributes.get("id") == identifier)


def normalize(inputs, out, shard=None, method="macenko"):
    batch = Batch.plan(Job.create(method, None, None, {}), find_sources(inputs), out, shard)
    return report_run(batch, [*batch.settled, *batch.run()])


def rows_of(out):
    with merge_runs(out).table.path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len({row["name"] for row in rows}) == len(rows)
    return {row["name"]: row for row in rows}


def fields_of(out, name):
    return json.loads((out / f"{name}.qc.json").read_bytes())


def store(out, name, fields):
    (out / f"{name}.qc.json").write_text(json.dumps(fields))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A run with two passes, a review, a hold and a failure."""
    root = tmp_path_factory.mktemp("finished")
    inputs = root / "patient folder"
    (inputs / "lab b").mkdir(parents=True)
    section = generate_section((800, 700))
    write_slide(inputs / "a.svs", scan(section, LAB_A))
    write_slide(inputs / "lab b" / "b.svs", scan(section, LAB_B))
    write_slide(inputs / "scale.svs", scan(section, LAB_A), mpp=900)
    write_slide(inputs / "ihc.svs", scan(section, IHC))
    (inputs / "broken.svs").write_bytes(b"not a slide")
    normalize([inputs], root / "out")
    return root


@pytest.fixture
def inputs(finished, tmp_path):
    return shutil.copytree(finished / "patient folder", tmp_path / "patient folder")


@pytest.fixture
def out(finished, tmp_path):
    return shutil.copytree(finished / "out", tmp_path / "out")


def test_page_lists_every_input_worst_first_with_its_reasons(out):
    page = Page(out / "report.html")
    passes = sorted(["a", "lab b/b"], key=lambda name: -fields_of(out, name)["measures"]["distance_after"])
    assert list(page.slides) == ["broken", "ihc", "scale", *passes]
    assert list(page.outcomes.values()) == ["failed", "hold", "review", "pass", "pass"]
    assert [page.text_of(f"count-{outcome}") for outcome in ("failed", "hold", "review", "pass")] == list("1112")
    assert "broken.svs: " in page.slides["broken"].text
    assert "not published" in page.slides["ihc"].text
    for name in ("ihc", "scale"):
        assert fields_of(out, name)["reasons"][0] in page.slides[name].text


def test_slide_shows_its_own_pictures_fit_and_recipe(out):
    slide, fields = Page(out / "report.html").slides["a"], fields_of(out, "a")
    pictures = fields["pictures"]
    crops = [crop for pair in zip(pictures["crops_before"], pictures["crops_after"], strict=True) for crop in pair]
    assert crops
    assert slide.pictures() == [pictures["before"], pictures["after"], pictures["marks"], *crops]
    facts = {term.text: value.text.strip() for term, value in zip(slide.all("dt"), slide.all("dd"), strict=True)}
    assert facts["Eosin gain"] == f"{fields['measures']['stain_gains'][1]:.2f}"
    assert np.array(facts["Glass"].split(), int) == pytest.approx(LAB_A["glass"], abs=2)
    assert facts["Method"].startswith("macenko")
    assert fields["recipe"]["template"].startswith(facts["Template"])


def test_cohort_spread_is_that_of_the_published_slides(out):
    measures = [fields_of(out, name)["measures"] for name in ("a", "lab b/b", "scale")]
    colors = np.array([[one[stage] for one in measures] for stage in ("color_before", "color_after")])
    before, after = np.linalg.norm(colors - colors.mean(axis=1, keepdims=True), axis=2).mean(axis=1)
    assert after < before
    assert Page(out / "report.html").text_of("spread") == f"{before:.1f} → {after:.1f}"


def test_page_loads_nothing_and_allows_only_its_own_code(out):
    root = Page(out / "report.html").root
    for element in root.descendants:
        assert not any(name == "style" or name.startswith("on") for name in element.attributes)
        assert all(element.attributes.get(name, "#").startswith(("#", "data:image/")) for name in ("src", "href"))
    policy = next(meta.attributes["content"] for meta in root.all("meta") if "http-equiv" in meta.attributes)
    assert policy.startswith("default-src 'none'")
    assert "unsafe" not in policy
    for code in (root.all("style")[0], root.all("script")[-1]):
        digest = base64.b64encode(hashlib.sha256(code.text.encode()).digest()).decode()
        assert f"{code.tag}-src 'sha256-{digest}'" in policy


def test_no_source_folder_is_named_even_where_an_error_names_two(inputs, out, tmp_path):
    shutil.copy(inputs / "a.svs", inputs / "a.tif")
    normalize([inputs, inputs / "absent.svs"], out)
    shown = (out / "report.html").read_text("utf-8")
    assert "a.svs: would share the output name 'a' with a.tif." in shown
    merge_runs(out)
    for text in (shown, (out / "report.html").read_text("utf-8"), (out / "report.csv").read_text("utf-8")):
        assert "patient folder" not in text
        assert tmp_path.name not in text


def test_rerun_shows_what_was_already_done(inputs, out):
    normalize([inputs], out)
    slide = Page(out / "report.html").slides["a"]
    assert "already done" in slide.text
    assert slide.pictures()


def test_failure_is_carried_over_until_it_has_a_report(inputs, out):
    normalize([inputs / "a.svs"], out)
    page = Page(out / "report.html")
    assert list(page.slides) == ["a"]
    assert "1 failed input" in page.root.text
    for _ in range(2):  # the merged page is then the only record
        assert rows_of(out)["broken"]["verdict"] == "failed"
    shutil.copy(inputs / "a.svs", inputs / "broken.svs")
    normalize([inputs / "broken.svs"], out, Shard(1, 1))
    assert rows_of(out)["broken"]["verdict"] == "pass"
    assert read_failures(out / "report.html") == []


def test_refusal_stands_beside_the_earlier_verdict_until_a_run_accepts_that_result(inputs, out):
    normalize([inputs / "a.svs"], out, Shard(1, 2), method="reinhard")
    row = rows_of(out)["a"]
    assert (row["verdict"], row["method"]) == ("pass", "macenko")
    assert "another recipe" in row["error"]
    assert "another recipe" in Page(out / "report.html").slides["a"].text
    normalize([inputs / "a.svs"], out)
    assert rows_of(out)["a"]["error"] == ""


def test_failure_that_another_run_records_meanwhile_is_kept(inputs, out, monkeypatch):
    write_page = reporting.write_page

    def overtaken(*arguments):
        monkeypatch.undo()
        normalize([inputs / "absent.svs", inputs / "broken.svs"], out)
        write_page(*arguments)

    monkeypatch.setattr(reporting, "write_page", overtaken)
    normalize([inputs / "a.svs"], out)
    assert {failure.name for failure in read_failures(out / "report.html")} == {"broken", "absent"}


def test_a_mistyped_name_leaves_the_page_alone(inputs, out):
    before = (out / "report.html").read_bytes()
    normalize([inputs / "absent.svs"], out)
    assert (out / "report.html").read_bytes() == before


def test_merge_takes_runs_in_subfolders_but_not_hidden_ones_or_zarrs(out, tmp_path):
    for folder in ("monday", "tuesday", ".trash", "x.ome.zarr"):
        shutil.copytree(out, tmp_path / "all" / folder, ignore=shutil.ignore_patterns("*.zarr"))
    (tmp_path / "all" / "._a.qc.json").write_bytes(b"\0")
    outcomes = Page(out / "report.html").outcomes
    expected = {f"{day}/{name}": outcome for day in ("monday", "tuesday") for name, outcome in outcomes.items()}
    assert {name: row["verdict"] for name, row in rows_of(tmp_path / "all").items()} == expected
    assert Page(tmp_path / "all" / "report.html").outcomes == expected


def test_table_has_every_measure_in_flat_columns(out):
    rows, measures = rows_of(out), fields_of(out, "lab b/b")["measures"]
    row = rows["lab b/b"]
    assert all(any(column.startswith(measure) for column in row) for measure in Measures.model_fields)
    assert float(row["stain_vectors_2_g"]) == measures["stain_vectors"][1][1]
    assert float(row["color_after_b"]) == measures["color_after"][2] < 0
    assert row["output"] == "lab b/b.ome.zarr"
    assert (rows["ihc"]["verdict"], rows["ihc"]["output"], rows["ihc"]["distance_after"]) == ("hold", "", "")
    assert (out / "report.csv").read_bytes().startswith(b"\xef\xbb\xbf")


def test_table_names_the_model(out):
    fields = fields_of(out, "a")
    fields["recipe"] |= {"template": None, "model": "f" * 64}
    (out / "a.qc.json").write_text(json.dumps(fields))
    assert rows_of(out)["a"]["model"] == "f" * 64


def test_table_runs_no_formulas(out):
    for name in ("=1+1", "@A1", "-2", "x;+3", "Müller, 5"):
        store(out, name, fields_of(out, "a") | {"reasons": [" =SUM(A1)"]})
    rows = rows_of(out)
    assert {"'=1+1", "'@A1", "'-2", "x;'+3", "Müller, 5"} <= rows.keys()
    assert rows["'-2"]["reasons"] == "' =SUM(A1)"


def test_markup_and_nonsense_in_a_report_stay_text(out):
    markup = '"></script><marquee onclick="x">'
    fields = fields_of(out, "a")
    huge = io.BytesIO()
    Image.new("L", (4000, 8)).save(huge, "JPEG")
    fields["pictures"] |= {"before": markup, "after": "AAAA", "marks": "é", "crops_after": []}
    fields["pictures"]["crops_before"] = [base64.b64encode(huge.getvalue()).decode()]
    fields["recipe"] |= {"method": markup, "options": {markup: markup}}
    fields["source"]["format"] = markup
    fields["measures"] |= {"color_before": [1e308] * 3, "glass": [-1e308] * 3, "stain_vectors": [[-1e308] * 3] * 2}
    store(
        out, "a", fields | {"reasons": [markup], "software": markup, "output": markup.replace("/", "").replace("/", "")}
    )
    merge_runs(out)
    page = Page(out / "report.html")
    assert not page.root.all("marquee")
    assert markup in page.slides["a"].text
    assert page.slides["a"].pictures() == []


@pytest.mark.parametrize(
    ("name", "shown"), [("<marquee>&amp;<!--", "<marquee>&amp;<!--"), ("caf\udce9\n", "caf\\udce9\\n")]
)
def test_odd_names_show_as_text(inputs, out, name, shown):
    try:
        store(out, name, fields_of(out, "a"))
        shutil.copy(inputs / "broken.svs", inputs / f"{name}2.svs")
    except OSError:
        pytest.skip("this filesystem has no such names")
    normalize([inputs / f"{name}2.svs"], out)
    assert Page(out / "report.html").outcomes == {f"{shown}2": "failed"}
    rows, page = rows_of(out), Page(out / "report.html")
    for name, outcome in {shown: "pass", f"{shown}2": "failed"}.items():
        assert rows[name]["verdict"] == page.outcomes[name] == outcome
    assert not page.root.all("marquee")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("stainsvc-failures", "other"),
        ('"format_version": 1', '"format_version": 2'),
        ('"name": "broken"', '"name": 5'),
        ('"failures": [', '"failures": [['),
    ],
)
def test_page_that_is_foreign_newer_or_damaged_is_kept(inputs, out, old, new):
    theirs = (out / "report.html").read_bytes().replace(old.encode(), new.encode())
    (out / "report.html").write_bytes(theirs)
    for _ in range(2):
        assert normalize([inputs / "a.svs"], out).path == out / "report-2.html"
    assert (out / "report.html").read_bytes() == theirs


def test_full_disk_leaves_the_earlier_page_and_nothing_else(out, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    before = sorted(out.iterdir()), (out / "report.html").read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OutputError, match=r"report\.html: cannot be written \(No space"):
        merge_runs(out)
    assert (sorted(out.iterdir()), (out / "report.html").read_bytes()) == before


def test_large_batch_gives_the_worst_the_most_and_says_so(out, monkeypatch):
    for number in range(150):
        shutil.copy(out / "a.qc.json", out / f"copy{number}.qc.json")
    for limit, value in {"FULL_BYTES": 300_000, "SMALL_BYTES": 50_000, "MOST_CARDS": 100}.items():
        monkeypatch.setattr(cards, limit, value)
    tracemalloc.start()
    try:
        merge_runs(out)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 150 * (out / "a.qc.json").stat().st_size / 3
    page = Page(out / "report.html")
    assert len(page.source) < 550_000
    counts = [len(slide.pictures()) for slide in page.slides.values()][2:]  # after the failed and the held one
    assert counts == sorted(counts, reverse=True)
    assert {0, 2} < set(counts)
    assert f"the last {counts.count(2) + counts.count(0)} slides have small thumbnails or none" in page.root.text
    assert "not listed: the best 55 inputs" in page.root.text
    assert page.text_of("count-pass") == "152"
    assert len(rows_of(out)) == 155
