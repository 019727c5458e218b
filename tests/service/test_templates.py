"""Templates in the catalog, from the command line."""

import json

import pytest
from PIL import Image

import stainsvc
from stainsvc.base.errors import ConflictError, InputError, OutputError, UsageError
from stainsvc.slides.sources import source_at
from tests.command import run
from tests.scans import LAB_B, scan
from tests.service.operating import command, records


@pytest.fixture
def file(tmp_path, section):
    stainsvc.Template.create([scan(section, LAB_B)]).save(tmp_path / "patient.template")
    return tmp_path / "patient.template"


def test_versions_are_added_listed_exported_and_retired(site, small, file):
    added = [command(site.home, "template", "add", "house", given).stdout for given in (small, small, file)]
    assert added == ["house@1\n", "house@1\n", "house@2\n"]
    first, second = records(site.home, "template", "list")
    assert [source["fingerprint"] for source in first["provenance"]["sources"]] == [source_at(small).fingerprint()]
    assert "small" not in json.dumps(first)
    assert "patient" not in json.dumps(second)
    assert records(site.home, "template", "show", "house") == [second]

    with pytest.raises(UsageError, match="house@1, house@2"):
        command(site.home, "template", "retire", "house")
    assert "means house@1" in command(site.home, "template", "retire", "house@2").stderr
    assert command(site.home, "template", "list").stdout.endswith("retired\n")
    with pytest.raises(ConflictError, match="retired"):
        site.submit(small, template="house@2")

    copy = site.folder / "copy"
    command(site.home, "template", "export", "house@2", "-o", copy)
    assert copy.read_bytes() == file.read_bytes()
    for taken in (copy, small):
        with pytest.raises(OutputError, match="already"):
            command(site.home, "template", "export", "house@1", "-o", taken)


def test_bad_input_to_add_makes_no_catalog(tmp_path, file):
    with pytest.raises(UsageError, match="cannot name a template"):
        command(tmp_path / "home", "template", "add", "a.b", file)
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(InputError, match="damaged"):
        command(tmp_path / "home", "template", "add", "house", file)
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize("site", ["embedded"], indirect=True)
def test_add_takes_the_force_that_its_refusal_suggests(site, picture):
    Image.fromarray(picture[400:424, 500:524]).save(scrap := site.folder / "scrap.png")
    with pytest.raises(InputError, match="--force"):
        command(site.home, "template", "add", "house", scrap)
    assert command(site.home, "template", "add", "house", scrap, "--force").stdout == "house@1\n"


def test_normalize_takes_a_name_unless_a_file_has_it(site, small, file, monkeypatch):
    monkeypatch.chdir(site.folder)
    command(site.home, "template", "add", "slides", file)  # which a folder here is also called
    command(site.home, "template", "add", "slides", small)
    first, second = (facts["digest"] for facts in records(site.home, "template", "list"))

    def digest_used(template):
        command(site.home, "normalize", small, "-o", "own", "--overwrite", "--template", template)
        return json.loads((site.folder / "own" / "small.qc.json").read_bytes())["recipe"]["template"]

    assert (digest_used("slides@1"), digest_used("slides")) == (first, second)
    file.rename("slides@2")
    assert digest_used("slides@2") == first
    with pytest.raises(UsageError, match=r"no such file.*The catalog has no template 'other'"):
        digest_used("other")
    with pytest.raises(UsageError, match=r"no such file.*There is no catalog"):
        command(site.folder / "absent", "normalize", small, "-o", "own", "--template", "slides")
    assert not (site.folder / "absent").exists()


@pytest.mark.parametrize("site", ["embedded"], indirect=True)
def test_normalize_with_a_file_needs_no_database(site, small, file):
    env = {"PYTHONPROFILEIMPORTTIME": "1", "STAINSVC_HOME": str(site.folder / "absent")}
    process = run(
        "normalize", small, "-o", "own", "--template", file.rename(site.folder / "look").name, env=env, cwd=site.folder
    )
    assert process.returncode == 0
    assert not any(library in process.stderr for library in ("sqlalchemy", "alembic", "celery"))
    assert not (site.folder / "absent").exists()
