"""Small fetch logs for tests, written in days since a fixed start."""

import copy
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

import recrawl
from recrawl.ingest.inputs import ingest, ingest_batches
from recrawl.steps.plan import Request, make_plan
from recrawl.store import views
from recrawl.store.home import Home
from recrawl.tables import FETCHES, READS, Batch, complete
from recrawl.transforms.history.state import State, within
from recrawl.transforms.history.urls import shard_range
from recrawl.transforms.pipeline import Shard

START = datetime(2026, 3, 2, tzinfo=UTC)
PAGE = "https://a.example/page"
NO_RESERVES = {"discovery": 0, "reestimate": 0, "audit": 0}


def day(number):
    return START + timedelta(days=number)


def fetch(url, when, status=200, content=None, **more):
    """`content` is made particular to the URL, as a page's hash is."""
    content_hash = None if content is None else f"{url}:{content}"
    return {"url": url, "fetched_at": day(when), "status": status, "content_hash": content_hash, **more}


def frame(rows):
    return pl.DataFrame(rows, schema=FETCHES)


def urls(host, count, folder="p"):
    return [f"https://{host}/{folder}/{number}" for number in range(count)]


def daily(pages, days, every=None, **more):
    """A fetch of each page on each day. The content changes every so many days, or never."""
    days = range(days) if isinstance(days, int) else days
    return [
        fetch(url, when, content=int(when + number) // every if every else 0, **more)
        for when in days
        for number, url in enumerate(pages)
    ]


def planner(rows, pages=None, **settings):
    made = recrawl.Planner(recrawl.Settings(**settings))
    made.observe(fetches=frame(rows), pages=None if pages is None else pl.DataFrame(pages))
    return made


class Sliced:
    """The one shard of a planner, cut into several."""

    def __init__(self, whole, count):
        self.shard, self.once, self.count = whole.shard, whole.once, count

    def map(self, name, work, last=False):
        state, *tables, _, outline = self.shard
        ranges = (shard_range(number, self.count) for number in range(self.count))
        return [
            work(Shard(State(*cut_to(keys, vars(state).values())), *cut_to(keys, tables), keys, outline))
            for keys in ranges
        ]


def cut_to(keys, tables):
    return [rows.filter(within(keys)) for rows in tables]


def in_shards(made, count):
    """The same planner, working in so many shards."""
    sliced = copy.copy(made)
    sliced._shards = lambda *given: Sliced(made._shards(*given), count)
    return sliced


def row_of(table, url=PAGE):
    return table.filter(url=url).row(0, named=True)


def by_host(plan):
    return dict(plan.group_by("host").len().iter_rows())


class Crawl:
    """A home, driven in this process."""

    def __init__(self, root, settings=""):
        self.root, self.files = root, 0
        root.mkdir(parents=True, exist_ok=True)
        (root / "recrawl.toml").write_text(settings)
        self.home = Home.open(root)

    def write(self, rows, name=None):
        self.files += 1
        path = self.root / (name or f"log-{self.files}.parquet")
        (rows if isinstance(rows, pl.DataFrame) else frame(rows)).write_parquet(path)
        return path

    def ingest(self, rows, table="fetches", name=None):
        intake = ingest(self.home, [self.write(rows, name)], table)
        assert not intake.failures
        return intake

    def polled(self, reads):
        ingest_batches(
            self.home,
            "poll",
            [
                Batch(
                    "reads",
                    complete(pl.DataFrame(reads).with_columns(entries=0, unchanged=0, complete=True), READS).cast(
                        READS
                    ),
                )
            ],
        )

    def plan(self, when, budget, **request):
        self.summary = make_plan(self.home, Request(budget, day(when), **request))
        return self.summary.table

    def query(self, sql):
        return views.query(self.root, sql)


def random_log(seed, pages=30, rows=400, hosts=3):
    """Every kind of fetch, at uneven times, with some rows told twice and some at one instant."""
    rng = np.random.default_rng(seed)

    def some(values, share):
        return values[rng.integers(len(values))] if rng.random() < share else None

    def url(number):
        return f"https://h{number % hosts}.example/{'ab'[number % 2]}/{number}"

    log = []
    for _ in range(rows):
        status = some([200] * 14 + [304] * 4 + [404, 404, 410, 301, 302, 429, 403, 500], 0.98)
        log.append(
            fetch(
                url(rng.integers(pages)),
                rng.integers(160) / 8,
                status,
                some([0, 0, 1, 2], 0.9 * (status == 200)),
                extractor=some(["v2"], 0.05),
                etag=some(['"a"', 'W/"a"', '"b"'], 0.6),
                last_modified=some(["Mon, 02 Mar 2026 00:00:00 GMT", "soon"], 0.4),
                cache_control=some(["max-age=600", "max-age=9999999", "no-cache"], 0.2),
                retry_after=some(["60", "900000", "never"], status == 429),
                location=some([url(number) for number in range(pages + 5)], status in (301, 302)),
                conditional=some([True, False], 0.7),
                bytes=some([0, 500, 20_000, 3_000_000], 0.9),
                elapsed_ms=some([0, 80, 9000], 0.5),
                rendered=some([True], 0.05),
                page_type=some(["x", "y"], 0.2),
            )
        )
    again = [
        {**log[number], "bytes": None} if number % 2 else log[number] for number in rng.integers(rows, size=rows // 10)
    ]
    return frame(log + [row for row in again if row["status"] in (200, 304, 404)])  # a failure would be a retry
