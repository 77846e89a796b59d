"""Exports with a row for each item: no status, and several rows for one fetch."""

import hashlib
import json
import random
import sqlite3
from contextlib import closing
from datetime import timedelta

import duckdb
import polars as pl
import pytest
from crawls import Crawl, day
from log_files import read_content
from polars.testing import assert_frame_equal

import recrawl
from recrawl.errors import RecrawlError
from recrawl.ingest.inputs import ingest
from recrawl.readers import table, variants
from recrawl.readers.conform import conform
from recrawl.readers.formats import text
from recrawl.settings.logs import Ingest

URL = "https://shop.example/p"
HASHED = ["size", "price"]
TOML = '[ingest]\nhash_columns = ["size", "price"]\n'


def item(size, price, seconds=0.0, url=URL, **more):
    return {"url": url, "scraped_at": day(0) + timedelta(seconds=seconds), "size": size, "price": price, **more}


def fetches(*items, **settings):
    return conform(pl.DataFrame(items), "fetches", Ingest(**{"hash_columns": HASHED} | settings)).rows


def export():
    """Twelve fetches: three pages on four days, in no order. One size of one page gets dearer on the third day."""
    rng = random.Random(1)
    items = [
        item(size, 10 + ((page, size) == (1, "M") and when >= 2), when * 86_400 + rng.random() * 3, f"{URL}/{page}")
        for when in range(4)
        for page in range(3)
        for size in "SML"
    ]
    return pl.DataFrame(rng.sample(items, len(items)))


def test_an_item_is_a_200_unless_it_tells_of_a_failure():
    rows = fetches(item("S", 1, error=None), item(None, None, 60, error="timed out"))
    assert rows["status"].to_list() == [200, None]
    rows = fetches(*(item("S", 1, 60 * n, status=s) for n, s in enumerate([None, 404, 0])), item(None, None, 999))
    assert rows["status"].to_list() == [200, 404, None, None]


def test_a_status_under_another_name_is_not_taken_for_200():
    items = [item("S", 1, 60 * n, rc=code, postcode=10115, stock_status="in") for n, code in enumerate([200, 404])]
    with pytest.raises(RecrawlError, match="'rc' looks like one"):
        fetches(*items)
    assert fetches(*items, columns={"status": "rc"})["status"].to_list() == [200, 404]
    assert fetches(item("S", 1, postcode=10115, stock_status="in"))["status"].to_list() == [200]
    assert fetches(item("S", 1, status="sold out"), columns={"status": ""})["status"].to_list() == [200]


def test_the_record_is_the_set_of_items():
    small, large = item("S", 1), item("L", 2, 1.5)
    both, alone = fetches(small, large), [fetches(each)["content_hash"][0] for each in (small, large)]
    # Stored hashes are compared with new ones, so this value must never change.
    assert both["content_hash"].to_list() == [hashlib.md5("\x1e".join(sorted(alone)).encode()).hexdigest()]
    assert both["fetched_at"].to_list() == [day(0)]
    assert_frame_equal(fetches(large, item(None, None, 1), small, large), both)
    assert_frame_equal(fetches(small, item("S", 1, 2)), fetches(small))
    assert fetches(item("S", 2), item("L", 1))["content_hash"][0] != both["content_hash"][0]


def test_fields_that_differ_are_lists():
    [fields] = fetches(item("S", 1, name='a "b"'), item("L", 2, name='a "b"'), hash_columns=[*HASHED, "name"])["fields"]
    assert json.loads(fields) == {"name": 'a "b"', "price": [1, 2], "size": ["S", "L"]}
    [fields] = fetches(*(item(f"{n:0200}", 1) for n in range(100)))["fields"]
    assert (len(json.loads(fields)["size"]), json.loads(fields)["price"]) == (256, 1)


def test_items_with_hashes_of_their_own_are_merged_but_a_log_of_requests_is_not():
    items = [{"url": URL, "ts": day(0), "hash": each} for each in ("a", "b")]
    assert fetches(*items, hash_columns=[]).height == 1
    assert fetches(*(each | {"status": 200} for each in items), hash_columns=[]).height == 2


def test_billed_attempts_stay_apart_and_a_pages_charge_counts_once():
    attempts = [item(None, None, status=status, credits=5) for status in (503, 503, 200, 200)]
    attempts += [item("S", 1, status=200, error="cut short", credits=5)]
    rows = fetches(*attempts, *(item(size, 1, status=200, credits=5) for size in "SML"))
    assert rows["status", "credits"].rows() == [(503, 5)] * 2 + [(200, 5)] * 4


