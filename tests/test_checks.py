"""Each fault of a running crawl raises its check, and `recrawl.Home` gives a program what the commands give."""

import re
from datetime import datetime, timedelta
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pytest
from crawls import Crawl, daily, day, fetch, frame, urls
from polars.testing import assert_frame_equal
from source_files import urlset

import recrawl
from recrawl.steps.poll import poll
from recrawl.store import check_log
from recrawl.store.home import Home

A, B = urls("a.example", 100), urls("b.example", 100)
LOG = frame(daily(A + B, 9, every=8))


@pytest.fixture
def home(tmp_path):
    made = recrawl.Home(tmp_path)
    made.ingest(LOG)
    made.plan(day(8.9), 200)
    return made


def found(home):
    return home.check().select("severity", "name", "subject").rows()


def night(pages, when=9, **changes):
    return [row | changes for row in daily(pages, [when], every=8)]


NOISY = [fetch(url, 9, content="noise") for url in B]
RETRIED = [row for when in (9, 9.1, 9.2) for row in night(A + B, when)]
NIGHTS = {
    "healthy": (night(A + B), []),
    "blocked": (night(A) + night(B, status=403, content_hash=None), [("error", "host_incident", "b.example")]),
    "half done": (night(A + B[:40]), [("warning", "unreported", "b.example")]),
    "noisy hash": (night(A) + NOISY, [("warning", "change_jump", "b.example")]),
    "fetched thrice": (RETRIED, [("error", "overspent", None)]),
    "a bad row": ([*night(A + B), fetch("nonsense", 9)], [("warning", "rejected_rows", "python 2")]),
}


@pytest.mark.parametrize(("log", "expected"), NIGHTS.values(), ids=NIGHTS)
def test_a_night_raises_its_own_check_and_no_other(home, log, expected):
    home.ingest(frame(log))
    for _ in range(2):
        home.plan(day(9.9), 200)
        assert found(home) == expected


def test_a_plan_that_picks_the_stale_pages_and_is_carried_out_at_once_raises_no_jump(tmp_path):
    (tmp_path / "recrawl.toml").write_text('objective = "changes"')
    home, lively = recrawl.Home(tmp_path), A[:40]
    home.ingest(frame(daily(lively, 20, every=1) + daily(urls("a.example", 400)[40:], 20, every=100)))
    visits = home.plan(day(20), 40)["url"]
    home.ingest(frame([fetch(url, 20.001, content="new") for url in visits if url in lively]))
    home.plan(day(20.002), 40)
    assert "change_jump" not in home.check()["name"]


def test_late_logs_become_an_error_and_each_run_is_kept(home):
    for when in (9.9, 10.9):
        home.plan(day(when), 200)
    kept = home.query("SELECT as_of, name, severity FROM checks ORDER BY as_of").rows()
    assert kept == [(day(9.9), "late_logs", "warning"), (day(10.9), "late_logs", "error")]


