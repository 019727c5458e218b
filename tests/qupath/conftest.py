import pytest

from tests.service.serving import start_server
from tests.service.site import Site


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    """A running service with one worker. Desktops see its folder as the drive S."""
    folder = tmp_path_factory.mktemp("site")
    site = Site(folder, path_maps=[f"S:={folder}"], threads=1)
    try:
        start_server(site)
        yield site
    finally:
        site.close()
