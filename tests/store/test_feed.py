"""The feed of changes, as a consumer sees it."""

import json
import shutil
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from crawls import PAGE, Crawl, daily, day, fetch, frame, planner, random_log, urls
from polars.testing import assert_frame_equal

from recrawl import RecrawlError
from recrawl.content import reading
from recrawl.ingest.inputs import ingest
from recrawl.report.page import write_report
from recrawl.runner import Runner
from recrawl.settings.fetching import Extract
from recrawl.state import compaction, feed, update
from recrawl.steps import rebuild as repair
from recrawl.steps.forget import forget
from recrawl.store import restores, views
from recrawl.transforms.history.identity import in_order

PAGES = urls("a.example", 20)
PRICES = '[ingest]\nhash_columns = ["price"]'


@pytest.fixture
def crawl(tmp_path):
    return Crawl(tmp_path)


def rebuild(crawl):
    repair.rebuild(crawl.home, Runner(crawl.home.settings.compute))


def forgotten(crawl, since, until):
    forget(crawl.home, [], (day(since), day(until)), None, Runner(crawl.home.settings.compute))


def told(crawl, after=0):
    return crawl.home.scan("changes").filter(pl.col("seq") > after).sort("seq").collect()


def standing(crawl):
    rows = told(crawl)
    return rows.filter(pl.col("kind") != "correction", ~pl.col("seq").is_in(rows["corrects"].drop_nulls().implode()))


def kinds(rows):
    return dict(rows["kind"].value_counts().iter_rows())


def priced(*rows):
    return pl.DataFrame([{"url": PAGE, "fetched_at": day(when), "status": s, "price": p} for when, s, p in rows])


@pytest.mark.parametrize("at_a_time", [1, 99])
def test_the_life_of_a_page(tmp_path, at_a_time):
    crawl, nothing = Crawl(tmp_path, PRICES), None
    crawl.ingest(pl.DataFrame({"url": [PAGE], "id": "sku"}), "pages")
    log = priced(
        *((0, 200, 10), (1, 304, nothing), (2, 200, 8), (3, 404, nothing), (4, 200, 8), (5, 503, nothing)),
        *((6, 404, nothing), (7, 404, nothing), (8, 404, nothing), (9, 200, 9), (10, 301, nothing)),
    )
    for some in log.with_columns(location=pl.when(status=301).then(pl.lit("/new"))).iter_slices(at_a_time):
        crawl.ingest(some)
    rows = crawl.query("SELECT seq, id, kind, since, seen_at, old.price::INT, new.price::INT, moved_to FROM changes")
    assert sorted(rows.rows()) == [
        (1, "sku", "new", None, day(0), None, 10, None),
        (2, "sku", "changed", day(1), day(2), 10, 8, None),
        (3, "sku", "gone", day(4), day(7), 8, None, None),
        (4, "sku", "back", day(8), day(9), 8, 9, None),
        (5, "sku", "moved", day(9), day(10), 9, None, "https://a.example/new"),
    ]


BAD_DAYS = {
    "a wall": {"content_hash": "captcha"},
    "a wall with no hash": {"content_hash": None},
    "an outage": {"status": 503, "content_hash": None},
    "a lost database": {"status": 404, "content_hash": None},
    "a notice": {"status": 301, "content_hash": None, "location": "https://a.example/maintenance"},
    "a new extractor": {"content_hash": "other", "extractor": "v2"},
}


@pytest.mark.parametrize("nightly", [False, True])
@pytest.mark.parametrize("bad", BAD_DAYS.values(), ids=BAD_DAYS)
def test_what_the_host_does_is_no_event(crawl, bad, nightly):
    other = daily(urls("b.example", 1), 7)
    log = frame([*daily(PAGES, 3), *(row | bad for row in daily(PAGES, [3, 4])), *daily(PAGES, [5, 6]), *other])
    for some in log.partition_by("fetched_at") if nightly else [log]:
        crawl.ingest(some)
    assert kinds(told(crawl)) == {"new": 21}


def test_a_wall_that_is_known_only_later_is_taken_back_and_a_change_behind_it_is_told(crawl):
    crawl.ingest(daily(PAGES, 3))
    crawl.ingest([row | {"content_hash": "captcha"} for row in daily(PAGES[:2], [3])])
    crawl.ingest([row | {"content_hash": "captcha"} for row in daily(PAGES[2:], [3.1])])
    assert kinds(told(crawl)) == {"new": 20, "changed": 2, "correction": 2}
    crawl.ingest([fetch(PAGES[0], 4, content=1), *daily(PAGES[1:], [4])])
    assert told(crawl, 24).select("url", "kind", "since").rows() == [(PAGES[0], "changed", day(2))]


