import csv


def prepare(desk):
    desk.slides("slides/a.svs", "slides/b.svs")


def check(desk):
    with (desk.folder / "out/report.csv").open(encoding="utf-8-sig", newline="") as file:
        assert sorted(row["output"] for row in csv.DictReader(file)) == ["a.ome.zarr", "b.ome.zarr"]
