import json
import subprocess
import sys
from collections import Counter
from datetime import UTC, datetime

import pytest
from log_files import read_content, read_path
from loopback import Page, Site, redirect

import recrawl
from recrawl.errors import RecrawlError
from recrawl.readers.formats import scrapy_log, text

URL = "https://shop.example/p"
SPIDER = """
import dataclasses, decimal, scrapy

class Product(scrapy.Item):
    url, scraped_at, size, price, notes = (scrapy.Field() for _ in range(5))

Sized = dataclasses.make_dataclass("Sized", ["url", "scraped_at", "size", "price", "notes"])

class Shop(scrapy.Spider):
    name, start_urls = "shop", %r

    def parse(self, response):
        for kind, size in zip((dict, Product, Sized), response.css("li::text").getall()):
            price, notes = decimal.Decimal("9.90"), "it's <b>long</b> " * 20
            yield kind(url=response.url, scraped_at="2024-03-01", size=size, price=price, notes=notes)
"""


def line(message, time="10:00:00", level="DEBUG"):
    return f"2024-03-01 {time} [scrapy.core.engine] {level}: {message}\n"


def crawled(flags="", method="GET"):
    return line(f"Crawled (200) <{method} {URL}> (referer: None){flags}")


def scraped(item, time="10:00:00"):
    return line(f"Scraped from <200 {URL}>", time) + item + "\n"


def test_a_real_log_has_each_request_once_and_the_records_of_the_item_export(tmp_path):
    pytest.importorskip("scrapy")
    pages = {
        "/robots.txt": "User-agent: *\nDisallow: /private",
        "/sizes": "<li>S</li><li>M</li><li>É</li>",
        "/moved": redirect("/target"),
        "/target": "<li>S</li>",
        "/refresh": '<meta http-equiv="refresh" content="0; url=/missing">',
        "/busy": Page(status=503),
        "/cut": Page("<p>text</p>", cut_at=3),
    }
    with Site(pages) as site:
        starts = ["/private", "/sizes", "/moved", "/refresh", "/busy", "/cut"]
        (tmp_path / "spider.py").write_text(SPIDER % [*map(site.url, starts)])
        settings = ("TELNETCONSOLE_ENABLED=0", "REMOTE_CONTROL_ENABLED=0", "ROBOTSTXT_OBEY=1", "LOG_FILE=scrapy.log")
        command = [sys.executable, "-m", "scrapy", "runspider", "spider.py", "-oitems.jsonl"]
        subprocess.run([*command, *(f"-s{each}" for each in settings)], cwd=tmp_path, timeout=300, check=True)

    rows, rejects = read_path(tmp_path / "scrapy.log", hash_columns=["size", "price", "notes"])
    paths = rows["url"].str.strip_prefix(site.url(""))
    assert rejects.is_empty()
    assert Counter(paths) == Counter([*site.paths(), "/private"])
    statuses = {"/sizes": 200, "/moved": 301, "/target": 200, "/refresh": 200, "/missing": 404, "/busy": 503}
    assert set(zip(paths, rows["status"], strict=True)) == {*statuses.items(), ("/cut", None), ("/private", None)}
    assert rows.filter(status=301)["location"].to_list() == [site.url("/target")]
    assert rows.filter(paths == "/private")["error"].to_list() == ["robots.txt forbids it"]
    exported, _ = read_path(tmp_path / "items.jsonl", hash_columns=["size", "price", "notes"])
    record = ["url", "content_hash", "extractor", "fields"]
    assert sorted(rows[record].drop_nulls().rows()) == sorted(exported[record].rows())
    assert exported.height == 2


def test_items_join_their_page_however_late_and_wherever_chunks_end(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARS", 20)
    monkeypatch.setattr(scrapy_log, "_ROWS_IN_A_FRAME", 1)
    log = "{'price': 'of an item before the log was rotated'}\n" + crawled()
    log += scraped("{'status': <Stock.IN: 1>,\n 'url': '/elsewhere'}\nprinted by the spider")
    log += scraped("{'price': -2, 'status': {'b', 'a'}}", "10:20:00")
    rows, _ = read_content(tmp_path, log, hash_columns=["price", "status"], timezone="Europe/Berlin")
    assert rows["url", "fetched_at", "status"].rows() == [(URL, datetime(2024, 3, 1, 9, tzinfo=UTC), 200)]
    assert json.loads(rows["fields"][0]) == {"price": [-2, None], "status": ['["a","b"]', "<Stock.IN: 1>"]}


@pytest.mark.parametrize("order", [[slice(2)], [0, 1], [1, 0]], ids=["together", "log first", "export first"])
@pytest.mark.parametrize(
    ("record", "time"),
    [("price", "09:59:58"), ("price", "10:00:00"), ("hash", "10:00:00.4"), ("none", "10:00:07"), ("hash", "10:00:00")],
)
def test_a_log_and_the_item_export_of_its_crawl_count_each_page_once(tmp_path, record, time, order):
    (tmp_path / "recrawl.toml").write_text('[ingest]\nhash_columns = ["price"]' * (record == "price"))
    home, charge = recrawl.Home(tmp_path), {} if record == "none" else {"api_cost": 5}
    for date, price in (("2024-03-01", 10), ("2024-03-02", 8)):
        files = [tmp_path / f"{date}.log", tmp_path / f"{date}.jsonl"]
        files[0].write_text((crawled() + scraped(str({"price": price}))).replace("2024-03-01", date))
        files[1].write_text(json.dumps({"url": URL, "scraped_at": f"{date} {time}", record: price} | charge))
        for some in order:
            home.ingest(files[some])
    assert home.query("SELECT sum(requests)::INT, sum(credits)::INT FROM spend").row(0) == (2, 10 if charge else 2)
    assert home.query("SELECT count(*) FROM fetches").item() == 2
    assert home.query("SELECT sum(changes)::INT FROM days").item() == (record != "none")
    if record == "price":
        told = home.query("SELECT DISTINCT old, new FROM changes WHERE kind = 'changed'")
        assert told.rows() == [('{"price":10}', '{"price":8}')]


def test_what_was_no_request_or_brought_no_whole_page(tmp_path):
    log = crawled(" ['cached']") + scraped("{'price': 1}") + crawled(method="POST")
    log += crawled(" ['dataloss']") + scraped("{'price': 1}") + line(f"Retrying <GET {URL}> (failed 1 times): empty")
    log += crawled() + scraped("{'token': 'SECRET', 'pri")
    log += line(f"Error downloading <GET {URL}>", level="ERROR") + "Traceback (most recent call last):\n"
    rows, rejects = read_content(tmp_path, log, hash_columns="price")
    assert rows["status", "error"].rows() == [
        (200, "the body is cut short"),
        (200, None),
        (None, "the download failed"),
    ]
    assert rejects["line", "reason"].rows() == [(1, "not a fetch"), (4, "not a fetch"), (10, "not a JSON object")]
    assert all(URL in content and "SECRET" not in content for content in rejects["content"])


def test_with_no_hash_columns_items_are_passed_over(tmp_path):
    rows, _ = read_content(tmp_path, crawled() + scraped("{'price': 1}"))
    assert (rows.height, "content_hash" in rows) == (1, False)


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (line(f"Error downloading <GET {URL}>", level="ERROR"), "LOG_LEVEL"),
        (crawled() + scraped("{'cost': 1}"), "no item has the field 'price'"),
    ],
    ids=["level", "field"],
)
def test_a_log_that_would_mislead_is_refused(tmp_path, log, message):
    with pytest.raises(RecrawlError, match=message):
        read_content(tmp_path, log, hash_columns="price")
