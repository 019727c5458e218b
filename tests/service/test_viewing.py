"""The viewer's tiles and overlays, and trying recipes, over HTTP."""

import base64
import re
import shutil
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
import simplejpeg
import tifffile
from PIL import Image

import stainsvc
from stainsvc.service.pages import pictures
from stainsvc.service.purging.removing import purge
from stainsvc.service.viewing import comparison, trials
from stainsvc.service.viewing.keeping import Kept
from stainsvc.slides.geometry import Region
from stainsvc.slides.slide import open_slide
from stainsvc.slides.synthetic import write_slide
from tests.scans import difference
from tests.service.browsing import Visitor
from tests.service.modelling import shelve, variant
from tests.service.operating import finished, names_in, work
from tests.service.servers import wait_for
from tests.service.serving import admin_of, api_on_a_thread, new_token

pytestmark = pytest.mark.parametrize("site", ["embedded"], indirect=True)


@pytest.fixture
def admin(site):
    with api_on_a_thread(site), closing(Visitor(site.url, new_token(site, "ann", "admin"))) as visitor:
        yield visitor


def tile(visitor, job, side, times=0, column=0, row=0):
    answer = visitor.get(f"/pictures/jobs/{job.id}/{side}/{times}/{column}/{row}.jpg").raise_for_status()
    return simplejpeg.decode_jpeg(answer.content)


def view_of(visitor, job):
    return visitor.get(f"/pictures/jobs/{job.id}/view?afresh=true").raise_for_status().json()


def pixels_of(path):
    with open_slide(path) as slide:
        return slide.read(slide.region)[..., :3]


def as_sent(rgb):
    return simplejpeg.decode_jpeg(simplejpeg.encode_jpeg(np.ascontiguousarray(rgb), 90, "RGB", "444"))


def best_shift(first, second):
    """Of up to two pixels each way, by the correlation of their green."""
    shifts = [(down, across) for down in range(-2, 3) for across in range(-2, 3)]
    inner = (slice(4, -4), slice(4, -4), 1)
    return max(
        shifts, key=lambda by: np.corrcoef(np.roll(first, by, (0, 1))[inner].ravel(), second[inner].ravel())[0, 1]
    )


def test_tiles_are_the_slide_and_its_published_result(site, small, admin):
    job = finished(site, small)
    view = view_of(admin, job)
    assert (view["size"], view["pixelSize"], view["preview"], view["problems"]) == ([650, 600], [0.5, 0.5], None, {})
    for side, path in (("original", small), ("normalized", site.path(job.output))):
        assert np.array_equal(tile(admin, job, side, 0, 2, 1), as_sent(pixels_of(path)[256:512, 512:]))
    for absent in ("original/3/0/0", "original/0/3/0", "label/0/0/0", "macro", "label"):
        assert admin.get(f"/pictures/jobs/{job.id}/{absent}.jpg").status_code in (404, 422)
    page = admin.get(f"/jobs/{job.id}").text
    assert all(text in page for text in ("found nothing wrong", "Distance to template", "vahadane", "Built in"))
    purge(site.service, job.slide_id, "test")
    for gone in ("original/0/0/0.jpg", "before.jpg", "view"):
        assert admin.get(f"/pictures/jobs/{job.id}/{gone}").status_code == 404
    assert "small" not in re.sub(r'class="[^"]*"', "", admin.get(f"/jobs/{job.id}").text)


@pytest.mark.parametrize("target_mpp", [None, 0.37, 0.8, 1])
def test_framed_and_resampled_results_line_up(site, small, admin, target_mpp):
    framing = {"steps": [[37, 21, 590, 555], 90]}
    job = finished(site, small, framing=framing, target_mpp=target_mpp, format="tiff")
    assert view_of(admin, job)["size"] == [555, 590]
    assert np.array_equal(
        tile(admin, job, "original"), as_sent(np.rot90(pixels_of(small)[21:576, 37:627], -1)[:256, :256])
    )
    for place in [(0, 1, 1), (0, 2, 2), (1, 0, 0), (2, 0, 0)]:
        assert best_shift(tile(admin, job, "original", *place), tile(admin, job, "normalized", *place)) == (0, 0)


