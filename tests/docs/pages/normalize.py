import json
import shutil


def annotations(path):
    boxes = {"Tumor": (20, 20, 300, 300), "Necrosis": (20, 20, 80, 80), "Fold": (200, 200, 240, 240)}
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [[[x, y], [right, y], [right, low], [x, low], [x, y]]]},
            "properties": {"objectType": "annotation", "classification": {"name": name}},
        }
        for name, (x, y, right, low) in boxes.items()
    ]
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def prepare(desk):
    desk.slides("slide.svs", "good.svs", "slides/a.svs", "slides/b.svs")
    annotations(desk.folder / "slide.geojson")
    annotations(desk.folder / "annotations/a.geojson")
    desk.monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "1")
    for other_recipe in ("--shard", "stainsvc.normalize("):
        desk.before(other_recipe, lambda: shutil.rmtree(desk.folder / "out"))


def check(desk):
    assert desk.names["result"].output.name == "slide.tif"
    assert desk.names["normalized"].shape == desk.names["patches"].shape
