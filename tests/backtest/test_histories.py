"""The benchmarks' histories, built from repositories that the tests make."""

import json
from dataclasses import replace
from datetime import timedelta

import polars as pl
import pytest
from replays.git import Repository
from replays.history import History, read_all
from replays.layouts import BuiltSite, FilePerPage, Page, RecordPerPage, build
from replays.pinned import Pin
from repositories import START, Repo

from recrawl.errors import RecrawlError

MARKDOWN = FilePerPage(r"(?P<path>.+)\.(md|txt)", "a")


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "repo")


def built(repo, layout=MARKDOWN, days=30):
    return build("a", Repository(repo.path), layout, "HEAD", days)


def rows(table):
    """With URLs as paths, and times as days."""
    days = (pl.col(pl.Datetime("us", "UTC")) - START).dt.total_hours() / 24
    return table.with_columns(days, pl.col("url").str.strip_prefix("https://a.example/")).rows()


def test_files_are_born_change_and_go(repo):
    repo.commit(-3, {"docs/é b.md": "1", "moves.txt": "1", "goes.md": "1", "back.md": "1", "run.sh": "1"})
    repo.commit(-2.5, {"docs/é b.md": "before the window"})
    repo.commit(1.5, {"docs/é b.md": "22", "moves.txt": None, "moves.md": "1", "back.md": None, "run.sh": "2"})
    repo.commit(2.5, {})
    repo.commit(3.5, {"goes.md": None, "back.md": "333", "new.md": "1"})
    repo.commit(6.5, {"new.md": "after the window"})
    history = built(repo, days=6)
    assert (history.start, history.end, history.sitemap) == (START, START + timedelta(days=6), None)
    assert rows(history.pages) == [
        ("back", "top", 0, None, 3),
        ("docs/%C3%A9%20b", "docs", 0, None, 2),
        ("goes", "top", 0, 3.5, 1),
        ("moves", "top", 0, None, 1),
        ("new", "top", 3.5, None, 1),
    ]
    assert rows(history.changes) == [("back", 3.5), ("docs/%C3%A9%20b", 1.5)]


def test_a_change_is_made_when_it_reaches_the_branch(repo):
    repo.commit(-0.5, {"a.md": "1", "b.md": "1"})
    repo.git("checkout", "-qb", "draft")
    repo.commit(1.5, {"a.md": "2"})
    repo.commit(2.5, {"a.md": "3"})
    repo.git("checkout", "-q", "main")
    repo.git("merge", "-q", "--no-ff", "-m", "merge", "draft", day=4.5)
    repo.commit(3.5, {"b.md": "by a slow clock"})
    repo.commit(6, {})
    assert rows(built(repo).changes) == [("a", 4.5), ("b", 4.5)]


def test_a_broken_poll_changes_no_record(repo):
    polls = [{"x": 1, "y": 1}, {"x": 2, "y": 1}, "{", {}, None, {"y": 1, "x": 2}, {"y": 2}, {"y": 3}]
    for day, poll in enumerate(polls):
        repo.commit(day - 0.5, {"all.json": json.dumps(poll) if isinstance(poll, dict) else poll})
    layout = RecordPerPage("all.json", lambda poll: {f"https://a.example/{k}": Page("p", v) for k, v in poll.items()})
    history = built(repo, layout)
    assert rows(history.changes) == [("x", 0.5), ("y", 5.5)]
    assert rows(history.pages) == [("x", "p", 0, 5.5, None), ("y", "p", 0, None, None)]


@pytest.mark.parametrize("root", ["https://real.example/", "https://real.example/project/"])
def test_a_built_site_changes_with_its_text_and_keeps_its_lastmods(repo, root):
    def deploy(day, text, lastmods):
        html = f"<nav>built on {day}</nav><p>%s</p><script>{day}</script>"
        entries = "".join(f"<url><loc>{root}{k}</loc><lastmod>{v}</lastmod></url>" for k, v in lastmods.items())
        pages = {"out/index.html": html % "home", "out/b/index.html": html % text, "out/unlisted.html": html % day}
        repo.commit(day, pages | {"out/sitemap.xml": f"<urlset>{entries}</urlset>"})

    deploy(-0.5, "old", {"": "2020-01-01", "b/": "2020-01-01", "no-file": "2020-01-01"})
    deploy(1.5, "new", {"": "2020-01-02", "b/": "2020-01-01"})
    repo.commit(2.5, {"out/sitemap.xml": f"<urlset><url><loc>{root}</loc></url><url>"})
    deploy(3.5, "new", {"": "2020-01-02"})
    repo.commit(5, {})
    history = built(repo, BuiltSite("out/sitemap.xml", "a"))
    assert rows(history.changes) == [("b/", 1.5)]
    first, second = "2020-01-01T00:00:00+00:00", "2020-01-02T00:00:00+00:00"
    entries = [("", 0, first, True), ("", 1.5, second, True), ("b/", 0, first, True), ("b/", 3.5, None, False)]
    assert rows(history.sitemap) == entries


def test_a_pin_is_cloned_once_and_at_its_commit(repo, tmp_path, monkeypatch):
    repo.commit(-0.5, {"a.md": "1"})
    repo.commit(1.5, {"a.md": "2"})
    pin = Pin("owner/name", repo.git("rev-parse", "HEAD"), "MIT", "pages", MARKDOWN, f"{START:%Y-%m}-10", 9)
    repo.commit(2.5, {"a.md": "3"})
    settings = {"COUNT": "1", "KEY_0": f"url.{repo.path}.insteadOf", "VALUE_0": "https://github.com/owner/name.git"}
    for name, value in settings.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    assert rows(pin.history("a", tmp_path).changes) == [("a", 1.5)]
    repo.path.rename(tmp_path / "elsewhere")
    assert pin.history("a", tmp_path).about == {"source_repo": "owner/name", "commit": pin.commit, "licence": "MIT"}
    with pytest.raises(RecrawlError, match="git fetch failed"):
        replace(pin, days=8).history("a", tmp_path)


def test_a_folder_is_read_back_or_refused(repo, tmp_path):
    repo.commit(-0.5, {"a.md": "1"})
    repo.commit(1.5, {"a.md": "2"})
    repo.commit(3, {})
    history, folder = built(repo), tmp_path / "all" / "traces" / "a"
    history.write(folder)
    [read] = read_all(tmp_path / "all")
    assert (read.name, read.start, read.end, read.about) == ("a", history.start, history.end, history.about)
    assert read.pages.equals(history.pages) and read.changes.equals(history.changes)
    for broken, message in [
        ({"pages": pl.concat([history.pages] * 2)}, "each URL once"),
        ({"pages": history.pages.drop("gone_at")}, "is not a history.*gone_at"),
        ({"changes": history.changes.with_columns(url=pl.lit("https://b.example/"))}, "needs a URL of pages"),
    ]:
        replace(history, **broken).write(folder)
        with pytest.raises(RecrawlError, match=message):
            History.read(folder)
