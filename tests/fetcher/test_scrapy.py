import json
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest
from loopback import Page, redirect
from plans import logged, make_home, write_plan

from recrawl import hash_record

pytest.importorskip("scrapy")

VENDOR = """
class Vendor:
    def process_request(self, request):
        return None if request.url == "{call}" else request.replace(url="{call}")
"""
LATE = """
import datetime, os, polars

class Plan:
    async def process_start(self, start):
        os.mkdir("plans")
        soon = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=3)
        visits = {{"rank": [1, 2], "url": ["{root}/soon", "{root}/now"], "not_before": [soon, None]}}
        polars.DataFrame(visits).write_parquet("plans/latest.parquet")
        async for request in start:
            yield request
"""


def crawl(folder, *settings):
    """Run the spider that the docs give."""
    manual = (Path(__file__).parents[2] / "docs" / "scrapy.md").read_text()
    (folder / "spider.py").write_text(re.search(r"```python\n(import scrapy\n.*?)```", manual, re.DOTALL)[1])
    no_consoles = ("TELNETCONSOLE_ENABLED=0", "REMOTE_CONTROL_ENABLED=0")
    settings = [f"-s{each}" for each in (*no_consoles, "ROBOTSTXT_OBEY=1", "RETRY_TIMES=1", *settings)]
    command = [sys.executable, "-m", "scrapy", "runspider", "spider.py", "-O", "items.json", "-LWARNING", *settings]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120, check=True)
    assert "Traceback" not in re.sub(r"(?s)Error downloading.*", "", result.stderr), result.stderr
    return json.loads((folder / "items.json").read_text()), re.findall(r"\[recrawl\] WARNING: (.*)", result.stderr)


def test_a_real_crawl_carries_out_a_plan_and_its_log_ingests(site, cli, tmp_path):
    product = "<b class=price>£5</b>" + "<p>text</p>" * 500
    site |= {
        "/robots.txt": "User-agent: *\nDisallow: /private",
        "/new": Page(product, gzipped=True, etag='"1"'),
        "/same": Page("<p>same</p>", etag='"1"'),
        "/moved": redirect("/target"),
        "/lent": redirect("/target", 302),
        "/target": Page("<p>target</p>", etag='"1"'),
        "/busy": Page(status=429, headers={"Retry-After": "60"}),
        "/cut": Page("<p>text</p>", cut_at=3),
    }
    # First, since Scrapy 2.19 checks only the first few of the requests that wait for a robots.txt.
    visits = [site.url("/private"), {"url": site.url("/new"), "page_type": "/product/*", "id": "sku-1"}]
    visits += [{"url": site.url(path), "if_none_match": '"1"'} for path in ("/same", "/moved", "/lent")]
    visits += [*map(site.url, ("/busy", "/cut")), {"url": site.url("/app"), "render": True}]
    visits += [{"url": site.url("/later"), "not_before": datetime.now(UTC) + timedelta(hours=1)}]
    (tmp_path / "plans").mkdir()
    write_plan(tmp_path / "plans" / "latest.parquet", visits)

    items, (warning,) = crawl(tmp_path)
    assert {"id": "sku-1", "price": "£5"} in items and warning.startswith("left 1 visit not due yet")
    cli("ingest", "fetches.jsonl", "--home", "home")
    log = {url.split("/")[-1]: row for url, row in logged(make_home(tmp_path / "home")).items()}
    statuses = {"new": 200, "same": 304, "moved": 301, "target": 200, "lent": 200, "busy": 429, "cut": None}
    assert {name: row["status"] for name, row in log.items()} == statuses | {"private": None}
    assert log["new"]["content_hash"] == hash_record(product, url=site.url("/new"), css=[".price", ".stock"])[0]
    assert (log["new"]["bytes"] < 1000, log["new"]["plan_id"], log["same"]["conditional"]) == (True, "plan-1", True)
    assert (log["moved"]["location"], log["lent"]["final_url"]) == (site.url("/target"),) * 2
    assert (log["busy"]["retry_after"], log["private"]["error"]) == ("60", "robots.txt forbids it")
    assert len((tmp_path / "fetches.jsonl").read_text().splitlines()) == len(site.paths())


def test_scrapys_cache_hides_no_304_and_adds_no_fetch(site, tmp_path):
    site |= {
        "/stale": Page("<p>x</p>", etag='"1"'),
        "/fresh": Page("<p>x</p>", headers={"Cache-Control": "max-age=600"}),
    }
    (tmp_path / "plans").mkdir()
    write_plan(tmp_path / "plans" / "latest.parquet", [site.url("/stale"), site.url("/fresh")])
    for _ in range(2):
        crawl(tmp_path, "HTTPCACHE_ENABLED=1", "HTTPCACHE_POLICY=scrapy.extensions.httpcache.RFC2616Policy")
    rows = map(json.loads, (tmp_path / "fetches.jsonl").read_text().splitlines())
    assert [(row["status"], row["conditional"]) for row in rows] == [(200, False), (200, False), (304, True)]


def test_a_visit_is_waited_for_and_holds_up_no_other(site, tmp_path):
    answered = {}

    def page(request):
        answered[request.path] = datetime.now(UTC)
        return "<p>text</p>"

    # The crawl's own start takes seconds, so the plan is written from within it.
    (tmp_path / "late.py").write_text(LATE.format(root=site.url("")))
    site |= dict.fromkeys(("/soon", "/now"), page)
    _, warnings = crawl(
        tmp_path, 'SPIDER_MIDDLEWARES={"late.Plan": 1}', "CONCURRENT_REQUESTS=1", "RECRAWL_FIELDS=price"
    )
    assert site.paths() == ["/now", "/soon"]
    assert answered["/soon"] >= pl.read_parquet(tmp_path / "plans/latest.parquet")["not_before"][0]
    assert warnings == [
        'RECRAWL_FIELDS has no effect without ADDONS = {"recrawl.scrapy.Addon": 0}',
        "RECRAWL_EXTRACT./product/*: no visit has this page type; choose from /*",
    ]


def test_a_vendors_call_is_logged_under_the_planned_page(site, other, tmp_path):
    (tmp_path / "vendor.py").write_text(VENDOR.format(call=other.url("/SECRET")))
    other["/SECRET"] = Page("<b class=price>5</b>", headers={"Sa-Credit-Cost": "10"})
    (tmp_path / "plans").mkdir()
    write_plan(tmp_path / "plans" / "latest.parquet", [{"url": site.url("/a"), "page_type": "/product/*"}])
    both = 'DOWNLOADER_MIDDLEWARES={"vendor.Vendor": 725, "recrawl.scrapy.FetchLog": 585}'
    crawl(tmp_path, both, "ROBOTSTXT_OBEY=0")
    row = json.loads(text := (tmp_path / "fetches.jsonl").read_text())
    assert (row["url"], row["credits"], row["plan_id"], "SECRET" in text) == (site.url("/a"), 10, "plan-1", False)