def test_a_held_slide_is_previewed_as_it_would_be_released(site, picture, admin):
    write_slide(grey := site.slides / "grey.svs", picture[300:900, 350:1000, [1, 1, 1]])
    job = finished(site, grey)
    before = names_in(site.folder)
    assert (job.state, view_of(admin, job)["preview"]) == ("held", "exact")
    previews = [tile(admin, job, "normalized", times) for times in (0, 1)]
    assert names_in(site.folder) == before
    admin.send_form(f"/jobs/{job.id}/accept")
    work(site)
    assert view_of(admin, job)["preview"] is None
    assert np.array_equal(previews[0], tile(admin, job, "normalized"))
    assert difference(previews[1], tile(admin, job, "normalized", 1)).mean() < 3
    assert difference(previews[0], tile(admin, job, "original")).mean() > 3


def test_a_model_that_loses_detail_is_previewed_and_marked(awkward, site, labs, model, admin):
    shelve(site, "ns", model)
    job = finished(site, next(labs[0].iterdir()), model="ns", options={"erase": True})
    view = view_of(admin, job)
    (changed,) = [layer for layer in view["layers"] if layer["name"] == "Detail changed"]
    assert (job.state, view["preview"], changed["is_trouble"]) == ("held", "approximate", True)
    assert len(changed["rectangles"]) > 3
    assert np.unique(tile(admin, job, "normalized")).tolist() == [180]
    assert admin.get(f"/jobs/{job.id}/try").text.count('class="whole"') == 5


def test_overlays_lie_on_the_tissue_and_on_the_damage(site, picture, admin):
    half = picture[300:900, 350:1000].copy()
    half[:, :325] = picture[0, 0]
    write_slide(path := site.slides / "torn.svs", half)
    with tifffile.TiffFile(path) as tiff:
        start, count = tiff.pages[0].dataoffsets[3], tiff.pages[0].databytecounts[3]
    with path.open("r+b") as file:
        file.seek(start)
        file.write(bytes(count))
    job = finished(site, path, fill_damage=True, framing={"steps": [90]})
    layers = {layer["name"]: layer["rectangles"] for layer in view_of(admin, job)["layers"]}
    assert layers["Unreadable, filled"] == [[88, 0, 256, 256]]  # the tile at x=0, y=256, turned
    used = [Region(*each) for each in layers["Tissue, used"]]
    assert min(each.y for each in used) > 325 - 64
    assert sum(each.area for each in used) > 0.5 * 325 * 600
    assert tile(admin, job, "original").std(axis=(0, 1)).max() < 3


def test_what_is_gone_or_changed_is_not_passed_off(site, small, picture, admin):
    job, content = finished(site, small), small.read_bytes()
    small.unlink()
    assert list(view_of(admin, job)["problems"]) == ["original"]
    published = tile(admin, job, "normalized")
    write_slide(small, picture[:600, :650])
    assert "has changed" in view_of(admin, job)["problems"]["original"]
    small.write_bytes(content)
    shutil.rmtree(site.path(job.output))
    assert (view_of(admin, job)["preview"], np.array_equal(tile(admin, job, "normalized"), published)) == (
        "exact",
        True,
    )
    site.path(job.report).unlink()
    assert "QC report cannot be read" in admin.get(f"/jobs/{job.id}").text


def test_what_may_be_a_label_is_not_shown(site, picture, admin):
    with tifffile.TiffWriter(path := site.slides / "two.tif") as tiff:
        for side in (400, 300):
            tiff.write(picture[400 : 400 + side, 400 : 400 + side], photometric="rgb")
    (site.slides / "a.vms").write_text("[Virtual Microscope Specimen]\nMacroImage=a_macro.jpg\n")
    Image.fromarray(picture[400:700, 400:700]).save(macro := site.slides / "a_macro.jpg")
    for job in (finished(site, path, framing={"series": 1}), finished(site, macro)):
        for picture_path in ("view", "before.jpg", "after.jpg", "original/0/0/0.jpg", "normalized/0/0/0.jpg"):
            assert admin.get(f"/pictures/jobs/{job.id}/{picture_path}").status_code == 403
        assert admin.get(f"/jobs/{job.id}/try").status_code == 403
    assert admin.get("/try?slide=slides/a_macro.jpg").status_code == 403
    assert "a_macro" not in admin.get("/submit").text


