"""The built-in fetcher's part: kept bodies, and a home of the release that kept no text."""

import json
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from bodies import article, wall
from loopback import HTTP_TOML, Page, Site

from recrawl import Home


@pytest.fixture
def site():
    with Site() as site:
        yield site


def night(home, cli):
    home.plan(budget=50)
    cli("fetch")


def test_a_wall_never_replaces_a_kept_body_and_an_edit_does(tmp_path, site, cli):
    (tmp_path / "recrawl.toml").write_text(f"fetch.keep_bodies = true\n{HTTP_TOML}")
    home = Home(tmp_path)
    home.ingest(pl.DataFrame({"url": [site.url(f"/{n}") for n in range(3)]}), table="pages")
    for page, kept in ((article, ""), (wall, ""), (lambda n: article(n, "<p>New</p>"), "<p>New</p>")):
        site |= {f"/{n}": page(n) for n in range(3)}
        night(home, cli)
        assert {file.read_text() for file in tmp_path.glob("bodies/*/*") if file.suffix != ".json"} == {
            article(n, kept) for n in range(3)
        }
    assert home.query("FROM changes ORDER BY seq")["kind"].to_list() == ["new"] * 3 + ["changed"] * 3


OLD = '<div class="cookies">Accept?</div><h1>{}</h1><p>Limit: {}. Served at 10:00:0{}</p>'
# What release 0.1 gave for these.
FORMER = {
    "/same": (OLD.format("Same", 5, 1), OLD.format("Same", 5, 2), "content/2", "b14abb4ede71014bf45158038850926d"),
    "/edited": (
        OLD.format("Edited", 5, 1),
        OLD.format("Edited", 6, 2),
        "content/2",
        "ae85705a88d1c9ff98e11b309058cbf2",
    ),
    "/same.json": ('{"a": 1}', '{"a": 1}', "bytes/1", "6903fb303cd60ccb0a2b9c2592fa773b"),
    "/edited.json": ('{"b": 1}', '{"b": 2}', "bytes/1", "7239a0c5955c95f9aeb0eea662b00263"),
}


def test_the_upgrade_reports_the_pages_that_were_edited_and_no_others_and_reads_them_all(tmp_path, site, cli):
    (tmp_path / "recrawl.toml").write_text(HTTP_TOML)
    home, rows = Home(tmp_path), []
    for path, (before, after, extractor, content_hash) in FORMER.items():
        medium = "application/json" if path.endswith("json") else "text/html"
        site[path] = Page(after, content_type=medium, etag='"1"' if before == after else None)
        rows.append((site.url(path), content_hash, extractor, site[path].etag))
    old = pl.DataFrame(rows, ["url", "content_hash", "extractor", "etag"], orient="row")
    home.ingest(old.with_columns(status=200, fetched_at=datetime.now(UTC) - timedelta(days=9)))
    night(home, cli)
    changed = home.query("FROM changes WHERE kind = 'changed' ORDER BY url")["url"]
    assert changed.to_list() == [site.url("/edited"), site.url("/edited.json")]
    assert home.query("FROM documents").height == 4


def test_a_validator_tells_of_an_edit_where_only_hashes_of_two_extractors_are_logged(tmp_path):
    rows = [
        (f"https://a.example/{n}", f"2026-03-0{day}T00:00Z", f"{n}{day}", f"v{day}", f'"{n * day}"')
        for n in range(2)
        for day in (1, 2)
    ]
    home = Home(tmp_path)
    home.ingest(
        pl.DataFrame(rows, ["url", "fetched_at", "content_hash", "extractor", "etag"], orient="row").with_columns(
            status=200
        )
    )
    assert home.query("FROM changes WHERE kind = 'changed'")["url"].to_list() == ["https://a.example/1"]


def test_a_key_that_an_api_repeats_is_not_kept(tmp_path, site, cli, monkeypatch):
    monkeypatch.setenv("API_KEY", "s3cr3tvalue")
    rule = f'[[rules]]\nmatch = "{site.url("/a")}"\nfetch_url = "{site.url("/api")}?api_key=${{API_KEY}}"\n'
    (tmp_path / "recrawl.toml").write_text(f"{HTTP_TOML}\n{rule}")
    site["/api?api_key=s3cr3tvalue"] = json.dumps({"price": 5, "self": "s3cr3tvalue"})
    site["/b"] = '<a href="/file?token=s3cr3tvalue">File</a>'
    home = Home(tmp_path)
    home.ingest(pl.DataFrame({"url": [site.url("/a"), site.url("/b")]}), table="pages")
    night(home, cli)
    assert [("***" in text, "s3cr3t" in text) for text in home.query("FROM documents")["text"]] == [(True, False)] * 2
