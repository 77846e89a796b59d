"""Make the samples anew, from a seed: `python -m recrawl.data_samples.generate`."""

import hashlib
import random
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from recrawl.data_samples.home import CRAWL, EDITS, ENDS, HTTP_DATE
from recrawl.home.folder import SETTINGS_FILE
from recrawl.settings import load_settings
from recrawl.sources.cache import Cache
from recrawl.sources.local import read_local
from recrawl.sources.reading import Reading
from recrawl.tables import FETCHES, SIGNALS

SEED, WEEKS = 7, 4
DAY, MINUTE = timedelta(days=1), timedelta(minutes=1)
STARTS, NEVER = ENDS - 7 * WEEKS * DAY, ENDS + 1000 * DAY
EDITED_AT = ENDS - MINUTE  # just after the sources in crawl/ were made

# What each host does with a validator, and how many visits it serves in a night before it answers 429.
VALIDATORS = {"shop": "honoured", "docs": "honoured", "blog": "ignored", "market": "unstable", "news": "absent"}
PATIENCE = {"market": 35}

MATERIALS = ("oak", "steel", "linen", "copper", "glass", "wool", "bamboo", "enamel", "cork", "slate", "clay", "brass")
KITCHEN = ("kettle", "tray", "bowl", "ladle", "jug")
OTHER_GOODS = ("lamp", "stool", "shelf", "hook", "planter", "clock", "mirror", "basket", "bench", "vase", "bin", "mat")
TOPICS = ("orders", "returns", "stock", "prices", "webhooks", "tokens", "invoices", "shipping", "search", "reviews")
CHAPTERS = ("overview", "create", "list", "update", "cancel", "errors", "limits", "examples")


@dataclass
class Page:
    host: str
    path: str
    page_type: str
    size: int
    changes: list[datetime] = field(default_factory=list)  # the first is its making
    restless: bool = False  # its hash takes in a clock
    gone_at: datetime = NEVER
    moved_to: str | None = None

    @property
    def url(self) -> str:
        return f"https://{self.host}.example{self.path}"

    def exists(self, at: datetime) -> bool:
        return self.changes[0] <= at < self.gone_at

    def changed_at(self, at: datetime) -> datetime:
        return self.changes[bisect(self.changes, at) - 1]

    def version(self, at: datetime) -> str:
        return hashlib.sha256(f"{self.url} {at if self.restless else self.changed_at(at)}".encode()).hexdigest()[:8]


