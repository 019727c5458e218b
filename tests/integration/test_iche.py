"""ICHE, which is also the test of a tile transform's whole way through the pipeline."""

from contextlib import closing

import numpy as np
import pytest
import tifffile
from scipy import ndimage
from skimage.exposure import match_histograms

import stainsvc
from stainsvc.color.curves import GRID
from stainsvc.color.density import from_density, to_density
from stainsvc.pipeline.job import Job
from stainsvc.pipeline.layout import lay_out
from stainsvc.pipeline.preparing import prepare
from stainsvc.pipeline.rendering import Rendering
from stainsvc.pipeline.splitting import CHUNKS, assemble, render_part, split
from stainsvc.slides.sources import source_at
from stainsvc.slides.synthetic import write_slide
from tests.scans import LAB_A, all_bytes, difference, read_zarr, scan

WEIGHTS = np.array([0.4, 0.45, 0.15])


def intensity(rgb):
    return (to_density(rgb.reshape(-1, 3), LAB_A["glass"]) @ WEIGHTS).reshape(rgb.shape[:-1])


def fit(rgb, target, **options):
    return stainsvc.fit(rgb, "iche", stainsvc.Template.create([target]), options)


def test_centring_alone_undoes_a_stronger_stain(section):
    source, target = scan(section[300:700, :600] * 1.4, LAB_A), scan(section[300:700, :600], LAB_A)
    assert difference(fit(source, target, equalization=0)(source), target).mean() < 1


def test_without_limits_a_block_gets_the_histogram_that_scikit_image_gives_it(section, picture):
    block = scan(section[500:628, 600:728] ** 1.2 * 0.8 + 0.1, LAB_A)
    rgb = picture.copy()
    rgb[384:768, 384:768] = np.tile(block, (3, 3, 1))
    template = stainsvc.Template.create([picture])
    result = stainsvc.fit(rgb, "iche", template, {"equalization": 1, "clip_limit": 1})(rgb[384:768, 384:768])
    expected = match_histograms(intensity(block).ravel(), template.density @ WEIGHTS)
    error = np.abs(intensity(result[128:256, 128:256]).ravel() - expected).mean()
    assert error < 0.3 * np.abs(intensity(block).ravel() - expected).mean()


def test_it_evens_out_uneven_staining(section, picture):
    fading = np.linspace(0.6, 1.4, section.shape[1])[:, np.newaxis]
    rgb, tissue = scan(section * fading, LAB_A), section.sum(axis=-1) > 0.3
    left = np.indices(tissue.shape)[1] < 650

    def imbalance(image):
        change = intensity(image) - intensity(picture)
        return change[tissue & ~left].mean() - change[tissue & left].mean()

    assert imbalance(fit(rgb, picture)(rgb)) < 0.85 * imbalance(rgb)
    assert imbalance(fit(rgb, picture, equalization=1, clip_limit=1)(rgb)) < 0.4 * imbalance(rgb)


@pytest.mark.parametrize("block", [64, 100])
def test_tiles_give_what_scipy_interpolates_over_the_whole_picture(picture, block):
    rgb = np.tile(picture[400:700, 300:1000], (1, 2, 1))[: 300 // block * block, : 1400 // block * block]
    transform = stainsvc.fit(picture, "iche", options={"block": block})
    padded = np.pad(rgb, [(block, block), (block, block), (0, 0)], "reflect")
    density = to_density(padded.reshape(-1, 3), transform.source_glass)
    bins = np.rint(np.interp(density @ WEIGHTS, GRID, np.arange(len(GRID)))).astype(int).reshape(padded.shape[:2])
    y, x = np.indices(bins.shape)
    shares = np.zeros((len(bins) // block, bins.shape[1] // block, len(GRID)))
    np.add.at(shares, (y[::2, ::2] // block, x[::2, ::2] // block, bins[::2, ::2]), 4 / block**2)
    places = [(y + 0.5) / block - 0.5, (x + 0.5) / block - 0.5, bins]
    gains = ndimage.map_coordinates(transform._gains(shares), places, order=1, mode="nearest").reshape(-1, 1)
    expected = from_density(density + (gains - 1) * np.maximum(density, 0), transform.target_glass)
    assert difference(transform(rgb), expected.reshape(padded.shape)[block:-block, block:-block]).max() < 1


def test_a_slide_has_the_same_bytes_at_any_thread_count_and_however_it_is_cut(tmp_path, picture):
    write_slide(tmp_path / "wide.svs", np.tile(picture, (1, 3, 1))[:, :3300])
    source, job = source_at(tmp_path / "wide.svs"), Job.create("iche", None, None, {})
    one, three = (stainsvc.normalize(source.path, tmp_path / f"on-{n}", "iche", threads=n) for n in (1, 3))
    assert one.verdict == "pass"
    assert all_bytes(one.output) == all_bytes(three.output)
    with job.open(source) as slide:
        prepared = prepare(job, source, slide, source.stamp(), "unused", 1)
        assert difference(read_zarr(one.output), prepared.transform(tifffile.imread(source.path))).mean() < 0.01

        def rendering(path):
            return closing(Rendering(job, slide, prepared, path, 2, lambda share: None))

        for megapixels, count in [(1, 4), (2, 2)]:
            cuts = split(lay_out(slide, prepared.report.recipe).pyramid, megapixels * 2**20)
            parts = [(roots, tmp_path / f"part-{index}-of-{count}") for index, roots in enumerate(cuts)]
            for roots, folder in reversed(parts):
                folder.mkdir()
                with rendering(folder / CHUNKS) as part:
                    render_part(part, roots, folder)
            with rendering(tmp_path / f"from-{count}") as whole:
                assemble(whole, parts)
            assert len(parts) == count
            assert all_bytes(tmp_path / f"from-{count}") == all_bytes(one.output)