def test_a_wall_stays_one_after_the_state_has_forgotten_it(crawl):
    crawl.ingest([*daily(PAGES, 3), *(row | {"content_hash": "captcha"} for row in daily(PAGES, [3]))])
    crawl.ingest(daily(PAGES, range(4, 30), every=1))
    cursor = told(crawl).height
    rebuild(crawl)
    assert told(crawl, cursor).is_empty()


def test_an_etag_that_never_holds_is_no_change(crawl):
    for days in (range(2), range(2, 6)):
        crawl.ingest([fetch(url, when, etag=f"{url}{when}") for url in PAGES for when in days])
    assert kinds(standing(crawl)) == {"new": 20}
    assert crawl.query("SELECT DISTINCT host, outcome FROM fetches").rows() == [("a.example", "unjudged")]


def test_a_late_row_and_a_forget_append_corrections(tmp_path):
    crawl = Crawl(tmp_path, PRICES)
    crawl.ingest(priced((0, 200, 10), (4, 200, 8), (6, 200, 7)))
    crawl.ingest(priced((1, 200, 10)))
    assert told(crawl, 3).is_empty()
    crawl.ingest(priced((2, 200, 9)))
    forgotten(crawl, 6, 7)
    assert crawl.query("SELECT kind, corrects, new.price::INT FROM changes WHERE seq > 3 ORDER BY seq").rows() == [
        ("correction", 2, 7),
        ("changed", None, 9),
        ("changed", None, 8),
        ("correction", None, 7),
        ("correction", 3, 8),
    ]
    forgotten(crawl, 0, 9)
    assert told(crawl).select("url", "state").row(-1) == (PAGE, None)
    assert standing(crawl).is_empty()


@pytest.mark.parametrize("in_place", [False, True])
def test_a_consumer_misses_nothing_after_a_restore_however_often(tmp_path, in_place):
    crawl = Crawl(tmp_path / "home")
    crawl.ingest(daily(PAGES, 1))
    backup = shutil.copytree(crawl.root, tmp_path / "backup")
    crawl.ingest([fetch(url, 1, content=f"{url} lost") for url in PAGES])
    for page in PAGES[:2]:
        cursor = told(crawl)["seq"].max()
        if not in_place:
            shutil.rmtree(crawl.root)
        shutil.copytree(backup, crawl.root, dirs_exist_ok=True)
        crawl.ingest([fetch(page, 2, content="edited")])
        assert told(crawl, cursor).select("url", "kind").rows() == [(page, "changed")]
    cursor = told(crawl)["seq"].max()
    crawl.ingest([fetch(page, 3, content="edited again")])
    assert told(crawl, cursor)["seq"].to_list() == [cursor + 1]


def test_a_consumer_misses_nothing_after_a_disk_is_rolled_back(tmp_path, monkeypatch):
    crawl = Crawl(tmp_path / "home")
    crawl.ingest(daily(PAGES, 1))
    snapshot = shutil.copytree(crawl.root, tmp_path / "snapshot")
    crawl.ingest([fetch(url, 1, content=f"{url} lost") for url in PAGES])
    cursor = told(crawl)["seq"].max()
    shutil.rmtree(crawl.root)
    shutil.copytree(snapshot, crawl.root)
    restores.note_written(crawl.root / "record/manifest.json")  # a disk keeps its files' own times
    monkeypatch.setattr(restores, "QUICKEST_ROLLBACK_SECONDS", 0)
    crawl.plan(2, 5)  # a commit that adds nothing to the feed
    monkeypatch.undo()
    crawl.ingest([fetch(PAGES[0], 2, content="edited")])
    assert told(crawl, cursor).select("url", "kind").rows() == [(PAGES[0], "changed")]


