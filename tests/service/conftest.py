from pathlib import Path

import pytest

from stainsvc.methods import registry
from stainsvc.slides.synthetic import write_slide
from tests.service.modelling import texture_model, write_labs
from tests.service.receiving import receiving
from tests.service.servers import Postgres, Redis
from tests.service.site import Site


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    server.start()
    yield server
    server.stop()
    server.remove()


@pytest.fixture(scope="session")
def redis():
    server = Redis()
    server.start()
    yield server
    server.stop()


@pytest.fixture(params=["embedded", "servers"])
def site(request, tmp_path):
    """On SQLite alone, and on PostgreSQL with Redis. No process runs yet."""
    urls = {}
    if request.param == "servers":
        database_url = request.getfixturevalue("postgres").emptied_database()
        urls = {"database_url": database_url, "broker_url": request.getfixturevalue("redis").url}
    site = Site(tmp_path, **urls)
    yield site
    site.close()


@pytest.fixture
def small(site, picture):
    """A small slide in the site's storage root."""
    write_slide(site.slides / "small.svs", picture[300:900, 350:1000])
    return site.slides / "small.svs"


@pytest.fixture
def labs(site, section):
    """Two labs' folders in the site's storage root, with a slide each."""
    return write_labs(site.slides, section)


@pytest.fixture(scope="session")
def model(tmp_path_factory, section):
    """For the method "texture", from the first of `labs`. It has not been through a gate."""
    return texture_model(write_labs(tmp_path_factory.mktemp("labs"), section)[0])


@pytest.fixture
def awkward(tmp_path, monkeypatch):
    """Makes the methods "texture" and "awkward" known. The latter needs `force`, and pauses for each chunk."""
    metadata = tmp_path / "site-packages" / "awkward-1.0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: awkward\nVersion: 1.0\n")
    entries = ["[stainsvc.normalizers]", "awkward = awkward_plugin:Awkward", "texture = texture_plugin:Texture"]
    (metadata / "entry_points.txt").write_text("\n".join(entries))
    for module in Path(__file__).parent.glob("*_plugin.py"):
        (metadata.parent / module.name).write_bytes(module.read_bytes())
    monkeypatch.syspath_prepend(metadata.parent)
    monkeypatch.setenv("PYTHONPATH", str(metadata.parent))
    registry._entries.cache_clear()
    yield
    registry._entries.cache_clear()


@pytest.fixture
def receiver():
    with receiving() as server:
        yield server
