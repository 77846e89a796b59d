import asyncio
import json

import polars as pl
import pytest
from crawls import urls
from typer.testing import CliRunner

from recrawl.budget import Budget
from recrawl.cli import app
from recrawl.export import export
from recrawl.fetcher.visits import PlanFile
from recrawl.slices import caveats, slices
from recrawl.tables import PLAN, complete
from recrawl.web.pacing import Pace


def plan_of(pages):
    rows = pl.DataFrame({"url": pl.Series(pages, dtype=pl.String)}).with_row_index("rank", 1)
    rows = complete(rows.with_columns(expected_cost=1.0), PLAN).cast(PLAN)
    return PlanFile(rows, "p1", Budget(2.0 * len(pages), "requests"), {"budget_unit": "requests"})


def workers_of(pages, workers, divided=()):
    return {url: n for n, part in enumerate(slices(plan_of(pages), workers, divided)) for url in part.rows["url"]}


def test_a_host_keeps_its_worker_whatever_else_is_planned_and_a_new_worker_takes_only_its_share():
    homes = [f"https://h{n}.example/" for n in range(400)]
    four, five = workers_of(homes, 4), workers_of(homes, 5)
    other = workers_of([*urls("h7.example:8080", 300), *homes[5:9]], 4)
    assert {other[url] for url in other if "h7." in url} == {four[homes[7]]}
    assert all(other[url] == four[url] for url in homes[5:9])
    assert all(70 < list(four.values()).count(worker) < 130 for worker in range(4))
    assert {five[url] for url in homes if five[url] != four[url]} == {4}
    assert [four[url] for url in homes[:8]] == [1, 2, 3, 0, 3, 1, 2, 2]  # nor may an upgrade move it


def test_a_divided_host_is_shared_page_by_page():
    pages = urls("big.example", 400) + urls("small.example", 20)
    [advice] = caveats(slices(plan_of(pages), 4), [])
    assert "`--divide big.example`" in advice
    parts = slices(plan_of(pages), 4, ["big.example"])
    assert caveats(parts, ["big.example"]) == []
    assert "bug.example" in caveats(parts, ["big.example", "bug.example"])[0]
    assert sorted(rank for part in parts for rank in part.rows["rank"]) == list(range(1, 421))
    assert all(part.rows["rank"].is_sorted() and part.shared_hosts() == {"big.example": 4} for part in parts)
    assert sum("small" in "".join(part.rows["url"]) for part in parts) == 1
    assert workers_of(pages[::3], 4, ["big.example"]).items() <= workers_of(pages, 4, ["big.example"]).items()
    assert json.loads(export(parts[0].rows, "crawlee"))[0]["userData"]["shared_by"] == 4


def test_parquet_slices_are_plans_that_share_the_budget(tmp_path):
    plan_of(urls("a.example", 60)).rows.write_parquet(
        tmp_path / "plan.parquet", metadata={"budget": "100", "budget_unit": "requests", "already_spent": "10"}
    )
    command = [
        "export",
        f"{tmp_path}/plan.parquet",
        "--format",
        "parquet",
        "--split",
        "3",
        "--out",
        f"{tmp_path}/parts",
    ]
    assert CliRunner().invoke(app, [*command, "--divide", "A.example"]).exit_code == 0
    parts = [PlanFile.read(file) for file in (tmp_path / "parts").glob("worker-?-of-3.parquet")]
    assert [part.budget.amount / part.rows.height for part in parts] == pytest.approx([1.5] * 3)
    assert len({part.plan_id for part in parts}) == 1
    assert parts[0].shared_hosts() == {"a.example": 3}


def test_an_empty_plan_has_empty_slices():
    parts = slices(plan_of([]), 2, ["*"])
    assert ([part.rows.height for part in parts], caveats(parts, ["*"])) == ([0, 0], [])


def test_each_worker_keeps_to_its_share_of_the_pace():
    async def wait_after_a_request(pace):
        async with pace.turn():
            pass
        return pace.wait_seconds, pace.parked

    assert asyncio.run(wait_after_a_request(Pace(100, 2, workers=4))) == (pytest.approx(400, abs=50), False)
