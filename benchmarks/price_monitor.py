"""A price monitor's month: the planner against "fetch when the listing moved, and round robin elsewhere".

Six simulated shops differ in price, in the hour at which they reprice and in the day of their sale. Four have honest
listings. Both crawlers start from two weeks of daily crawls, and pay for every fetch and every read.
"""

import itertools
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

import recrawl

SHOPS = pl.DataFrame(
    [
        ("corner", 1, 2, 0.10, 3, True),
        ("garden", 5, 7, 0.05, 8, True),
        ("sports", 10, 10, 0.08, 12, True),
        ("market", 25, 15, 0.08, 16, True),
        ("books", 1, 19, 0.05, 6, False),
        ("tools", 10, 22, 0.10, 19, False),
    ],
    ["shop", "credits", "hour", "chance", "sale_day", "listed"],  # the chance is a product's, of a new price on one day
    orient="row",
)
PRODUCTS, A_LISTING, ON_SALE, SALE_DAYS = 200, 40, 0.6, 5
MONTH, WARM_UP_DAYS, DAYS, A_DAY, ALLOWANCE = datetime(2026, 2, 1, tzinfo=UTC), 14, 28, 4, 60_000
CYCLE, FIRST, END = timedelta(days=1) / A_DAY, WARM_UP_DAYS * A_DAY, (WARM_UP_DAYS + DAYS) * A_DAY

PAGES = SHOPS.join(pl.select(n=pl.int_range(PRODUCTS)), how="cross", maintain_order="left_right").with_columns(
    url=pl.format("https://{}.example/p/{}", "shop", "n"),
    source=pl.when("listed").then(pl.format("https://{}.example/c/{}", "shop", pl.col("n") // A_LISTING)),
)
LISTINGS = PAGES.filter("listed").unique("source", maintain_order=True).select("shop", "credits", url="source")
PRICE, LISTED = PAGES["credits"].to_numpy(), PAGES["listed"].to_numpy()


def history(seed: int) -> np.ndarray:
    """How often each product has been repriced, at the start of each cycle."""
    rng, day = np.random.default_rng(seed), np.arange(WARM_UP_DAYS + DAYS)[:, None]
    pace = rng.gamma(1, size=PAGES.height)
    changed = rng.random((len(day), PAGES.height)) < PAGES["chance"].to_numpy() * pace
    into_sale = day - WARM_UP_DAYS - PAGES["sale_day"].to_numpy()
    changed |= np.isin(into_sale, [0, SALE_DAYS]) & (rng.random(PAGES.height) < ON_SALE)
    days, pages = np.nonzero(changed)
    shown = np.zeros((END + 1, PAGES.height), dtype=int)
    shown[days * A_DAY + PAGES["hour"].to_numpy()[pages] * A_DAY // 24 + 1, pages] = 1
    return shown.cumsum(axis=0)[:END]


class Crawl:
    """The copies that a crawler holds, with what each shop has billed it and the changes caught there."""

    def __init__(self, versions: np.ndarray) -> None:
        self.versions, self.held = versions, versions[FIRST - A_DAY].copy()
        self.fetched, self.caught, self.reads = *np.zeros((2, PAGES.height)), np.zeros(LISTINGS.height)

    def fetch(self, cycle: int, pages: np.ndarray) -> None:
        self.fetched[pages] += 1
        self.caught[pages] += self.versions[cycle, pages] != self.held[pages]
        self.held[pages] = self.versions[cycle, pages]

    @property
    def spent(self) -> float:
        return self.fetched @ PRICE + self.reads @ LISTINGS["credits"].to_numpy()

    def by_shop(self) -> pl.DataFrame:
        happened = self.versions[-1] - self.versions[FIRST - A_DAY]
        pages = PAGES.select("shop", happened=happened, caught=self.caught, on_pages=self.fetched * PRICE)
        reads = LISTINGS.select("shop", on_reads=pl.col("credits") * self.reads)
        return pl.concat([pages, reads], how="diagonal").group_by("shop", maintain_order=True).sum()


def by_rule(versions: np.ndarray, allowance: float, read_every: int) -> Crawl:
    """Spend evenly: on the listings, then at once on what moved, then on the oldest copies that no listing shows."""
    crawl, visited = Crawl(versions), np.random.default_rng(0).random(PAGES.height)
    seen = crawl.held.copy()
    for cycle in range(FIRST, END):
        if cycle % read_every == 0:
            crawl.reads += 1
            seen = versions[cycle]
        moved = LISTED & (seen > crawl.held)
        due = np.flatnonzero(moved | ~LISTED)
        due = due[np.lexsort((visited[due], ~moved[due]))]
        due = due[PRICE[due].cumsum() <= allowance * (cycle - FIRST + 1) / (END - FIRST) - crawl.spent]
        crawl.fetch(cycle, due)
        visited[due] = cycle
    return crawl


def by_planner(versions: np.ndarray) -> Crawl:
    sources = [{"url": url, "items": "li", "in_plan": True} for url in LISTINGS["url"]]
    settings = recrawl.Settings(budget=f"{ALLOWANCE}credits/month", objective="changes", cycle=CYCLE, sources=sources)
    crawl, planner = Crawl(versions), recrawl.Planner(settings)

    def log(cycle: int, urls: pl.Series) -> None:
        at, asked = MONTH + (cycle - FIRST) * CYCLE, pl.col("url").is_in(urls.implode())
        pages = PAGES.with_columns(content_hash=pl.format("{} {}", "url", pl.Series(versions[cycle])))
        fetches = pl.concat([pages.filter(asked), LISTINGS.filter(asked)], how="diagonal")
        shown = pages.filter(pl.col("source").is_in(urls.implode()))
        planner.observe(
            fetches.select("url", "content_hash", "credits", status=200, fetched_at=at + timedelta(minutes=2)),
            signals=shown.select("url", "source", summary_hash="content_hash", seen_at=at + timedelta(minutes=1)),
        )

    for cycle in range(0, FIRST, A_DAY):
        log(cycle, pl.concat([PAGES["url"], LISTINGS["url"]]))
    for cycle in range(FIRST, END):
        urls = planner.plan(MONTH + (cycle - FIRST) * CYCLE)["url"]
        crawl.fetch(cycle, np.flatnonzero(PAGES["url"].is_in(urls.implode())))
        crawl.reads += LISTINGS["url"].is_in(urls.implode()).to_numpy()
        log(cycle, urls)
    return crawl


def main() -> None:
    versions = history(seed=0)
    planned = by_planner(versions)
    crawls = {"recrawl": planned, "the rule, reading daily": by_rule(versions, ALLOWANCE, A_DAY)}
    # The rule is cheap to run, so it is given hindsight: the least that it needs, at its best interval between reads.
    tries = itertools.product(np.arange(0.1, 2, 0.02) * ALLOWANCE, [1, A_DAY, 2 * A_DAY, 3 * A_DAY])
    matching = (each for tried in tries if (each := by_rule(versions, *tried)).caught.sum() >= planned.caught.sum())
    if cheapest := min(matching, key=lambda each: each.spent, default=None):
        crawls["the rule, at the least that catches as many"] = cheapest
    for name, crawl in crawls.items():
        shops = crawl.by_shop()
        print(f"{name}: {crawl.caught.sum():,.0f} of {shops['happened'].sum():,} changes, {crawl.spent:,.0f} credits")
        print(shops)


if __name__ == "__main__":
    main()
