"""What the first release promised: its HTTP API, and the hashes and JSON in its catalog."""

from pathlib import Path

from pydantic import create_model
from sqlalchemy import select

from stainsvc.catalog import tables
from stainsvc.service.api.app import create_app
from stainsvc.service.orders import Order, canonical
from tests.service.filling import fill
from tests.service.site import embedded_only


def promises(openapi):
    """Each route with its parameters, and each body or answer with its fields."""
    routes = {
        f"{method.upper()} {path}": sorted(each["name"] for each in route.get("parameters", ()))
        for path, methods in openapi["paths"].items()
        for method, route in methods.items()
    }
    schemas = openapi["components"]["schemas"]
    return routes | {name: sorted(each.get("properties") or each.get("enum", ())) for name, each in schemas.items()}


@embedded_only
def test_the_api_keeps_every_route_and_field(site):
    present = promises(create_app(site.service).openapi())
    for line in Path(__file__).with_name("api_v1.txt").read_text().splitlines():
        subject, _, names = line.partition(":")
        assert set(names.split()) <= set(present[subject]), subject


def test_a_field_that_a_later_release_adds_changes_no_stored_hash():
    later = create_model("Later", __base__=Order, sharpen=(bool, False))
    assert canonical(later(format="tiff", method="m")) == canonical(Order(method="m", format="tiff"))
    assert canonical(later(sharpen=True)) != canonical(Order())


def test_every_table_can_be_filled_and_charts_are_stored_by_name(site, small, model):
    fill(site, small, model)
    with site.service.catalog.reading() as connection:
        rows = {name: connection.execute(select(table)).first() for name, table in tables.metadata.tables.items()}
    assert [name for name, row in rows.items() if row is None] == []
    assert rows["drift_series"].charts["hematoxylin_strength"]["up"]["total"] == 0
    assert rows["drift_series"].charts["hematoxylin_strength"]["center"] == 0
