"""The record holds what was logged, once, and one gate keeps out what was forgotten or taken down."""

import json
import sqlite3
from datetime import timedelta

import polars as pl
import pytest
from crawls import day, urls
from loopback import HTTP_TOML, Site, redirect

import recrawl

PAGES = urls("a.example", 4)


def rows(days, pages=PAGES, **more):
    """With times that state no zone."""
    return [
        {"url": url, "fetched_at": f"{day(when + 0.5):%F %T}", "status": 200, "price": 10, "stock": 1, "hash": url}
        | more
        for when in days
        for url in pages
    ]


class Log:
    """A file or a table, which is written anew and ingested from its folder, as a cron job would."""

    def __init__(self, root, kind):
        self.kind, self.root, self.path = kind, root, root / "logs" / f"log.{kind}"
        self.path.parent.mkdir()
        self.home = recrawl.Home(root)

    def configure(self, text):
        (self.root / "recrawl.toml").write_text(text)

    def becomes(self, given):
        frame = pl.DataFrame(given, infer_schema_length=None)
        if self.kind == "sqlite":
            self.path.unlink(missing_ok=True)
            with sqlite3.connect(self.path) as db:
                db.execute(f"CREATE TABLE fetches ({', '.join(frame.columns)})")
                db.executemany(f"INSERT INTO fetches VALUES ({', '.join('?' * frame.width)})", frame.rows())
        elif self.kind == "delta":
            pytest.importorskip("deltalake").write_deltalake(self.path, frame, mode="overwrite")
        else:
            getattr(frame, f"write_{self.kind}")(self.path)
        self.home.ingest(self.path if self.kind == "sqlite" else self.path.parent)
        return self.counts()

    def counts(self):
        """The fetches in the record, and the requests in the ledger."""
        return self.home.query("SELECT count(*), (SELECT sum(requests) FROM spend) FROM fetches").row(0)


@pytest.mark.parametrize("kind", ["csv", "parquet", "sqlite", "delta"])
def test_a_log_that_grows_under_new_settings_adds_only_its_new_rows(tmp_path, kind):
    log = Log(tmp_path, kind)
    settings = ['hash_columns = ["price"]', 'hash_columns = ["price", "stock"]', 'timezone = "Asia/Tokyo"', ""]
    for nights, text in enumerate(settings, 1):
        log.configure(f"[ingest]\n{text}")
        assert log.becomes(rows(range(nights))) == (4 * nights, 4 * nights)
    assert log.home.query("SELECT DISTINCT kind FROM changes").item() == "new"


def test_an_export_that_overlaps_another_under_new_settings_adds_only_its_new_rows(tmp_path):
    log = Log(tmp_path, "csv")
    log.becomes(rows(range(3)))
    log.configure('[ingest]\nhash_columns = ["price"]\ntimezone = "America/New_York"')
    log.path = log.path.with_stem("next")
    assert log.becomes(rows(range(1, 4))) == (16, 16)


@pytest.mark.parametrize("kind", ["csv", "sqlite"])
def test_retries_in_one_second_are_each_billed_once(tmp_path, kind):
    log, retry = Log(tmp_path, kind), rows([0], PAGES[:1], status=503, hash=None, credits=5)
    for tries in (2, 3):
        assert log.becomes(retry * tries + rows([0], PAGES[1:2], credits=None) * 2) == (tries + 1, tries + 1)
    log.home.ingest(pl.DataFrame(retry * 3))
    assert log.home.query("SELECT sum(credits), sum(estimated_credits) FROM spend").row(0) == (16, 1)


@pytest.mark.parametrize("kind", ["sqlite", "delta"])
@pytest.mark.parametrize("wrong", [slice(0, 1), slice(5, 6), slice(11, 12), slice(None)])
def test_a_corrected_time_makes_no_second_fetch(tmp_path, kind, wrong):
    log, given = Log(tmp_path, kind), rows(range(3))
    log.becomes(given)
    for row in given[wrong]:
        row["fetched_at"] = row["fetched_at"].replace(" 12:", " 14:")
    assert log.becomes(given + rows([3])) == (16, 16)
    times = log.home.query("SELECT strftime(fetched_at, '%Y-%m-%d %H:%M:%S') FROM fetches").to_series()
    assert sorted(times) == sorted(row["fetched_at"] for row in given + rows([3]))


