"""Searches of a large catalog give what a scan would, without one."""

import csv
import io
import itertools
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import insert, text

from stainsvc.catalog import measures, places, search, tables
from stainsvc.catalog.search import JobFilter, Scope
from tests.service.serving import SET_UPS, api_on_a_thread, shared_site

START = datetime(2024, 1, 1, tzinfo=UTC)
LABS = ["north", "south", "rare"]
FRACTIONS = dict.fromkeys(("tissue_fraction", "ink_fraction", "left_out_fraction", "blur_fraction"), 0.5)
VALUES = FRACTIONS | {"tissue_mm2": None, "stain": None, "glass": [240, 241, 242], "glass_seen": True}


def row(number):
    is_held = number % 401 == 0
    return {
        "id": number,
        "slide_id": number % 500 + 1,
        "state": "held" if is_held else "done",
        "verdict": "hold" if is_held else "pass",
        "lab_id": 3 if number % 499 == 0 else number % 2 + 1,
        "reference": f"={number // 3}",
        "created_at": START + timedelta(seconds=number // 2 + 5 * (number % 7 == 0)),  # with ties, and out of order
    }


ROWS = [row(number) for number in range(1, 5001)]


@pytest.fixture(scope="module", params=SET_UPS)
def site(request, tmp_path_factory):
    with shared_site(request, tmp_path_factory) as site:
        same = {"run": 1, "priority": 0, "progress": 1, "request": {}, "submitted_by": "test"}
        measured = {"codes": [], "values": VALUES, "timings": {"fit": 1}}
        with site.service.catalog.writing() as connection:
            for lab in LABS:
                places.lab_and_scanner(connection, lab, None)
            slides = [{"key": str(n), "root": "slides", "path": f"{n}.svs", "used_at": START} for n in range(1, 501)]
            connection.execute(insert(tables.slides), slides)
            connection.execute(insert(tables.jobs), [each | same for each in ROWS])
            rows = [{"job_id": r["id"], "lab_id": r["lab_id"], "at": r["created_at"]} | measured for r in ROWS]
            connection.execute(insert(tables.measures), rows)
            if not site.service.catalog.file:  # as PostgreSQL does by itself
                connection.execute(text("ANALYZE"))
        yield site


def matches(each, wanted):
    facts = each | {"lab": LABS[each["lab_id"] - 1], "slide_key": str(each["slide_id"])}
    names = ("state", "verdict", "lab", "reference", "slide_key")
    is_in_time = (wanted.since or START) <= each["created_at"] < (wanted.until or START + timedelta(days=1))
    return is_in_time and all(getattr(wanted, name) in (None, facts[name]) for name in names)


def maybe(*values):
    return st.none() | st.sampled_from(values)


MOMENTS = st.none() | st.integers(-100, 2700).map(lambda seconds: START + timedelta(seconds=seconds))
FILTERS = st.builds(
    JobFilter,
    state=maybe("done", "held"),
    verdict=maybe("pass", "hold"),
    lab=maybe(*LABS, "unknown"),
    reference=maybe(None, None, "=400"),
    slide_key=maybe(None, None, "202", "unknown"),
    since=MOMENTS,
    until=MOMENTS,
)


@given(wanted=FILTERS, before=st.none() | st.integers(1, 6000))
def test_a_search_finds_what_a_scan_does(site, wanted, before):
    with site.service.catalog.reading() as connection:
        found = [job.id for job in search.find(connection, wanted, 30, before)]
    expected = [each["id"] for each in reversed(ROWS) if matches(each, wanted) and each["id"] < (before or 10**9)]
    assert found == expected[:30]


def plan(connection, query):
    sql = query.limit(100).compile(connection, compile_kwargs={"literal_binds": True})
    explain = "EXPLAIN QUERY PLAN" if connection.dialect.name == "sqlite" else "EXPLAIN"
    return "\n".join(line[-1] for line in connection.exec_driver_sql(f"{explain} {sql}"))


def test_every_combination_of_filters_has_an_index(site):
    values = {"state": "held", "verdict": "hold", "lab": "rare", "reference": "=400", "slide_key": "202"}
    values |= {"since": START + timedelta(seconds=900), "until": START + timedelta(seconds=2000)}
    with site.service.catalog.reading() as connection:
        for count in range(1, len(values) + 1):
            for names in itertools.combinations(values, count):
                wanted = JobFilter(**{name: values[name] for name in names})
                steps = plan(connection, search.matching_ids(connection, wanted))
                assert not any(bad in steps for bad in ("SCAN jobs", "TEMP B-TREE", "Seq Scan")), (names, steps)
                if site.service.catalog.file:
                    used = {"reference", "slide_key"} & {*names} or {"state", "verdict", "lab"} & {*names}
                    columns = [f"{name.replace('_key', '_id').replace('lab', 'lab_id')}=?" in steps for name in used]
                    assert (any if "reference" in used else all)(columns), (names, steps)
        for scope in (Scope(lab="rare"), Scope(since=values["since"]), Scope(lab="north", until=values["until"])):
            assert "ix_measures" in plan(connection, measures.matching(connection, scope))


def test_measures_are_paged_and_exported(site):
    wanted = JobFilter(lab="north", since=START + timedelta(seconds=100), until=START + timedelta(seconds=700))
    expected = [each["id"] for each in sorted(ROWS, key=lambda each: each["created_at"]) if matches(each, wanted)]
    query = {"lab": "north", "since": "2024-01-01T01:01:40+01:00", "until": "2024-01-01T00:11:40"}
    with api_on_a_thread(site) as api:
        table = list(csv.DictReader(io.StringIO(api.get("/measures.csv", params=query).content.decode("utf-8-sig"))))
        found = []
        while query.get("cursor", "") is not None:
            page = api.get("/measures", params=query | {"limit": 77}).json()
            found += [item["job_id"] for item in page["items"]]
            query["cursor"] = page["next"]
    assert found == [int(line["job_id"]) for line in table] == expected
    assert (table[0]["reference"][:2], table[0]["glass_g"], table[0]["lab"]) == ("'=", "241.0", "north")
