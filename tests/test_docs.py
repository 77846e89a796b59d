"""The manual against the product: its examples run, it leaves nothing out, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys
import tomllib
from datetime import UTC, datetime
from typing import Annotated

import polars as pl
import pytest
import surface
from buckets import Proxy, new_bucket, reaching
from loopback import HTTP_TOML, Site
from manual import FENCE, PAGES, README, ROOT, block, every_page, manual, rows
from nights import api  # noqa: F401
from pydantic import TypeAdapter
from source_files import urlset

from recrawl import Settings
from recrawl.readers.columns import SPELLINGS

SETTINGS = dict(surface.settings())


def sections(text):
    """Each heading with the prose and tables under it."""
    parts = re.split(r"^#+ (.*)\n", FENCE.sub("", text), flags=re.MULTILINE)
    return list(zip(parts[1::2], parts[2::2], strict=True))


def first(row):
    return next(iter(row.values()))


def lines(start):
    """The commands of one of the README's blocks, each as its words."""
    return [shlex.split(each, comments=True) for each in re.split(r" && |\n", block(README, start).strip())]


def test_the_readmes_path_from_an_address(api, cli, tmp_path):  # noqa: F811
    with Site({"/a": "<title>Anvils</title><p>first</p>", "/b": "<title>Bolts</title><p>second</p>"}) as site:
        site["/sitemap.xml"] = urlset([site.url("/a"), site.url("/b")])
        settings = block(README, "budget = 200").replace("https://docs.example/", site.url("/"))
        assert [source.url for source in Settings(**tomllib.loads(settings)).sources] == [site.url("/")]
        (tmp_path / "recrawl.toml").write_text(settings + HTTP_TOML)
        *_, shown = (cli(*words[1:]).stdout for words in lines("recrawl run --fetch"))
    assert sorted(map(str.split, shown.splitlines()[2:])) == [[site.url("/a"), "Anvils"], [site.url("/b"), "Bolts"]]


SPIDER = """
import scrapy

class Shop(scrapy.Spider):
    name, start_urls = "shop", ["{}"]

    def parse(self, response):
        yield from response.follow_all(css="a", callback=self.parse_product)

    def parse_product(self, response):
        yield {{"price": response.css("b::text").get(), "stock": response.css("i::text").get()}}
"""
PROJECT = "SPIDER_MODULES = ['spider']\nTELNETCONSOLE_ENABLED = REMOTE_CONTROL_ENABLED = False\n"


def test_the_readmes_path_from_a_spider(cli, tmp_path):
    pytest.importorskip("scrapy")
    (tmp_path / "scrapy.cfg").write_text("[settings]\ndefault = settings")
    (tmp_path / "settings.py").write_text(PROJECT + block(README, "ADDONS"))
    with Site({f"/p/{number}": f"<b>{number}</b><i>in stock</i>" for number in range(5)}) as site:
        site["/"] = "".join(f'<a href="{path}">A product</a>' for path in site)
        (tmp_path / "spider.py").write_text(SPIDER.format(site.url("/")))
        for program, *words in lines("recrawl init"):
            if program == "scrapy":
                subprocess.run([sys.executable, "-m", program, *words], cwd=tmp_path, check=True, capture_output=True)
            else:
                shown = cli(*words).stdout
    assert shown.split()[-2:] == ["reported", "6"]
    assert len(site.paths()) == 2 * 6


def test_the_readmes_path_on_a_data_platform(api, cli):  # noqa: F811
    with Proxy() as proxy, reaching(proxy.server_port):
        bucket, urls = new_bucket(), [f"https://a.example/{number}" for number in range(20)]
        log = pl.DataFrame({"url": urls, "fetched_at": datetime.now(UTC), "status": 200, "content_hash": urls})
        (bucket / "logs/night.csv").write_bytes(log.write_csv().encode())
        settings = block(README, "budget = 50000").replace("s3://crawl", str(bucket))
        (bucket / "home/recrawl.toml").write_bytes(settings.encode())
        for words in lines("aws s3 cp recrawl.toml s3://crawl/home/")[1:]:
            cli(*(word.replace("s3://crawl", str(bucket)) for word in words[1:]))
        for name in ("plans/latest.parquet", "changes.parquet"):
            assert set(pl.read_parquet((bucket / name).read_bytes())["url"]) == set(urls)


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = pl.DataFrame({"url": "https://a.example/", "fetched_at": ["2024-03-01", "2024-03-02"], "status": 200})
    log.with_columns(content_hash="fetched_at").write_parquet("log.parquet")
    exec(block(manual("home.md"), "import polars"), found := {})
    assert (found["plan"].height, found["stats"]["changes"].item()) == (1, 1)
    exec(block(manual("home.md"), "import recrawl"), found)
    assert (found["lanes"].height, found["findings"]["name"].to_list()) == (1, ["late_logs"])


@every_page
def test_the_examples_of_settings_are_valid(page):
    for language, code in FENCE.findall(PAGES[page]):
        if language == "toml":
            Settings(**tomllib.loads(code))


def test_the_index_leads_to_every_command_and_flag():
    index = re.findall(r"^\| \[`(\w+)[^]]*\]\(([\w.]*)", dict(sections(manual("home.md")))["Commands"], re.MULTILINE)
    assert sorted(command for command, _ in index) == list(surface.commands())
    for command, page in index:
        text = manual(page or "home.md")
        assert f"recrawl {command}" in text
        for each in surface.commands()[command]:
            if each.param_type_name == "option" and each.name != "home":
                assert re.search(rf"{each.opts[0]}(?![\w-])", text), f"{page} lacks {command} {each.opts[0]}"


@pytest.mark.parametrize("name", SETTINGS)
def test_every_setting_has_a_row_with_its_default(name):
    field = SETTINGS[name]
    group, _, key = name.rpartition(".")
    stated = [
        row.get("default", "")
        for page, text in PAGES.items()
        if page.parent.name == "docs"
        for heading, body in sections(text)
        for row in rows(body)
        if (f"`{key}`" in first(row) and (f"[{group}" in heading + body if group else "setting" in row))
        or (f"`{name}`" in first(row) and group)
    ]
    assert stated
    if not field.is_required() and (default := field.get_default(call_default_factory=True)) not in (None, (), {}):
        literals = [cell.strip("`") for cell in stated if re.fullmatch(r'`?(".*"|[\d.]+|true|false|\[.*\])`?', cell)]
        read = TypeAdapter(Annotated[field.annotation, field]).validate_python
        assert [read(tomllib.loads(f"x = {literal}")["x"]) for literal in literals] == [default]


def test_every_view_and_column_is_described():
    described = {heading.strip("`"): body for heading, body in sections(manual("tables.md"))}
    described |= {first(row).strip("`"): row["columns"] for row in rows(described["Other views"])}
    described["plans"] += described["plan"]
    for view, columns in surface.columns().items():
        assert [column for column in columns if f"`{column}`" not in described[view]] == [], view


def test_every_spelling_of_a_column_is_listed_in_order():
    for column, others in SPELLINGS.items():
        assert f"| {column} | {', '.join(others.split())} |" in manual("ingest.md")


@every_page
def test_links_resolve(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", FENCE.sub("", PAGES[page])):
        name, _, anchor = link.partition("#")
        target = (page.parent / name).resolve() if name else page
        assert target.exists(), link
        if anchor:
            headings = [heading.lower() for heading, _ in sections(PAGES[target])]
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings], link


def test_the_readme_lists_every_page():
    assert [page for page in PAGES if page.parent.name == "docs" and f"({page.relative_to(ROOT)})" not in README] == []