class World:
    """The sites, with every change that they will ever see."""

    def __init__(self) -> None:
        self.random = random.Random(SEED)
        self.pages: list[Page] = []
        self.copies: dict[str, str] = {}  # the version that the crawler last saw of each URL
        self.listed = self.add("shop", "product", 60_000, 0.08, _paths("/product/{}-{}", MATERIALS, KITCHEN))
        self.goods = self.add("shop", "product", 60_000, 0.12, _paths("/product/{}-{}", MATERIALS, OTHER_GOODS))
        self.add("shop", "category", 140_000, 0.7, _paths("/category/{}", MATERIALS))
        self.add("shop", "help", 25_000, 0.003, _paths("/help/{}", TOPICS))
        self.add("shop", "basket", 45_000, 0.003, ["/basket"])[0].restless = True
        self.docs = self.add("docs", "guide", 18_000, 0.04, _paths("/v2/{}/{}", TOPICS, CHAPTERS))
        self.add("docs", "old guide", 18_000, 0.001, _paths("/v1/{}/{}", TOPICS, CHAPTERS))
        self.add("blog", "post", 220_000, 0.004, _paths("/post/caring-for-{}-{}s", MATERIALS, OTHER_GOODS[:8]))
        self.add("market", "offer", 35_000, 0.25, _paths("/offer/{}-{}", MATERIALS, KITCHEN))
        self.add("news", "live", 90_000, 40, _paths("/live/{}", TOPICS))
        self.add("news", "story", 70_000, 0.02, _paths("/story/{}-{}", MATERIALS, TOPICS[:4]))

        for page in self.random.sample(self.goods, 10):
            page.gone_at = STARTS + self.random.uniform(5, 22) * DAY
        for page in self.random.sample(self.docs, 5):
            page.gone_at, page.moved_to = STARTS + 15 * DAY, f"{page.url}-guide"
            self.add("docs", "guide", 18_000, 0.04, [f"{page.path}-guide"], made_at=page.gone_at)
        self.add("shop", "product", 60_000, 0.12, _paths("/product/{}-doorstop", MATERIALS[:6]), made_at=ENDS - DAY / 2)

        # What the demo's second run finds.
        for pages in (self.docs, self.listed):
            calm = [page for page in pages if page.exists(ENDS) and page.changed_at(ENDS) < ENDS - 3 * DAY]
            for page in self.random.sample(calm, 3):
                page.changes.append(EDITED_AT)
        self.add("docs", "guide", 18_000, 0.04, ["/v2/orders/gift-wrap"], made_at=EDITED_AT)
        self.listed += self.add("shop", "product", 60_000, 0.08, ["/product/copper-whisk"], made_at=EDITED_AT)

    def add(
        self, host: str, page_type: str, size: int, rate: float, paths: list[str], made_at: datetime | None = None
    ) -> list[Page]:
        """Pages whose sizes and changes a day scatter around those given."""
        pages = [Page(host, path, page_type, int(size * self.random.uniform(0.7, 1.3))) for path in paths]
        for page in pages:
            own_rate, at = rate * self.random.lognormvariate(0, 0.8), made_at or STARTS - DAY
            page.changes.append(at)
            while (at := at + min(self.random.expovariate(own_rate), 1000) * DAY) < EDITED_AT - MINUTE:
                page.changes.append(at.replace(microsecond=0))
        self.pages += pages
        return pages

    def crawl(self, night: datetime) -> Iterator[dict[str, object]]:
        """The log of a crawler that asks for every page that it knows, dead or alive, and for the blog less often."""
        for host in VALIDATORS:
            pages = [page for page in self.pages if page.host == host and page.changes[0] < night]
            pages = self.random.sample(pages, len(pages) // 2 if host == "blog" else len(pages))
            for number, page in enumerate(pages):
                at = night + number * timedelta(seconds=5)
                row = {"url": page.url, "fetched_at": at, "page_type": page.page_type, "bytes": 640}
                row["elapsed_ms"] = 10 * self.random.randint(8, 23)
                yield row | self.answer(page, at, throttled=number >= PATIENCE.get(host, len(pages)))

    def answer(self, page: Page, at: datetime, throttled: bool) -> dict[str, object]:
        if throttled:
            return {"status": 429, "retry_after": "600"}
        if not page.exists(at):
            return {"status": 301, "location": page.moved_to} if page.moved_to else {"status": 404}
        if self.random.random() < 0.004:
            return {"status": 503}
        validators, version, copy = VALIDATORS[page.host], page.version(at), self.copies.get(page.url)
        self.copies[page.url] = version
        headers: dict[str, object] = {"conditional": copy is not None and validators != "absent"}
        if validators != "absent":
            headers["etag"] = f'"{self.random.getrandbits(32):08x}"' if validators == "unstable" else f'"{version}"'
        if page.host == "docs":
            headers["last_modified"] = page.changed_at(at).strftime(HTTP_DATE)
        if validators == "honoured" and copy == version:
            return {"status": 304, **headers}
        return {"status": 200, "content_hash": version, "bytes": page.size, **headers}

    def sources(self, at: datetime) -> dict[str, str]:
        """The documentation's sitemap is honest. The shop's stamps every page with the time of the build."""
        docs, shop = ([p for p in self.pages if p.host == host and p.exists(at)] for host in ("docs", "shop"))
        return {
            "docs-sitemap.xml": _sitemap({page.url: page.changed_at(at) for page in docs}),
            "shop-sitemap.xml": _sitemap({page.url: at for page in shop}),
            "shop-listing.html": _listing({page.path: page.version(at) for page in self.listed if page.exists(at)}),
        }

    def known_pages(self) -> pl.DataFrame:
        """What the shop's owner knows: an id for each product, and which of them sell best."""
        urls = [page.url for page in self.pages if page.page_type == "product" and page.changes[0] < EDITED_AT]
        best = self.random.sample([page.url for page in self.goods if page.exists(ENDS)], 15)
        rows = [
            (url, f"sku-{1000 + n}", "product", "bestsellers" if url in best else None) for n, url in enumerate(urls)
        ]
        return pl.DataFrame(rows, schema=["url", "id", "page_type", "tier"], orient="row")


def generate(crawl: Path = CRAWL, edits: Path = EDITS) -> None:
    world = World()
    nights = [STARTS + day * DAY + 10 * MINUTE for day in range(7 * WEEKS)]
    (crawl / "logs").mkdir(parents=True, exist_ok=True)
    for week in range(WEEKS):
        rows = [row for night in nights[7 * week : 7 * week + 7] for row in world.crawl(night)]
        log = pl.DataFrame(rows, schema=FETCHES).sort("url", "fetched_at")
        log = log.select(column for column in log if column.null_count() < log.height)
        log.write_parquet(crawl / "logs" / f"week-{week + 1}.parquet", compression_level=19)
    signals = pl.concat(_poll(world, night - 5 * MINUTE) for night in nights).sort("source", "url", "seen_at")
    signals.write_parquet(crawl / "signals.parquet", compression_level=19)
    world.known_pages().write_csv(crawl / "pages.csv")
    _write(world.sources(EDITED_AT - MINUTE), crawl)
    _write(world.sources(EDITED_AT), edits)


def _poll(world: World, at: datetime) -> pl.DataFrame:
    """What `poll` would have made of the sources, so that the listing's hashes are those of a real read."""
    signals = []
    with TemporaryDirectory() as folder:
        _write(world.sources(at), Path(folder))
        for source in load_settings(CRAWL / SETTINGS_FILE).sources:
            reading = Reading(source, Cache(Path(folder, Cache.name_for(source))))
            read_local(reading, Path(folder))
            signals += [batch.rows for batch in reading.batches(at) if batch.table == "signals"]
    return pl.concat(signals).select(name for name in SIGNALS if name != "fields")


def _write(sources: dict[str, str], folder: Path) -> None:
    (folder / "sources").mkdir(parents=True, exist_ok=True)
    for name, text in sources.items():
        (folder / "sources" / name).write_text(text, encoding="utf-8")


def _paths(shape: str, *words: tuple[str, ...]) -> list[str]:
    return [shape.format(*each) for each in product(*words)]


def _sitemap(lastmods: dict[str, datetime]) -> str:
    entries = "".join(f"<url><loc>{url}</loc><lastmod>{at:%FT%TZ}</lastmod></url>\n" for url, at in lastmods.items())
    return f'<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">\n{entries}</urlset>\n'


def _listing(versions: dict[str, str]) -> str:
    items = "".join(
        f'<li class="product"><a href="{path}">{Path(path).name.replace("-", " ")}</a>'
        f' <b class="price">{5 + int(version, 16) % 9000 / 100:.2f}</b>'
        f' <i class="stock">{"sold out" if version.startswith("0") else "in stock"}</i></li>\n'
        for path, version in versions.items()
    )
    return f"<!doctype html>\n<title>Kitchen</title>\n<ul>\n{items}</ul>\n"


if __name__ == "__main__":
    generate()
