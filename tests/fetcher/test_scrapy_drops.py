import gzip
import json
import subprocess
import sys
from collections import Counter

import pytest
from loopback import Page, redirect

pytest.importorskip("scrapy")

SPIDER = """
import scrapy

class Spider(scrapy.Spider):
    name, allowed_domains = "drops", ["127.0.0.1"]
    custom_settings = {"DOWNLOADER_MIDDLEWARES": {"recrawl.scrapy.FetchLog": 585}}

    async def start(self):
        for url in self.urls.split():
            yield scrapy.Request(url)

    def parse(self, response):
        pass
"""


def test_responses_that_scrapy_drops_are_logged_too(site, tmp_path):
    gzipped = {"Content-Encoding": "gzip"}
    site |= {
        "/page": "<p>text</p>",
        "/seen": redirect("/page"),
        "/away": redirect(f"http://localhost:{site.port}/away", 302),
        "/loop": redirect("/back"),
        "/corrupt": Page(b"not gzip", headers=gzipped),
        "/half": Page(gzip.compress(str([*range(9000)]).encode())[:9000], headers=gzipped),
    }
    urls = " ".join(map(site.url, site))
    site["/back"] = redirect("/loop")
    (tmp_path / "spider.py").write_text(SPIDER)
    quiet = ["-sTELNETCONSOLE_ENABLED=0", "-sREMOTE_CONTROL_ENABLED=0", "--nolog"]
    command = [sys.executable, "-m", "scrapy", "runspider", "spider.py", f"-aurls={urls}", *quiet]
    subprocess.run(command, cwd=tmp_path, timeout=120, check=True)

    rows = [*map(json.loads, (tmp_path / "fetches.jsonl").read_text().splitlines())]
    assert Counter(row["url"] for row in rows) == Counter(map(site.url, site.paths()))
    found = {row["url"].split("/")[-1]: (row["status"], row.get("location"), row["error"]) for row in rows}
    assert found == {
        "page": (200, None, None),
        "seen": (301, site.url("/page"), None),
        "away": (302, f"http://localhost:{site.port}/away", None),
        "loop": (301, None, "a loop of redirects"),
        "back": (301, None, "a loop of redirects"),
        "corrupt": (200, None, "the gzip body is corrupt"),
        "half": (200, None, "the gzip body is cut short"),
    }
    assert [row["url"] for row in rows if row.get("content_hash")] == [site.url("/page")]
