"""The manual against the product: its commands run, it leaves nothing out, and its links lead somewhere."""

import re
import shlex
import tomllib
from pathlib import Path
from typing import Annotated

import polars as pl
import pytest
import surface
from loopback import HTTP_TOML, Site
from nights import api, latest  # noqa: F401
from pydantic import TypeAdapter
from source_files import urlset

from recrawl import Settings
from recrawl.readers.columns import SPELLINGS

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
README = PAGES[ROOT / "README.md"]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
SETTINGS = dict(surface.settings())
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)


def manual(name):
    return PAGES[ROOT / "docs" / name]


def block(text, start):
    [found] = [code for _, code in FENCE.findall(text) if code.startswith(start)]
    return found


def sections(text):
    """Each heading with the prose and tables under it."""
    parts = re.split(r"^#+ (.*)\n", FENCE.sub("", text), flags=re.MULTILINE)
    return list(zip(parts[1::2], parts[2::2], strict=True))


def rows(text):
    """The rows of the tables in a text, each as a dict from its table's headings to its cells."""
    for table in re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE):
        head, _, *body = ([cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in table.splitlines())
        yield from (dict(zip(head, cells, strict=True)) for cells in body)


def first(row):
    return next(iter(row.values()))


def run(cli, code):
    """Carry out a block's lines, all of which must be recrawl's, and give what they print."""
    commands = [shlex.split(line, comments=True) for line in code.splitlines()]
    assert {command[0] for command in commands} == {"recrawl"}
    return [cli(*command[1:]).stdout for command in commands]


def test_the_readmes_first_commands_run(api, cli, tmp_path):  # noqa: F811
    run(cli, block(README, "recrawl demo"))
    _, _, queried, _ = run(cli, block(README, "recrawl ingest"))
    plan = latest(tmp_path / "my-crawl")
    assert plan.height == 500
    assert plan["url"][4] in queried
    assert (tmp_path / "my-crawl/report.html").stat().st_size


def test_the_readmes_crawl_with_no_logs_runs(api, cli, tmp_path):  # noqa: F811
    with Site({"/a": "<p>first</p>", "/b": "<p>second</p>"}) as site:
        site["/sitemap.xml"] = urlset([site.url("/a"), site.url("/b")])
        settings = block(README, "budget").replace("https://docs.example/", site.url("/"))
        assert [source.url for source in Settings(**tomllib.loads(settings)).sources] == [site.url("/sitemap.xml")]
        (tmp_path / "recrawl.toml").write_text(settings + HTTP_TOML)
        run(cli, block(README, "recrawl run"))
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
def test_examples_use_only_what_exists(page):
    flags = {name: {flag for each in given for flag in each.opts} for name, given in surface.commands().items()}
    for language, code in FENCE.findall(PAGES[page]):
        if language == "toml":
            Settings(**tomllib.loads(code))
        for command, rest in re.findall(r"(?:^|\$ |&& )recrawl (\w+)([^|&#\n]*)", code, re.MULTILINE):
            assert set(re.findall(r"(?<= )--[a-z-]+", rest)) <= flags[command]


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
        for text in PAGES.values()
        for heading, body in sections(text)
        for row in rows(body)
        if (f"`{key}`" in first(row) and (f"[{group}" in heading + body if group else "setting" in row))
        or (f"`{name}`" in first(row) and group)
    ]
    assert stated
    if not field.is_required() and (default := field.get_default(call_default_factory=True)) not in (None, (), {}):
        literals = [cell.strip("`") for cell in stated if re.fullmatch(r'`?(".*"|[\d.]+|true|false)`?', cell)]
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
    assert [page.name for page in PAGES if page.parent.name == "docs" and f"(docs/{page.name})" not in README] == []