def test_a_pause_parts_fetches_and_a_page_that_is_polled_is_not_one():
    items = [item("S", 1), item("M", 1, 20), item("L", 1, 40), item("S", 1, 71)]
    assert fetches(*items).height == 2
    assert fetches(*items, variants_within="0s").height == 4
    assert fetches(*(item(size, n, 20 * n) for n in range(30) for size in "SL")).height == 30


@pytest.mark.parametrize("form", ["parquet", "csv", "json lines"])
def test_variants_are_found_in_any_chunk(tmp_path, monkeypatch, form):
    monkeypatch.setattr(table, "CHUNK_ROWS", 10)
    monkeypatch.setattr(text, "BLOCK_CHARS", 900)
    monkeypatch.setattr(variants, "MERGED_BYTES", 1500)
    items = pl.concat([export(), pl.DataFrame([item("S", 1, url="nowhere")])])
    content = {"parquet": items, "csv": items.write_csv(), "json lines": items.write_ndjson()}[form]
    rows, rejects = read_content(tmp_path, content, hash_columns=HASHED)
    assert (rows.height, rejects.height) == (12, 1)
    assert_frame_equal(rows, fetches(*export().to_dicts()), check_row_order=False, check_column_order=False)


@pytest.mark.parametrize("kind", ["memory", "small files", "sqlite", "duckdb", "delta"])
def test_variants_are_one_fetch_wherever_they_are_kept(tmp_path, kind):
    crawl, items, source = Crawl(tmp_path / "home", TOML), export(), tmp_path / "items"
    if kind == "small files":
        source.mkdir()
        for number, page in enumerate(items.sort("url", "scraped_at").iter_slices(3)):
            page.write_csv(source / f"{number}.csv")
    elif kind == "sqlite":
        with closing(sqlite3.connect(source)) as db, db:
            db.execute(f"CREATE TABLE items ({', '.join(items.columns)})")
            db.executemany("INSERT INTO items VALUES (?, ?, ?, ?)", items.cast(pl.String).rows())
    elif kind == "duckdb":
        with duckdb.connect(source) as db:
            db.from_arrow(items.to_arrow()).create("items")
    elif kind == "delta":
        pytest.importorskip("deltalake").write_deltalake(source, items.to_arrow())
    recrawl.Home(crawl.root).ingest(items if kind == "memory" else source)
    assert crawl.query("SELECT sum(requests)::INT, sum(changes)::INT FROM days").row(0) == (12, 1)


@pytest.mark.parametrize("how", ["one ingest", "in turn", "backwards", "in memory"])
def test_items_that_straddle_two_files_are_one_fetch(tmp_path, how):
    whole, split = (Crawl(tmp_path / name, TOML) for name in ("whole", "split"))
    whole.ingest(export())
    pieces = [*export().sort("scraped_at").iter_slices(7)]
    files = [tmp_path / f"items-{number}.jsonl" for number in range(len(pieces))]
    for piece, file in zip(pieces, files, strict=True):
        piece.write_ndjson(file)
    if how == "in memory":
        planner = recrawl.Planner(recrawl.Settings(ingest={"hash_columns": HASHED}))
        for piece in pieces:
            planner.observe(piece)
        assert planner.stats(day(4), 3).select(pl.sum("fetches", "changes")).row(0) == (12, 1)
        return
    for some in {"one ingest": [files], "in turn": files, "backwards": files[::-1]}[how]:
        recrawl.Home(split.root).ingest(some)
    told = "SELECT url, kind, old, new FROM changes WHERE kind <> 'correction'"
    told += " AND seq NOT IN (SELECT corrects FROM changes WHERE corrects > 0) ORDER BY ALL"
    assert_frame_equal(split.query(told), whole.query(told))
    assert split.query("SELECT sum(requests)::INT, sum(changes)::INT FROM days").row(0) == (12, 1)
    assert split.query("SELECT count(*) FROM fetches").item() == 12


def test_visits_of_two_plans_are_two_fetches_however_close(tmp_path):
    crawl = Crawl(tmp_path, TOML)
    for seconds, plan_id in enumerate("ab"):
        crawl.ingest(pl.DataFrame([{**item("S", 10, seconds), "plan_id": plan_id}]))
    assert crawl.query("SELECT sum(requests)::INT FROM spend").item() == 2


def test_a_last_line_that_was_cut_takes_back_its_whole_fetch(tmp_path):
    crawl, log = Crawl(tmp_path / "home", TOML), tmp_path / "items.csv"
    items = [item("S", 10), item("S", 10, 1, url=f"{URL}/other"), item("L", 25, 2)]
    whole = pl.DataFrame(items).write_csv()
    for content in (whole[:-2], whole):
        log.write_text(content)
        assert not ingest(crawl.home, [log]).failures
    assert sorted(crawl.query("FROM fetches")["content_hash"]) == sorted(fetches(*items)["content_hash"])
