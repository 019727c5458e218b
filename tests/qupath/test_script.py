"""The Groovy script: all of it compiles, and all but its dialogs and its calls to QuPath runs."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from stainsvc.base.choices import DEFAULT_METHOD
from stainsvc.qupath import script
from tests.qupath.projects import (
    HEIGHT,
    WIDTH,
    marked_slide,
    opened,
    ours_in,
    output_of,
    qupath,
    rotated,
    size_and_landmark,
    stored_in,
    write_project,
)
from tests.scans import all_bytes
from tests.service.servers import free_port, program
from tests.service.serving import address_of, admin_of


def jar(folder, pattern):
    if found := sorted(Path(folder).glob(pattern)):
        return str(found[0])
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {pattern} in {folder}")


def groovy(main, *arguments, libraries=(), given=""):
    """With only Groovy's core, as QuPath lacks groovy.json."""
    core = jar(Path(os.environ.get("GROOVY_HOME", "GROOVY_HOME"), "lib"), "groovy-[45].*.jar")
    class_path = os.pathsep.join([core, *(jar("/usr/share/java", f"{name}.jar") for name in ("gson", *libraries))])
    quick = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dfile.encoding=UTF-8"]
    command = [program("java"), *quick, "-cp", class_path, main, *map(str, arguments)]
    ended = subprocess.run(command, input=given, capture_output=True, encoding="utf-8", timeout=300)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


def drive(project, home, *runs):
    """What a person saw in each run."""
    file = home.with_name("driven.groovy")
    driver = Path(__file__).with_name("driver.groovy").read_text(encoding="utf-8")
    file.write_text(script.assemble(script.WITHOUT_QUPATH) + driver, encoding="utf-8")
    plan = json.dumps({"project": str(project), "home": str(home), "runs": runs})
    return list(map(json.loads, groovy("groovy.ui.GroovyMain", file, given=plan).splitlines()))


def test_the_installed_script_compiles(tmp_path, monkeypatch):
    (tmp_path / "QuPath" / "v0.6").mkdir(parents=True)
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    monkeypatch.setattr(script.sys, "executable", "C:\\users\\it's $mine\\python.exe")
    assert "User scripts" in qupath("install-script").stderr
    assert "Project scripts" in qupath("install-script", write_project(tmp_path / "study", {})).stderr
    (installed,) = (tmp_path / "QuPath" / "v0.6" / "scripts").iterdir()
    assert installed.read_bytes() == (tmp_path / "study" / "scripts" / installed.name).read_bytes()
    sources = [installed.rename(tmp_path / "script.groovy")]
    for package, name in re.findall(r"^import (qupath\.[\w.]+)\.(\w+)$", sources[0].read_text("utf-8"), re.MULTILINE):
        sources.append(tmp_path / f"{name}.groovy")
        sources[-1].write_text(f"package {package}\nclass {name} {{ static class Builder {{}} }}")
    libraries = ["javafx-base", "javafx-graphics", "javafx-controls"]
    groovy("org.codehaus.groovy.tools.FileSystemCompiler", "-d", tmp_path / "classes", *sources, libraries=libraries)
    assert (tmp_path / "classes" / "OpenProject.class").exists()


def test_with_no_service_it_runs_the_command(tmp_path, picture, monkeypatch):
    monkeypatch.setenv("STAINSVC_HOME", str(tmp_path / "home"))
    slide = opened(marked_slide(tmp_path / "a.svs", picture))
    builders = {"a": slide, "turned µ": rotated(slide, 90), "lost": opened(tmp_path / "lost.svs")}
    project = write_project(tmp_path / "my study", builders)
    qupath("normalize", project, "-o", project.parent / "normalized", "--id", 1, "--method", "macenko")
    request = {"ids": [2, 3], "method": "reinhard", "template_from": 1}
    (saw,) = drive(project, tmp_path / "home", {"request": request})
    (offer,) = saw["offers"]
    assert [[image["name"] for image in offer[kind]] for kind in ("images", "skipped")] == [["a", "turned µ"], ["lost"]]
    assert offer["methods"][0]["name"] == DEFAULT_METHOD
    assert saw["names"][3:] == ["a (macenko)", "turned µ (reinhard)"]
    assert saw["progress"][-1] == 1
    assert saw["report"][-1].startswith("Not added: lost.")
    assert size_and_landmark(output_of(ours_in(project)[1]))[0] == (HEIGHT, WIDTH)

    # The command reads the script's history, so it too leaves out what was removed in QuPath.
    project.write_text(json.dumps(stored_in(project) | {"images": stored_in(project)["images"][:3]}))
    assert qupath("sync", project, "-o", project.parent / "normalized").stderr.count("removed in QuPath") == 2


def test_it_runs_on_a_service_and_collects_what_finished_earlier(served, tmp_path, picture):
    marked_slide(served.slides / "script" / "b.svs", picture)
    slide = opened("file:/S:/slides/script/b.svs")
    project, home = write_project(tmp_path / "study", {"b": slide, "turned": rotated(slide, 270)}), tmp_path / "home"
    with admin_of(served) as http:
        body = {"project": json.loads(project.read_bytes()), "ids": [1], "method": "macenko"}
        served.ended(http.post("/qupath/jobs", json=body).json()["items"][0]["job"])
    home.mkdir()
    (home / "qupath.json").write_text(json.dumps({"url": f"http://127.0.0.1:{free_port()}", "token": "wrong"}))
    token, request = (served.home / "token").read_text().strip(), {"ids": [2], "method": "reinhard", "template_from": 1}
    away, first, again, removed = drive(
        project,
        home,
        {"settings": {"url": address_of(served)}},
        {"settings": {"token": token}, "request": request},
        {"request": request},
        {"removes": "b (macenko)", "request": request | {"method": "macenko"}, "stops": True},
    )
    assert "No answer from" in away["questions"][0]
    assert "token is unknown" in away["questions"][1]
    assert first["names"] == again["names"] == ["b", "turned", "b (macenko)", "turned (reinhard)"]
    assert first["progress"][-1] == 1
    assert again["report"] == ["Those results are in the project already."]
    assert removed["names"] == ["b", "turned", "turned (reinhard)"]
    assert "later" in removed["report"][0]
    (added,) = ours_in(project)
    assert added["serverBuilder"]["uri"] == "file:/S:/out/script/b-rot270.ome.zarr"
    assert json.loads(added["metadata"]["stainsvc.stains"])["Stain 2"] == "Eosin"
    assert (home / "qupath.json").stat().st_mode & 0o077 == 0
    assert not any(token.encode() in content for content in all_bytes(project.parent))
