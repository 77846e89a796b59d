"""The manual against the product: its examples run, it leaves nothing out, and its links lead somewhere."""

import re
import tomllib
from typing import Annotated

import polars as pl
import pytest
import surface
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


def test_the_readmes_crawl_with_no_logs_runs(api, cli, tmp_path):  # noqa: F811
    with Site({"/a": "<p>first</p>", "/b": "<p>second</p>"}) as site:
        site["/sitemap.xml"] = urlset([site.url("/a"), site.url("/b")])
        settings = block(README, "budget").replace("https://docs.example/", site.url("/"))
        assert [source.url for source in Settings(**tomllib.loads(settings)).sources] == [site.url("/")]
        (tmp_path / "recrawl.toml").write_text(settings + HTTP_TOML)
        cli(*block(README, "recrawl run").split()[1:])
    assert sorted(path.read_text() for path in tmp_path.glob("bodies/*/*.body")) == [site["/a"], site["/b"]]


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
