import csv
import io
import json
import re
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import get_args

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from loopback import Page, Site

from recrawl.cli.exporting import Format
from recrawl.export import FORMATS, caveats, export
from recrawl.fetcher.visits import PlanFile
from recrawl.readers.files import find_files
from recrawl.readers.table import read_table
from recrawl.settings.logs import Ingest
from recrawl.tables import PLAN, complete

NOW = datetime(2024, 5, 20, tzinfo=UTC)
DATE = "Fri, 09 Aug 2013 23:54:35 GMT"
AWKWARD_ETAG = 'W/"a\\b" %{url} # \\n'


def plan_of(*visits):
    rows = pl.DataFrame([{"rank": rank, "plan_id": "p1"} | visit for rank, visit in enumerate(visits, 1)])
    return complete(rows, PLAN).cast(PLAN)


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


@pytest.fixture
def site():
    pages = {
        "/same": Page("old", etag='"1"'),
        "/changed": Page("new", etag='"2"', headers={"Cache-Control": "public", "cache-control": "max-age=60"}),
        "/dated": Page("dated", last_modified=DATE),
        "/awkward": Page("awkward", etag=AWKWARD_ETAG),
        "/q?n=[1-3]&m={a,b}&p=%25\\": "not a glob",
        "/api/light": "light",
        "/hostile": "hostile",
        "/xurl%20=%20y": "one page",
    }
    with Site(pages) as site:
        yield site


@pytest.fixture
def plan(site, tmp_path):
    smuggled = f'"x"\r\nX-Injected: 1\nurl = "{site.url("/injected")}"\n{site.url("/injected")}\n  out=injected'
    plan_of(
        {"url": site.url("/same"), "if_none_match": '"1"'},
        {"url": site.url("/changed"), "if_none_match": '"1"'},
        {"url": site.url("/dated"), "if_modified_since": DATE},
        {"url": site.url("/awkward"), "if_none_match": AWKWARD_ETAG},
        {"url": site.url("/q?n=[1-3]&m={a,b}&p=%25\\")},
        {"url": site.url("/heavy"), "fetch_url": site.url("/api/light")},
        {"url": site.url("/hostile"), "if_none_match": smuggled},
        {"url": site.url("/x\n\turl = y")},
    ).write_parquet(tmp_path / "plan.parquet")
    return PlanFile.read(tmp_path / "plan.parquet").rows


def assert_carried_out(site, folder):
    assert sorted(request.path for request in site.requests) == sorted(site)
    sent = {request.path: request.headers["If-None-Match"] for request in site.requests}
    assert {path: etag for path, etag in sent.items() if etag} == {
        "/same": '"1"',
        "/changed": '"1"',
        "/awkward": AWKWARD_ETAG,
    }
    assert {request.path for request in site.requests if request.status == 304} == {"/same", "/dated", "/awkward"}
    assert not any("X-Injected" in request.headers for request in site.requests)
    assert (folder / "pages/2").read_text() == "new"
    assert (folder / "pages/6").read_text() == "light"
    assert not (folder / "injected").exists()


def run(command, folder):
    # No proxy from the environment, and no settings from the user's own folder.
    env = {"PATH": "/usr/bin:/bin:/usr/local/bin:/opt/homebrew/bin", "HOME": str(folder)}
    return subprocess.run(command, cwd=folder, env=env, check=True, timeout=60, stdout=subprocess.PIPE).stdout


def test_real_curl_carries_out_a_plan(site, plan, tmp_path):
    (tmp_path / "plan.curl").write_text(export(plan, "curl"))
    run([program("curl"), "-sS", "--config", "plan.curl"], tmp_path)
    assert_carried_out(site, tmp_path)


def test_real_aria2_carries_out_a_plan(site, plan, tmp_path):
    (tmp_path / "plan.aria2").write_text(export(plan, "aria2"))
    run([program("aria2c"), "--quiet", "--input-file", "plan.aria2"], tmp_path)
    assert_carried_out(site, tmp_path)


def test_the_documented_curl_recipe_gives_a_log_that_ingests(site, plan, tmp_path):
    manual = (Path(__file__).parents[1] / "docs/export.md").read_text()
    recipe = re.search(r"plan\.curl \| jq -c '([^']+)' > fetches\.jsonl", manual)[1]
    (tmp_path / "plan.curl").write_text(export(plan, "curl"))
    (tmp_path / "reports").write_bytes(run([program("curl"), "--silent", "--config", "plan.curl"], tmp_path))
    (tmp_path / "fetches.jsonl").write_bytes(run([program("jq"), "-c", recipe, "reports"], tmp_path))
    [batch] = read_table(find_files(["fetches.jsonl"], tmp_path)[0], "fetches", Ingest())
    assert batch.rejects is None
    assert batch.rows["url"].to_list() == plan["url"].to_list()
    assert batch.rows["status"].to_list() == [304, 200, 304, 304, 200, 200, 200, 200]
    assert batch.rows.select("etag", "plan_id").row(1) == ('"2"', "p1")
    assert batch.rows["cache_control"].to_list()[:2] == [None, "public, max-age=60"]