@pytest.mark.parametrize("seed", range(3))
def test_a_consumer_ends_with_the_true_state_whatever_befalls_the_home(tmp_path, monkeypatch, seed):
    rng, crawl = np.random.default_rng(seed), Crawl(tmp_path / "fed", '[compute]\nmemory = "1MB"')
    monkeypatch.setattr(compaction, "TOLERATED_PARTS", 3)
    monkeypatch.setattr(feed, "at_once", lambda *_: 150)
    log = random_log(seed, pages=40, rows=600).with_columns(fields='{"hash":"' + pl.col("content_hash") + '"}')
    nights = [*log.sort("fetched_at").iter_slices(90)]
    late = [nights.pop(1), nights[3].sample(20, seed=seed), nights[-2].tail(9)]
    nights[-2] = nights[-2].head(-9)
    for rows in late:
        nights.insert(rng.integers(3, len(nights) + 1), rows)

    def killed(rows):
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr("recrawl.store.manifest.Manifest.write", lambda *_: 1 / 0)
            crawl.ingest(rows)

    seen, copy = told(crawl), {}
    for number, rows in enumerate(nights):
        if number == 2:
            killed(rows)
        crawl.ingest(rows)
        if number == 4 + seed:
            forgotten(crawl, 6, 8)
        news = told(crawl, seen["seq"].max() or 0)
        copy |= {url: (state, new) for url, state, new in news.select("url", "state", "new").iter_rows()}
        seen = pl.concat([seen, news])
    assert seen["seq"].to_list() == [*range(1, seen.height + 1)]
    assert kinds(seen).keys() == {"new", "changed", "gone", "back", "moved", "correction"}
    outcomes = crawl.query("FROM fetches ORDER BY ALL")
    rebuild(crawl)
    assert_frame_equal(told(crawl), seen)

    record, _ = in_order(crawl.home.scan("fetches").collect())
    at_once = Crawl(tmp_path / "at once")
    at_once.ingest(record.drop("key", "row_id"))
    assert_frame_equal(outcomes, at_once.query("FROM fetches ORDER BY ALL"))
    events = ("url", "kind", "seen_at", "old", "new", "moved_to")
    assert_frame_equal(standing(crawl).select(events), told(at_once).select(events), check_row_order=False)

    # The truth, by the plan's account of each URL and by the log's last word on its fields.
    states = dict(planner(record.drop("key", "row_id").rows(named=True)).stats(day(20))["url", "state"].iter_rows())
    shown = outcomes.filter(pl.col("outcome").is_in(["changed", "unchanged", "unjudged"]))
    for (url,), rows in shown.group_by("url"):
        state, new = copy[url]
        assert state == states[url].replace("redirected", "moved") or states[url] == "live" != state
        if state == "live" and rows["fields"][-1] and rows["extractor"].n_unique() == 1:
            assert new in (rows["fields"][-1], None)


def test_rounds_give_the_same_feed(tmp_path, monkeypatch):
    log, whole, by_rounds = random_log(7), Crawl(tmp_path / "whole"), Crawl(tmp_path / "rounds")
    whole.ingest(log)
    monkeypatch.setattr(update, "ROUND_ROWS", 50)
    monkeypatch.setattr(update, "ROUND_ROWS_A_URL", 0)
    weeks = [by_rounds.write(log.filter(pl.col("fetched_at").dt.week() == week)) for week in (10, 11, 12)]
    ingest(by_rounds.home, weeks)
    assert_frame_equal(told(by_rounds), told(whole))


def test_a_home_of_format_1_gets_its_feed_from_its_record(tmp_path, cli):
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), tmp_path)
    counts = "SELECT count(*) FILTER (kind = 'new') AS pages, count(old) + count(new) AS fields FROM changes"
    assert json.loads(cli("query", counts, "--format", "json").stdout) == [{"pages": 20, "fields": 0}]


def test_fields_are_the_same_from_any_file_and_are_cut(tmp_path):
    crawl = Crawl(tmp_path, '[ingest]\nhash_columns = ["price", "sku", "stock", "text"]')
    text = 'a "b" ' * 99 + "c"
    row = {"url": PAGE, "fetched_at": day(0), "status": 200, "price": 9.9, "sku": "007", "stock": True, "text": text}
    crawl.ingest(pl.DataFrame([row]))
    typed = row | {"fetched_at": day(1), "price": "9,90", "stock": "TRUE"}
    pl.DataFrame([typed]).rename({"price": "Price"}).write_csv(tmp_path / "log.csv", separator=";")
    ingest(crawl.home, [tmp_path / "log.csv"])
    fields = crawl.query("SELECT DISTINCT fields FROM fetches").item()
    assert json.loads(fields) == {"price": 9.9, "sku": "007", "stock": True, "text": text[:255] + "…"}


