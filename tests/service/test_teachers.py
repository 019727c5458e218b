"""A queued training reads no file that its order names."""

import pytest

from stainsvc.base.errors import UsageError
from stainsvc.service.jobs.training import TrainingSubmission, submit_training
from tests.service.site import embedded_only


@embedded_only
@pytest.mark.usefixtures("labs")
def test_a_teachers_file_is_refused_alike_whether_it_exists_or_not(site, model):
    usual = {"name": "ours", "method": "stainnet", "source": "slides/north", "target": "slides/south"}
    model.save(site.folder / "outside.model")
    for name in ("outside.model", "absent.model"):
        with pytest.raises(UsageError, match="'teacher' names a file, which a queued run cannot"):
            submit_training(
                site.service, TrainingSubmission(**usual, options={"teacher": str(site.folder / name)}), "t"
            )
    assert submit_training(site.service, TrainingSubmission(**usual), "t").job.id == 1
