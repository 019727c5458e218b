import pytest

from stainsvc.evaluation.segmentation.api import evaluate_segmentation
from tests.labelled import TINY, write_sites

torch = pytest.importorskip("torch")

pytestmark = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")]


@pytest.mark.parametrize("threads", [1, 2])
def test_a_tiny_study_learns_on_a_gpu(tmp_path, threads):
    study = evaluate_segmentation(*write_sites(tmp_path), device="cuda", threads=threads, **TINY)
    assert study.devices == ("cuda",)
    assert len(study.rows) == 9
    assert study.training_dice > 0.8
    assert min(row.dice for row in study.rows if row.name.startswith(("setting", "normalize"))) > 0.7
