"""One URL under several ids, as two customers' lists name it."""

import polars as pl
import pytest
from crawls import PAGE, Crawl, daily, day, planner

TIERS = {"gold": {"value": 5}, "urgent": {"value": 2, "max_age": "1d"}}
BOTH = {"id": ["a", "b"], "tier": ["gold", "urgent"]}


def file(columns):
    return pl.DataFrame(columns).with_columns(url=pl.lit(PAGE))


@pytest.mark.parametrize(
    ("files", "planned"),
    [
        ([BOTH], [("a", "gold", 5)]),
        ([BOTH | {"value": [None, 9.0]}], [("b", "urgent", 9)]),
        ([BOTH | {"active": [True, False]}], [("a", "gold", 5)]),
        ([BOTH | {"active": [False, True]}], [("b", "urgent", 2)]),
        ([BOTH, {"id": ["a"], "active": [False]}], [("b", "urgent", 2)]),
        ([BOTH, {"id": ["a"], "active": [False]}, {"id": ["b"], "active": [False]}], []),
        ([BOTH, {"active": [False]}], []),
        ([BOTH, {"id": ["c"], "tier": ["urgent"]}], [("c", "urgent", 2)]),
        ([{"id": ["a"], "tier": ["gold"]}, {"id": ["b"]}], [("b", "gold", 5)]),
        ([{"id": ["a"], "tier": ["gold"]}, {"id": ["b"], "active": [False]}], []),
        ([{"id": ["a", "a"], "tier": ["gold", "urgent"]}], [("a", "urgent", 2)]),
    ],
)
def test_it_is_fetched_once_for_whoever_wants_it(files, planned):
    made = planner(daily([PAGE], 5, every=2), tiers=TIERS)
    for columns in files:
        made.observe(pages=file(columns))
    # As of an earlier time, all the files are folded at once.
    assert made.plan(day(3.5), 5).select("id", "tier", "value").rows() == planned


def test_a_home_keeps_each_id(tmp_path):
    crawl = Crawl(tmp_path)
    crawl.ingest(file({"id": ["a", "b"], "value": [1.0, 3.0]}), "pages")
    crawl.ingest(file({"id": ["b"], "active": [False]}), "pages")
    crawl.ingest(daily([PAGE], 2, every=1))
    assert crawl.query("SELECT id, value, active FROM pages ORDER BY id").rows() == [("a", 1, None), ("b", 3, False)]
    assert crawl.query("SELECT kind, id FROM changes ORDER BY seq").rows() == [("new", "a"), ("changed", "a")]
    assert crawl.plan(3, 5)["id"].to_list() == ["a"]
