import pytest

from stainsvc.pipeline.batch import Batch
from stainsvc.pipeline.job import Job
from stainsvc.slides.sources import find_sources
from stainsvc.slides.synthetic import write_slide
from tests.scans import all_bytes


@pytest.mark.parametrize("format", ["zarr", "tiff"])
@pytest.mark.parametrize("quality", [30, 90])
def test_the_estimate_holds_however_coarsely_the_source_was_coded(tmp_path, picture, quality, format):
    write_slide(tmp_path / "a.svs", picture, compression="jpeg", compressionargs={"level": quality})
    job = Job.create(None, None, None, {"format": format})
    batch = Batch.plan(job, find_sources([tmp_path / "a.svs"]), tmp_path / "out")
    (result,) = batch.run(lambda pixels: None)
    assert 0.5 < batch.expected_bytes / sum(map(len, all_bytes(result.output))) < 2