@pytest.mark.parametrize("kind", ["csv", "sqlite", "delta"])
def test_a_fetch_that_the_log_drops_stays(tmp_path, kind):
    log, seen = Log(tmp_path, kind), set()
    for days in ([3, 4, 5], [3, 5, 6], [6, 7], [8], [9], [0, 2], [1]):
        seen |= set(days)
        assert log.becomes(rows(days)) == (4 * len(seen), 4 * len(seen))


def test_long_fields_are_cut_and_the_short_ones_kept(tmp_path):
    fields = {f"note {number}": "x" * 300 for number in range(100)} | {"price": 11}
    recrawl.Home(tmp_path).ingest(pl.DataFrame(rows([0], PAGES[:1], fields=json.dumps(fields))))
    kept = recrawl.Home(tmp_path).query("SELECT new FROM changes").item()
    assert json.loads(kept)["price"] == 11 and len(kept) <= 16_384


def test_rows_older_than_retention_are_told_of_once_and_only_if_they_are_new(tmp_path, caplog):
    log = Log(tmp_path, "csv")
    log.configure('[storage]\nkeep_fetches = "3d"')
    for days, warnings in (([0, 2, 9], 0), ([0, 2, 9, 10], 0), ([0, 1, 2, 9, 10], 1), ([0, 1, 2, 9, 10, 11], 1)):
        log.becomes(rows(days))
        assert caplog.text.count("keep_fetches") == warnings


@pytest.mark.parametrize("what", [["logs/log.csv"], ["--since", day(0).isoformat()]], ids=["file", "span"])
def test_forgotten_rows_stay_out_and_stay_billed_until_their_file_is_named(tmp_path, cli, what):
    log = Log(tmp_path, "csv")
    log.becomes(rows(range(2)))
    cli("forget", *what)
    assert "name the file" in cli("ingest", "logs").stderr
    assert log.counts() == (0, 8)
    assert log.becomes(rows(range(3))) == (4, 12)
    log.home.ingest(log.path)
    assert log.counts() == (12, 12)
    assert log.home.query("SELECT count(*) FROM spend WHERE host IS NULL").item() == 0


@pytest.mark.parametrize("name", ["log", "mended"])
def test_the_mended_copy_of_a_forgotten_file_comes_in_and_is_billed_once(tmp_path, cli, name):
    log = Log(tmp_path, "csv")
    log.becomes(rows([0]) + rows([1], hash="wrong"))
    cli("forget", "logs/log.csv")
    log.path = log.path.with_stem(name)
    assert log.becomes(rows(range(2))) == (8, 8)


def test_a_takedown_covers_every_port_and_later_fetches_are_still_billed_once(tmp_path, cli):
    log, theirs = Log(tmp_path, "csv"), ["https://shop.example:8443/a", "http://shop.example/b"]
    log.becomes(rows([0], PAGES + theirs))
    cli("forget", "--match", "shop.example/*")
    for nights in (2, 3):
        assert log.becomes(rows(range(nights), PAGES + theirs)) == (4 * nights, 6 * nights)


@pytest.mark.parametrize(
    ("pattern", "left"),
    [
        ("*/p/1", 3),
        ("/p/*", 0),
        ("a.example/p/1*1", 4),
        ("https://*.example/*/2", 3),
        ("a.example/p", 4),
        ("*e*e*3", 3),
    ],
)
def test_what_a_pattern_takes_down(tmp_path, cli, pattern, left):
    log = Log(tmp_path, "csv")
    cli("forget", "--match", pattern)
    assert log.becomes(rows([0])) == (left, 4)


