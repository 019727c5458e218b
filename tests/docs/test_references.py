"""Links lead somewhere, and nothing public is left out of the manual."""

import re

import pytest

from tests.docs.markdown import PAGES, TOP, anchors, links


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    def leads_somewhere(link):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [link for link in links(page) if not re.match(r"\w+://", link) and not leads_somewhere(link)] == []


def test_the_readme_lists_every_page():
    assert {*PAGES[1:]} - {TOP / link for link in links(TOP / "README.md")} == set()