def test_trying_shows_what_each_recipe_would_do_and_writes_nothing(site, small, admin):
    admin.send_form("/templates/new", name="house", slide="slides/small.svs")
    stainsvc.Template.create([small]).save(site.slides / "file.template")
    before = names_in(site.folder)
    asked = {
        "method": ["reinhard", "macenko", "nothing", "macenko"],
        "template": ["", "house@1", "", str(site.slides / "file.template")],
    }
    page = admin.get("/try", params={"slide": "slides/small.svs", **asked}).text
    original, builtin, own = (
        simplejpeg.decode_jpeg(base64.b64decode(found))
        for found in re.findall(r'class="whole" src="data:image/jpeg;base64,(.*?)"', page)
    )
    expected = Image.fromarray(stainsvc.fit(small, "reinhard")(pixels_of(small))).resize(
        builtin.shape[1::-1], Image.BOX
    )
    assert difference(own, original).mean() < 1
    assert difference(builtin, np.asarray(expected)).mean() < difference(builtin, original).mean() / 2
    assert ("There is no method" in page, "Only the catalog" in page) == (True, True)
    assert (names_in(site.folder), "No slides yet" in admin.get("/").text) == (before, True)
    assert 'value="house@1" selected' in admin.get("/try?slide=slides/small.svs&template=house@1").text


def test_only_a_few_slides_are_tried_at_once(site, small, admin, monkeypatch):
    monkeypatch.setattr(trials, "_turns", turns := threading.Semaphore(1))
    (site.slides / "bad.svs").write_bytes(b"no slide")
    assert admin.get("/try?slide=slides/bad.svs").status_code == 422
    assert turns.acquire(blocking=False)
    assert admin.get("/try?slide=slides/small.svs").status_code == 503


def test_only_a_few_views_are_kept_and_each_is_made_once(site):
    kept, made = Kept(most=2, idle_seconds=600), []

    def get(key):
        return kept.get(key, lambda: time.sleep(0.02) or made.append(key) or key)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(get, "aaaa")) == list("aaaa")
    assert ("".join(map(get, "bacab")), "".join(made)) == ("bacab", "abcb")
    with pytest.raises(ZeroDivisionError):
        kept.get("d", lambda: 1 / 0)
    assert get("d") == "d"
    idle = weakref.ref(Kept(most=2, idle_seconds=0.02).get("a", set))
    wait_for(lambda: idle() is None)


def test_only_the_latest_things_are_kept_for_long(site):
    kept = Kept(most=6, idle_seconds=4, most_idle=1)
    first, last = (weakref.ref(kept.get(key, set)) for key in "ab")
    wait_for(lambda: first() is None)
    assert last() is not None


def test_tiles_take_turns_and_leave_the_pages_free(site, small, admin, monkeypatch):
    job, inside, may_end = finished(site, small), [], threading.Event()
    make = pictures._tile
    monkeypatch.setattr(pictures, "_tile", lambda *given: inside.append(0) or (may_end.wait(60) and make(*given)))
    with ThreadPoolExecutor(45) as pool:  # more than the server has threads
        tiles = [pool.submit(tile, admin, job, "original") for _ in range(45)]
        wait_for(lambda: len(inside) == pictures.TILES_AT_ONCE)
        status, at_once = admin.get("/").status_code, len(inside)
        may_end.set()
    assert (status, at_once) == (200, pictures.TILES_AT_ONCE)
    assert len({each.result().tobytes() for each in tiles}) == 1


def test_a_purge_through_the_api_closes_the_slides_view(site, small, admin):
    job = finished(site, small)
    view = weakref.ref(comparison.view_of(site.service, job))
    with admin_of(site) as api:
        api.post(f"/slides/{job.slide_id}/purge").raise_for_status()
    assert view() is None


def test_torch_loads_while_a_slide_is_chosen_but_only_for_a_network(site, admin, model, monkeypatch):
    imported = []
    monkeypatch.setattr(trials, "sys", SimpleNamespace(modules={}))
    monkeypatch.setattr(trials, "find_spec", bool)
    monkeypatch.setattr(trials, "import_module", imported.append)
    shelve(site, "map", variant(model, method="transport"))
    admin.get("/try").raise_for_status()
    assert not imported
    shelve(site, "network", variant(model, method="staincut"))
    admin.get("/try").raise_for_status()
    assert wait_for(lambda: imported) == ["torch"]