def test_runs_that_have_stopped_are_an_error_until_the_next_plan(home, tmp_path, monkeypatch):
    class Later(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + timedelta(days=3)

    assert found(home) == []  # though its plan is as of long ago
    monkeypatch.setattr(check_log, "datetime", Later)
    home.ingest(frame(night(A + B)))
    assert found(home) == [("error", "stopped", None)]
    (tmp_path / "recrawl.toml").write_text('cycle = "7d"')
    assert found(home) == []
    (tmp_path / "recrawl.toml").write_text("")
    home.plan(day(9.9), 200)
    assert found(home) == []


def test_a_bad_file_is_told_until_its_run_is_over_or_it_is_mended(home, tmp_path):
    logs = [tmp_path / "a.csv", tmp_path / "b.csv"]
    for log in logs:
        log.write_text("nothing,of,use\n1,2,3\n")
    with pytest.raises(recrawl.RecrawlError, match=r"a\.csv"):
        home.ingest([*logs, tmp_path / "mistyped.csv"])
    frame(night(A + B)).write_csv(logs[0])
    home.ingest(logs[0])
    assert found(home) == [("error", "bad_file", str(logs[1]))]
    home.plan(day(9.9), 200)
    assert found(home) == [("error", "bad_file", str(logs[1]))]
    home.plan(day(9.95), 200)
    assert found(home) == []


def test_a_source_that_stays_broken_becomes_an_error(tmp_path):
    (sitemap := tmp_path / "sitemap.xml").write_text("<html>Moved</html>")
    (tmp_path / "recrawl.toml").write_text('sources = ["sitemap.xml"]')
    home, told = recrawl.Home(tmp_path), []
    for night in range(4):
        if night == 3:
            sitemap.write_text(urlset(A[:3]))
        poll(Home.open(tmp_path), force=True)
        home.plan(budget=5)
        told += [[severity for severity, name, _ in found(home) if name == "broken_source"]]
    assert told == [["warning"], ["warning"], ["error"], []]


def test_an_error_can_fail_the_run_after_its_plan_is_written(home, tmp_path, cli):
    (tmp_path / "recrawl.toml").write_text("fail_on_error = true")
    home.plan(day(9.9), 200)
    with pytest.raises(recrawl.RecrawlError, match="late_logs"):
        home.plan(day(10.9), 7)
    assert pl.read_parquet(tmp_path / "plans/latest.parquet").height == 7
    checked = cli("check", ok=False)
    assert checked.returncode == 3 and "the logs may be late" in checked.stdout


def test_every_check_is_documented():
    root = Path(__file__).parents[1]
    code = "".join(file.read_text() for folder in ("src", "transforms") for file in (root / folder).rglob("*.py"))
    names = set(re.findall(r'\bCheck\(\s*"(\w+)"', code))
    assert len(names) > 20
    assert [name for name in names if f"`{name}`" not in (root / "docs/checks.md").read_text()] == []


@pytest.mark.parametrize(
    "convert",
    [pl.DataFrame.to_arrow, lambda log: pa.table(log).to_reader(), lambda log: duckdb.connect().from_arrow(log)],
    ids=["table", "stream", "duckdb"],
)
def test_any_arrow_table_and_a_time_as_text_give_the_same_plan(tmp_path, convert):
    polars, other, home = recrawl.Planner(), recrawl.Planner(), recrawl.Home(tmp_path)
    polars.observe(LOG)
    other.observe(convert(LOG))
    home.ingest(convert(LOG))
    plan = polars.plan(day(10), 20)
    assert_frame_equal(other.plan("2026-03-12", 20), plan)
    assert_frame_equal(home.plan("2026-03-12T01:00:00+01:00", 20), plan)


def test_bad_arguments_are_named(tmp_path):
    home = recrawl.Home(tmp_path)
    calls = {
        "not dict": lambda: home.ingest({"url": A}),
        "did you mean 'pages'": lambda: home.ingest(LOG, "page"),
        "'soon' is not a time": lambda: home.plan("soon", 5),
        "500 is not a time": lambda: home.plan(500),
        "policy": lambda: home.plan(budget=5, policy="best"),
    }
    for words, call in calls.items():
        with pytest.raises(recrawl.RecrawlError, match=words):
            call()


def test_settings_that_match_no_url_are_pointed_out(home, tmp_path):
    (tmp_path / "recrawl.toml").write_text(f"""
        rules = [
            {{ match = ["{A[57]}", "/nowhere/*"], tier = "Used" }},
            {{ match = "b.example/*", fetch_url = "https://vendor.example/?url={{url}}" }},
        ]
        sources = ["https://feeds.example/sitemap.xml"]
        tiers = {{ used = {{ value = 2 }}, unused = {{ value = 3 }} }}
        fetch.extract = {{ "*" = {{ css = "p" }}, product = {{ css = "p" }} }}
        http.host_headers = {{ "c.example" = {{ Cookie = "a=1" }}, "vendor.example" = {{ Cookie = "a=1" }} }}
        [hosts]
        "*" = {{ max_visits = 500 }}
        "a.example" = {{ max_visits = 500 }}
        "www.a.example" = {{ max_visits = 5 }}
        "feeds.example" = {{ delay = "1s" }}
        "cdn.example" = {{}}
    """)
    home.ingest(frame(night(A + B)))
    home.plan(day(9.9), 200)
    said = dict(home.check().filter(name="unmatched_setting").select("subject", "message").rows())
    assert sorted(said) == ["/nowhere/*", "c.example", "product", "unused", "www.a.example"]
    assert said["www.a.example"] == "hosts: the host 'www.a.example' matches no known URL; did you mean 'a.example'?"


@pytest.mark.parametrize(("extractor", "found"), [("raw-bytes", 1), ("mine", 0)])
def test_digests_of_whole_bodies_are_pointed_out(tmp_path, extractor, found):
    crawl = Crawl(tmp_path)
    crawl.ingest(daily(urls("a.example", 3), 3, extractor=extractor))
    crawl.plan(3, 2)
    assert crawl.query("FROM checks WHERE name = 'raw_digests'").height == found