def test_a_takedown_reaches_long_rejects_and_redirects_that_retention_summed_up(tmp_path, cli):
    log, person = Log(tmp_path, "ndjson"), "https://b.example/people/1"
    log.configure('[storage]\nkeep_fetches = "3d"')
    led = rows([0], ["https://a.example/go"], final_url=person, fields='{"name": "PRIVATE"}')
    bad = [
        {"error": f"{word} " * 900, "url": url, "fetched_at": "soon"}
        for word, url in (("PRIVATE", person), ("ours", PAGES[0]))
    ]
    log.becomes(bad + led + rows(range(9)))
    cli("forget", "--match", "b.example/people/*")
    cli("rebuild")
    assert "ours" in log.home.query("SELECT content FROM rejects").item()
    read = {".parquet": pl.read_parquet, ".arrow": pl.read_ipc}
    assert not [file for file in tmp_path.rglob("part-*") if "PRIVATE" in read[file.suffix](file).write_ndjson()]


def test_no_redirect_leads_into_a_site_that_was_taken_down(tmp_path, cli):
    with Site() as removed, Site({path: redirect(removed.url(path)) for path in ("/page", "/sitemap.xml")}) as other:
        (tmp_path / "recrawl.toml").write_text(f'sources = ["{other.url("/sitemap.xml")}"]\n{HTTP_TOML}')
        home = recrawl.Home(tmp_path)
        home.ingest(pl.DataFrame({"url": [other.url("/page")]}), "pages")
        for command in (["forget", "--match", removed.url("/*")], ["poll"], ["plan", "--budget", 9], ["fetch"]):
            cli(*command)
    assert not removed.requests and {"/page", "/sitemap.xml"} <= set(other.paths())


def test_every_figure_of_bytes_counts_a_download_of_unknown_size_alike(tmp_path):
    home = recrawl.Home(tmp_path)
    home.ingest(pl.DataFrame(rows(range(3), PAGES[:2], bytes=50_000) + rows(range(3), PAGES[2:], bytes=None)))
    assert home.query("SELECT sum(bytes), sum(estimated_bytes) FROM spend").row(0) == (600_000, 300_000)
    assert home.query("SELECT sum(bytes) FROM waste").item() == 600_000
    assert home.plan(day(3), "600kB/week").is_empty()
    assert home.plan(day(2.6), "200kB", remaining=True).is_empty()


def test_a_new_price_shows_in_the_next_query(tmp_path):
    log = Log(tmp_path, "csv")
    log.becomes(rows([0]))
    log.configure("[costs]\ncredits = 3")
    assert log.home.query("SELECT sum(credits), sum(estimated_credits) FROM spend").row(0) == (12, 12)


@pytest.mark.parametrize("settings", ["", '[storage]\nkeep_fetches = "2d"\nkeep_plans = "1d"'])
def test_a_visit_counts_once_against_an_allowance_whether_or_not_it_is_reported(tmp_path, settings):
    log, bought = Log(tmp_path, "csv"), 0
    log.configure(settings)
    log.becomes(rows(range(-4, 0), urls("a.example", 12)))
    for night in range(7):
        plan = log.home.plan(day(night) + timedelta(hours=1), "70/week")
        bought += plan.height
        if night not in (1, 2):
            log.becomes(rows([night], plan["url"]))
    assert bought == 70


def test_the_views_the_feed_and_the_model_agree_on_a_notice(tmp_path):
    home, pages = recrawl.Home(tmp_path), urls("a.example", 12)
    home.ingest(pl.DataFrame(rows(range(3), pages) + rows([3], pages, hash="back soon")))
    home.ingest(pl.DataFrame(rows([4], pages[1:]) + rows([4], pages[:1], hash="edited")))
    home.plan(day(5), 5)
    counts = [
        "count(*) FROM fetches WHERE outcome = 'changed'",
        "sum(changes) FROM days",
        "sum(changes) FROM url_stats",
        "count(*) FROM changes WHERE kind = 'changed'",
    ]
    assert [home.query(f"SELECT {count}").item() for count in counts] == [1] * 4