def test_a_log_that_begins_to_carry_fields_has_old_values_at_its_next_change(crawl):
    for when, content, fields in ((0, 0, "[1]"), (1, 0, '{"a": 1}'), (2, 0, "{broken"), (3, 1, '{"a": 2}')):
        crawl.ingest([fetch(PAGE, when, content=content, fields=fields)])
    assert told(crawl).select("old", "new").rows() == [(None, None), ('{"a":1}', '{"a":2}')]


HISTORIES = {
    "a sale": ("AAAAABBAAAAA", 0),
    "a sale each weekend": ("AAAAABB" * 6, 0),
    "a sale of one day, twice": ("AAAAAABAAAAAAAABAAA", 0),
    "a sale that is seen at every other visit": ("AB" * 12, 0),
    "too few returns to tell": ("ABABBABAA", 0),
    "two servers": ("ABABBABAABBBABAABABBAABABBBAABAB", 15),
}


@pytest.mark.parametrize(("shown", "flips"), HISTORIES.values(), ids=HISTORIES)
def test_flips_are_marked_and_leave_the_rate_but_a_price_that_returns_counts(crawl, shown, flips):
    log = [fetch(PAGE, when, content=content) for when, content in enumerate(shown)]
    for some in (log[:5], log[5:]):
        crawl.ingest(some)
    assert told(crawl)["flapping"].sum() == flips
    versions = np.cumsum([False, *(a != b for a, b in pairwise(shown))])
    all_new = [fetch(PAGE, when, content=version) for when, version in enumerate(versions)]
    rate, if_all_were_news = (planner(rows).stats(day(len(log)))["change_rate"].item() for rows in (log, all_new))
    assert rate < if_all_were_news / 2 if flips else rate == if_all_were_news


def test_url_stats_have_the_dates_of_a_life():
    stats = planner([fetch(PAGE, 0, content=0), fetch(PAGE, 1, content=1), *(fetch(PAGE, n, 404) for n in (2, 3))])
    row = stats.stats(day(4)).select("first_seen_at", "last_changed_at", "gone_at", "last_status").row(0)
    assert row == (day(0), day(1), day(2), 404)


def test_the_fetcher_keeps_what_its_selectors_pick_or_else_the_product():
    offers = [{"@type": "Offer", "price": price} for price in (9, 7)]
    data = json.dumps({"@type": "Product", "name": "Cup", "offers": offers, "isRelatedTo": {"price": 1}})
    page = f'<script type="application/ld+json">{data}</script><b>9 €</b><p>{"long " * 99}</p>'

    def fields(body, css=(), jmespath=()):
        return json.loads(
            reading.read(body, "text/html", PAGE, Extract.model_construct(css=css, jmespath=jmespath)).fields or "null"
        )

    assert fields(page) == {"name": "Cup", "price": [7, 9]}
    assert fields(page, ["b", "i", "p"], ["name"]) == {"b": "9 €", "i": None, "p": "long " * 51 + "…", "name": "Cup"}
    assert fields(data, ["b"], ["name"]) == {"name": "Cup"}
    assert fields("<p>only words</p>") is None


def test_a_price_monitor_gets_its_drops_its_file_and_its_report(tmp_path):
    crawl, now = Crawl(tmp_path, '[ingest]\nhash_columns = ["price", "views/day"]'), datetime.now(UTC)
    rows = [
        {
            "url": url,
            "fetched_at": now - timedelta(days=ago),
            "status": 200,
            "price": 100 if ago else price,
            "views/day": ago,
        }
        for ago in range(9)
        for url, price in zip(PAGES, (85, 95), strict=False)
    ]
    crawl.ingest(pl.DataFrame(rows))
    assert crawl.query(views.examples()["price-drops"]).rows() == [(PAGES[0], 100, 85)]
    report = write_report(crawl.home).read_text(encoding="utf-8")
    assert all(text in report for text in ("Likely noise: 1 field", ">views/day<", "price: 100", "price: 85"))

    for format, read in (("jsonl", pl.read_ndjson), ("parquet", pl.read_parquet)):
        views.copy(crawl.home, "FROM changes WHERE seq > 2 ORDER BY seq", format, tmp_path / "it's.out")
        assert read(tmp_path / "it's.out")["seq"].to_list() == [*range(3, 19)]
    views.copy(crawl.home, "SELECT new FROM changes ORDER BY seq LIMIT 1", "jsonl", tmp_path / "one")
    with pytest.raises(RecrawlError, match="nothing"):
        views.copy(crawl.home, "FROM nothing", "jsonl", tmp_path / "one")
    assert json.loads((tmp_path / "one").read_text()) == {"new": {"price": 100, "views/day": 8}}
