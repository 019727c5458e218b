"""Our solver for Vahadane's factorization against SPAMS, and SPAMS as an option."""

import sys

import numpy as np
import pytest
import spams

import stainsvc
from stainsvc.base.errors import PluginError
from stainsvc.color.estimation import vahadane_stains
from stainsvc.color.stains import angle_between, concentrations
from stainsvc_plugins.spams_solver import spams_stains
from tests.scans import LAB_A, LAB_B, difference, jpeg, real, sample_of, scan


def assert_same_stains(sample, sparsity):
    density = sample.well_stained[:10_000]
    ours, theirs = (solve(density, sparsity, sample.textbook_stains) for solve in (vahadane_stains, spams_stains))
    assert max(map(angle_between, ours, theirs)) < 1


@pytest.mark.parametrize("lab", [LAB_A, LAB_B], ids=["a", "b"])
@pytest.mark.parametrize("sparsity", [0.02, 0.1])
def test_our_solver_finds_the_stains_that_spams_finds(section, lab, sparsity):
    assert_same_stains(sample_of(jpeg(scan(section[300:700, 400:800], lab))), sparsity)


@pytest.mark.parametrize("name", ["samples/vahadane/he.png", "samples/torchstain/source.png"])
def test_and_so_on_real_tissue(name):
    assert_same_stains(sample_of(real(name)), 0.1)


def test_our_concentrations_are_its_lassos(picture):
    sample = sample_of(picture[300:500, 400:600])
    density, stains = np.asfortranarray(sample.density.T), np.asfortranarray(sample.textbook_stains.T)
    expected = spams.lasso(density, D=stains, lambda1=0.1, mode=2, pos=True, numThreads=1).toarray().T
    np.testing.assert_allclose(concentrations(sample.density, sample.textbook_stains, 0.1), expected, atol=1e-8)


def test_the_option_gives_nearly_the_same_picture_every_time(picture):
    rgb = picture[300:600, 400:700]
    transform = stainsvc.fit(rgb, "vahadane", options={"solver": "spams"})
    assert transform == stainsvc.fit(rgb, "vahadane", options={"solver": "spams"}) != stainsvc.fit(rgb, "vahadane")
    assert difference(transform(rgb), stainsvc.fit(rgb, "vahadane")(rgb)).mean() < 1


def test_without_spams_the_option_says_what_to_install(picture, monkeypatch):
    monkeypatch.setitem(sys.modules, "spams", None)
    with pytest.raises(PluginError, match=r"stainsvc\[spams\]"):
        stainsvc.fit(picture[300:500, 400:600], "vahadane", options={"solver": "spams"})
