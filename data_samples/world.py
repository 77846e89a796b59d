"""Five simulated sites, from a seed: their pages, every change to them, and what they answer."""

import hashlib
import json
import random
from bisect import bisect
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import product

SEED, WEEKS = 7, 4
DAY, MINUTE = timedelta(days=1), timedelta(minutes=1)
ENDS = datetime(2025, 3, 31, tzinfo=UTC)  # the samples' own "now"
STARTS, NEVER = ENDS - 7 * WEEKS * DAY, datetime.max.replace(tzinfo=UTC)
BUILT_AT = ENDS - 2 * MINUTE  # the sources in crawl/ were made then, and no page changes by itself afterwards

# What each host does with a validator.
VALIDATORS = {"shop": "honoured", "docs": "honoured", "blog": "ignored", "market": "unstable", "news": "absent"}
REFUSES_FROM = {"blog": ENDS - DAY}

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
    restless: bool = False  # it differs at every fetch
    gone_at: datetime = NEVER
    moved_to: str | None = None

    @property
    def url(self) -> str:
        return f"http://{self.host}.example{self.path}"  # without TLS, a plain proxy can stand in for the site

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2].replace("-", " ")

    def exists(self, at: datetime) -> bool:
        return self.changes[0] <= at < self.gone_at

    def changed_at(self, at: datetime) -> datetime:
        return self.changes[bisect(self.changes, at) - 1]

    def version(self, at: datetime) -> str:
        return _digest(f"{self.url} {at if self.restless else bisect(self.changes, at)}")

    def price(self, at: datetime) -> str:
        """Within a fifth of the page's usual price."""
        usual, swing = (int(each, 16) / 16**8 for each in (_digest(self.url), self.version(at)))
        return f"{(15 + 80 * usual) * (0.8 + 0.4 * swing):.2f}"

    def html(self, at: datetime) -> str:
        text = f"<p>Revision {self.version(at)}</p>"
        if self.page_type in ("product", "offer"):
            data = {"@type": "Product", "offers": {"@type": "Offer", "price": self.price(at)}}
            text = (
                f'<b class="price">{self.price(at)}</b><script type="application/ld+json">{json.dumps(data)}</script>'
            )
        return f"<!doctype html>\n<title>{self.name}</title>\n<main><h1>{self.name}</h1>{text}</main>\n"


@dataclass(frozen=True)
class Answer:
    status: int
    headers: dict[str, str] = field(default_factory=dict)
    html: str = ""


class World:
    def __init__(self) -> None:
        self.random = random.Random(SEED)
        self.pages: dict[str, Page] = {}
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

    def add(
        self, host: str, page_type: str, size: int, rate: float, paths: list[str], made_at: datetime | None = None
    ) -> list[Page]:
        """Pages whose sizes and changes a day scatter around those given."""
        pages = [Page(host, path, page_type, int(size * self.random.uniform(0.7, 1.3))) for path in paths]
        for page in pages:
            own_rate, at = rate * self.random.lognormvariate(0, 0.8), made_at or STARTS - DAY
            page.changes.append(at)
            while (at := at + min(self.random.expovariate(own_rate), 1000) * DAY) < BUILT_AT:
                page.changes.append(at.replace(microsecond=0))
        self.pages |= {page.url: page for page in pages}
        return pages

    def edit(self, at: datetime) -> None:
        """Three guides are edited, three listed prices move, and each of the two sites gains a page."""
        for pages in (self.docs, self.listed):
            for page in self.random.sample([page for page in pages if page.exists(at)], 3):
                page.changes.append(at)
        self.add("docs", "guide", 18_000, 0.04, ["/v2/orders/gift-wrap"], made_at=at)
        self.listed += self.add("shop", "product", 60_000, 0.08, ["/product/copper-whisk"], made_at=at)

    def answer(self, url: str, at: datetime, if_none_match: str | None) -> Answer:
        if (page := self.pages.get(url)) is None:
            return Answer(404)
        if at >= REFUSES_FROM.get(page.host, NEVER):
            return Answer(403)
        if not page.exists(at):
            return Answer(301, {"location": page.moved_to}) if page.moved_to else Answer(404)
        validators, headers = VALIDATORS[page.host], {}
        if validators != "absent":
            tag = _digest(f"{url} {at}") if validators == "unstable" else page.version(at)
            headers["etag"] = f'"{tag}"'
        if validators == "honoured" and if_none_match == headers["etag"]:
            return Answer(304, headers)
        return Answer(200, headers, page.html(at))

    def sources(self, at: datetime) -> dict[str, str]:
        """The documentation's sitemap is honest. The shop's stamps every page with the time of its nightly build."""
        built_at = min(at, BUILT_AT)
        docs = [page for page in self.pages.values() if page.host == "docs" and page.exists(at)]
        shop = [page for page in self.pages.values() if page.host == "shop" and page.exists(built_at)]
        return {
            "docs-sitemap.xml": _sitemap({page.url: page.changed_at(at) for page in docs}),
            "shop-sitemap.xml": _sitemap({page.url: built_at for page in shop}),
            "shop-listing.html": _listing([page for page in self.listed if page.exists(at)], at),
        }


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _paths(shape: str, *words: tuple[str, ...]) -> list[str]:
    return [shape.format(*each) for each in product(*words)]


def _sitemap(lastmods: dict[str, datetime]) -> str:
    entries = "".join(f"<url><loc>{url}</loc><lastmod>{at:%FT%TZ}</lastmod></url>\n" for url, at in lastmods.items())
    return f'<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">\n{entries}</urlset>\n'


def _listing(pages: list[Page], at: datetime) -> str:
    items = "".join(
        f'<li class="product"><a href="{page.path}">{page.name}</a> <b class="price">{page.price(at)}</b></li>\n'
        for page in pages
    )
    return f"<!doctype html>\n<title>Kitchen</title>\n<ul>\n{items}</ul>\n"