def test_urls_are_what_is_to_be_requested_in_rank_order(site, plan):
    assert export(plan, "urls").splitlines() == [site.url(path) for path in site]


def test_crawlee_requests_have_only_real_headers_and_a_key_for_this_plan(site, plan):
    requests = json.loads(export(plan, "crawlee"))
    assert [request["headers"] for request in requests[2:5]] == [
        {"If-Modified-Since": DATE},
        {"If-None-Match": AWKWARD_ETAG},
        {},
    ]
    assert (requests[5]["url"], requests[5]["userData"]["url"]) == (site.url("/api/light"), site.url("/heavy"))
    tomorrow = json.loads(export(plan.with_columns(plan_id=pl.lit("p2")), "crawlee"))
    assert len({request["uniqueKey"] for request in requests + tomorrow}) == 2 * plan.height


def test_jsonl_and_csv_have_every_column():
    plan = plan_of({"url": "https://a.example/", "if_none_match": '"1"', "not_before": NOW, "id": "-7"})
    [record], [row] = (
        map(json.loads, export(plan, "jsonl").splitlines()),
        csv.DictReader(io.StringIO(export(plan, "csv"))),
    )
    for visit in (record, row):
        assert list(visit) == PLAN.names()
        assert (visit["if_none_match"], visit["not_before"], visit["id"]) == ('"1"', "2024-05-20T00:00:00Z", "-7")


@pytest.mark.parametrize("text", ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", "\t=1", " \r=1"])
def test_no_csv_cell_is_a_formula(text):
    plan = plan_of({"url": "https://a.example/", "id": text, "page_type": text, "if_none_match": text})
    [row] = csv.DictReader(io.StringIO(export(plan, "csv")))
    assert row["id"][0] == row["page_type"][0] == "'"
    assert row["if_none_match"] == ""


@given(st.text(alphabet='\n\r\t\0"\\ =%{}a\u2028é'))
def test_no_text_adds_a_line_to_a_fetchers_input(text):
    plan = plan_of({"url": "https://a.example/", "if_none_match": text, "id": text, "plan_id": text})
    clean = plan_of({"url": "https://a.example/"})
    for format in ("urls", "curl", "aria2"):
        lines = [line for line in re.split("[\r\n\0]", export(plan, format)) if "If-None-Match: " not in line]
        assert len(lines) == len(export(clean, format).split("\n"))
    [request] = json.loads(export(plan, "crawlee"))
    assert request["headers"] in ({}, {"If-None-Match": text})
    assert not re.search("[\r\n\0]", request["headers"].get("If-None-Match", ""))


@pytest.mark.parametrize("format", FORMATS)
def test_an_empty_plan_exports(format):
    empty = PLAN.to_frame()
    assert "http" not in export(empty, format)
    assert caveats(empty, format, NOW) == []
    assert {*FORMATS, "parquet"} == set(get_args(Format))


def test_what_a_format_cannot_say_is_told():
    plan = plan_of(
        {"url": "https://a.example/1", "render": True, "not_before": NOW - timedelta(hours=1)},
        {"url": "https://a.example/2", "not_before": NOW + timedelta(hours=1), "if_none_match": "a\nb"},
    )
    illegal, browser, waiting = caveats(plan, "curl", NOW)
    assert "1 of 2 visits need a browser" in browser
    assert "1 of 2 visits are not due yet, the last until 2024-05-20 01:00:00" in waiting
    assert caveats(plan, "jsonl", NOW) == [illegal]


def test_the_command_writes_to_standard_output_or_a_file_a_worker(cli, tmp_path):
    urls = ["https://a.example/1", "https://b.example/é", "https://a.example/2"]
    plan_of(*({"url": url} for url in urls)).write_parquet(tmp_path / "plan.parquet")
    command = ("export", "--format", "urls", "plan.parquet")
    assert cli(*command).stdout.split() == [urls[0], "https://b.example/%C3%A9", urls[2]]
    cli(*command, "--split", 2, "--out", "parts")
    files = [(tmp_path / f"parts/worker-{n}-of-2.txt").read_text().split() for n in (1, 2)]
    assert [urls[0], urls[2]] in [[url for url in file if "a.example" in url] for file in files]
    assert "the plan itself" in cli(*command, "--out", "plan.parquet", ok=False).stderr
    assert "--out" in cli(*command, "--split", 2, ok=False).stderr
