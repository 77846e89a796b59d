"""Make the samples in crawl/ anew: `python -m recrawl.data_samples.generate`."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from recrawl.content.reading import read
from recrawl.data_samples.home import CRAWL, write_sources
from recrawl.data_samples.world import BUILT_AT, DAY, ENDS, MINUTE, STARTS, VALIDATORS, WEEKS, Page, World
from recrawl.settings import load_settings
from recrawl.sources.cache import Cache
from recrawl.sources.local import read_local
from recrawl.sources.reading import Reading
from recrawl.store.home import SETTINGS_FILE
from recrawl.tables import FETCHES, SIGNALS

PATIENCE = {"market": 35}  # the visits that a host serves in a night before it answers 429


class Crawler:
    """It asks for every page that it knows, dead or alive, and for the blog's less often."""

    def __init__(self, world: World) -> None:
        self.world, self.random = world, world.random
        self.etags: dict[str, str] = {}

    def crawl(self, night: datetime) -> Iterator[dict[str, object]]:
        for host in VALIDATORS:
            pages = [page for page in self.world.pages.values() if page.host == host and page.changes[0] < night]
            pages = self.random.sample(pages, len(pages) // 2 if host == "blog" else len(pages))
            for number, page in enumerate(pages):
                at = night + number * timedelta(seconds=5)
                row = {"url": page.url, "fetched_at": at, "page_type": page.page_type, "bytes": 640}
                row["elapsed_ms"] = 10 * self.random.randint(8, 23)
                throttled = number >= PATIENCE.get(host, len(pages))
                yield row | ({"status": 429, "retry_after": "600"} if throttled else self.fetch(page, at))

    def fetch(self, page: Page, at: datetime) -> dict[str, object]:
        if self.random.random() < 0.004:
            return {"status": 503}
        etag = self.etags.get(page.url)
        answer = self.world.answer(page.url, at, etag)
        if "etag" in answer.headers:
            self.etags[page.url] = answer.headers["etag"]
        row: dict[str, object] = {"status": answer.status, "conditional": etag is not None, **answer.headers}
        return row | {"bytes": page.size, **_hashed(answer.html)} if answer.html else row


def generate(crawl: Path = CRAWL) -> None:
    world = World()
    crawler, nights = Crawler(world), [STARTS + day * DAY + 10 * MINUTE for day in range(7 * WEEKS)]
    (crawl / "logs").mkdir(parents=True, exist_ok=True)
    for week in range(WEEKS):
        rows = [row for night in nights[7 * week : 7 * week + 7] for row in crawler.crawl(night)]
        log = pl.DataFrame(rows, schema=FETCHES).sort("url", "fetched_at")
        log = log.select(column for column in log if column.null_count() < log.height)
        log.write_parquet(crawl / "logs" / f"week-{week + 1}.parquet", compression_level=19)
    signals = pl.concat(_poll(world, night - 5 * MINUTE) for night in nights).sort("source", "url", "seen_at")
    signals.write_parquet(crawl / "signals.parquet", compression_level=19)
    _known_pages(world).write_csv(crawl / "pages.csv")
    write_sources(world.sources(BUILT_AT), crawl)


@cache
def _hashed(html: str) -> dict[str, object]:
    """As the built-in fetcher would, so that its fetches can be compared with the log's."""
    record, fields, *_ = read(html, "text/html")
    return {**record._asdict(), "fields": fields}


def _known_pages(world: World) -> pl.DataFrame:
    """What the shop's owner knows: an id for each product, and which of them sell best."""
    urls = [page.url for page in world.pages.values() if page.page_type == "product"]
    best = world.random.sample([page.url for page in world.goods if page.exists(ENDS)], 15)
    rows = [(url, f"sku-{1000 + n}", "product", "bestsellers" if url in best else None) for n, url in enumerate(urls)]
    return pl.DataFrame(rows, schema=["url", "id", "page_type", "tier"], orient="row")


def _poll(world: World, at: datetime) -> pl.DataFrame:
    """What `poll` would have made of the sources, so that the listing's hashes are those of a real read."""
    signals = []
    with TemporaryDirectory() as folder:
        write_sources(world.sources(at), Path(folder))
        for source in load_settings(CRAWL / SETTINGS_FILE).sources:
            reading = Reading(source, Cache(Path(folder, Cache.name_for(source))))
            read_local(reading, Path(folder))
            signals += [batch.rows for batch in reading.batches(at) if batch.table == "signals"]
    return pl.concat(signals).select(name for name in SIGNALS if name != "fields")


if __name__ == "__main__":
    generate()
