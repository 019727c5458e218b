"""The client, and the commands that use it."""

import json
import shutil
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from stainsvc import Client, normalize
from stainsvc.base import errors
from stainsvc.cli.app import app
from stainsvc.slides.synthetic import write_slide
from tests.service.serving import api_on_a_thread, new_token
from tests.service.site import Site


@pytest.fixture(scope="module")
def site(tmp_path_factory, picture):
    site = Site(tmp_path_factory.mktemp("site"))
    write_slide(site.slides / "a.svs", picture[300:600, 350:700])
    with api_on_a_thread(site):
        yield site
    site.close()


def command(site, *arguments):
    return CliRunner().invoke(app, [*map(str, arguments), "--home", str(site.home)], catch_exceptions=False)


def test_it_imports_nothing_numerical():
    script = "import sys; from stainsvc import Client; sys.exit(bool({'numpy', 'sqlalchemy'} & sys.modules.keys()))"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_it_pages_and_raises_the_servers_errors(site):
    with Client(home=site.home) as client:
        made = client.submit_batch([{"slide": site.slides / "a.svs", "lab": "paged"}] * 5)
        assert list(client.jobs(lab="paged", state="queued", page_size=2)) == made[::-1]
        for error, call in [
            (errors.NotFoundError, lambda: client.job(10**6)),
            (errors.ConflictError, lambda: client.release(made[0].id)),
            (errors.OutsideRootsError, lambda: client.submit(site.folder / "a.svs")),
            (errors.UsageError, lambda: client.submit("slides/a.svs", method="nope")),
            (errors.UsageError, lambda: client.submit("slides/a.svs", method="replica")),
            (errors.StainsvcError, lambda: client.submit("slides/\udcff.svs")),
            (TimeoutError, lambda: client.wait(made[0].id, timeout=0)),
        ]:
            with pytest.raises(error):
                call()


def test_it_finds_the_service(site, tmp_path, monkeypatch):
    with pytest.raises(errors.UnavailableError, match="stainsvc serve"):
        Client(home=tmp_path)
    with pytest.raises(errors.UsageError, match="http://HOST:PORT"):
        Client("localhost:8000", "token")
    monkeypatch.setenv("STAINSVC_URL", site.url)
    monkeypatch.setenv("STAINSVC_TOKEN", new_token(site, "reader", "read"))
    with Client(home=tmp_path) as client, pytest.raises(errors.AccessError, match="'reader' has the role read"):
        client.cancel(1)


def test_submit_goes_on_after_a_bad_input_but_not_after_wrong_usage(site):
    result = command(site, "submit", site.slides / "gone.svs", site.slides, "--json", "--set", "max-gain=2")
    gone, queued = map(json.loads, result.stdout.splitlines())
    assert (result.exit_code, gone["id"], "gone.svs" in gone["error"], queued["state"]) == (1, None, True, "queued")
    for mistake in (["--method", "nope"], ["--quality", 50], ["--template", "nope"], ["--template", "slides/a.svs"]):
        with pytest.raises(errors.UsageError):
            command(site, "submit", site.slides, *mistake)


def test_submitting_a_folder_leaves_out_the_results_that_lie_among_its_slides(site, picture):
    (folder := site.folder / "slides" / "march").mkdir()
    write_slide(slide := folder / "b.svs", picture[300:600, 350:700])
    result = normalize(slide, folder / "normalized", method="reinhard", format="tiff").output

    def queued(*inputs):
        return [json.loads(line)["input"] for line in command(site, "submit", *inputs, "--json").stdout.splitlines()]

    try:
        assert queued(folder) == [str(slide)]
        assert queued(result.parent) == [str(result)]
        assert queued(slide, result) == [str(slide), str(result)]
    finally:
        shutil.rmtree(folder)  # the site is shared


def test_the_jobs_command(site):
    job_id = json.loads(command(site, "submit", "slides/a.svs", "--reference", "H24-7", "--json").stdout)["id"]
    assert json.loads(command(site, "jobs", "priority", job_id, -7, "--json").stdout)["priority"] == -7
    assert "cancelled" in command(site, "jobs", "cancel", job_id).stdout
    assert command(site, "jobs", "--state", "cancelled").stdout.endswith("a.svs  [H24-7]\n")
    assert "queued" in command(site, "jobs", "retry", job_id).stdout
    assert "retried by token:admin" in command(site, "jobs", "show", job_id).stdout
    assert command(site, "jobs", "--reference", "other").stderr == "No jobs match.\n"
    assert '"job_id","at","lab"' in command(site, "jobs", "measures", "--since", "2024-01-01").stdout


def test_submitting_loads_none_of_the_servers_libraries(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "stainsvc", "submit", "a.svs", "--home", tmp_path]
    log = subprocess.run(command, capture_output=True, text=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert imported & {"httpx", "sqlalchemy", "celery", "alembic"} == {"httpx"}
