"""Count the findings of the checks over 100 nights of a healthy crawl, and then see how soon each fault is found.

Pages change at random, at rates from daily to yearly, and at a third of that at weekends. Fetches fail, pages die, new
ones come, some visits are never made, and the run starts a few minutes early or late.
"""

import logging
import shutil
import sys
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import recrawl

START, HOSTS = datetime(2025, 1, 6, 2, tzinfo=UTC), {"large": 1500, "middle": 400, "small": 80, "tiny": 20}
FULL_NIGHTS, NIGHTS, BUDGET = 10, 100, 400
FAILING, UNMADE, DYING, NEW = 0.02, 0.03, 0.0005, 3
LARGE = pl.col("url").str.contains("//large")
FAULTS = {
    "host_incident": lambda log: log.with_columns(status=pl.when(LARGE).then(403).otherwise("status")),
    "unreported": lambda log: log.filter(~LARGE),
    "late_logs": lambda log: log.clear(),
    "change_jump": lambda log: log.with_columns(content_hash=pl.format("{}{}", "content_hash", "fetched_at")),
    "overspent": lambda log: pl.concat([log, log.with_columns(pl.col("fetched_at") + timedelta(hours=3))]),
}


class Sites:
    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        hosts = [*np.repeat(list(HOSTS), list(HOSTS.values())), *["large"] * NEW * (NIGHTS + 1)]
        self.urls = pl.Series("url", [f"https://{host}.example/p/{number}" for number, host in enumerate(hosts)])
        self.rates = np.exp(self.rng.uniform(np.log(1 / 365), 0, len(hosts)))
        self.versions, self.dead = np.zeros(len(hosts), dtype=int), np.zeros(len(hosts), dtype=bool)

    def fetch(self, urls: pl.Series, at: datetime) -> pl.DataFrame:
        """Let a day pass, and fetch the URLs."""
        chance = self.rng.random
        self.versions += self.rng.poisson(self.rates / (3 if at.weekday() >= 5 else 1))
        self.dead |= chance(len(self.urls)) < DYING
        status = np.select([chance(len(self.urls)) < FAILING, self.dead], [503, 404], 200)
        log = pl.DataFrame({"url": self.urls, "status": status, "version": self.versions})
        log = log.filter(self.urls.is_in(urls.implode()), chance(len(self.urls)) > UNMADE)
        return log.select(
            "url",
            "status",
            fetched_at=at + pl.duration(seconds=pl.lit(pl.Series(self.rng.integers(60, 7200, log.height)))),
            content_hash=pl.when(status=200).then(pl.format("{}#{}", "url", "version")),
        )


def main(seed: int, folder: Path) -> None:
    sites, home, known = Sites(seed), recrawl.Home(folder / "healthy"), sum(HOSTS.values())
    home.ingest(pl.concat(sites.fetch(sites.urls[:known], START + timedelta(night)) for night in range(FULL_NIGHTS)))
    for night in range(NIGHTS):
        at = START + timedelta(FULL_NIGHTS + night, minutes=sites.rng.uniform(-10, 10))
        log = sites.fetch(home.plan(at, BUDGET)["url"], at)
        if night < NIGHTS - 1:
            home.ingest(log)
            home.ingest(sites.urls[known + NEW * night :][:NEW].to_frame(), "pages")
    found = home.query("FROM checks")
    print(f"seed {seed}: {found.height} findings in {NIGHTS} healthy nights", dict(Counter(found["name"])))
    print(*(f"  {as_of:%F} {message}" for as_of, message in found.select("as_of", "message").rows()), sep="\n")

    for name, spoil in FAULTS.items():
        spoilt = recrawl.Home(shutil.copytree(folder / "healthy", folder / name))
        spoilt.ingest(spoil(log))
        spoilt.plan(at + timedelta(1), BUDGET)
        print(
            f"  after one night of {name}:",
            *sorted({" ".join(row) for row in spoilt.check()["severity", "name"].rows()}),
        )


logging.disable()
for argument in sys.argv[1:] or ["0"]:
    with TemporaryDirectory() as scratch:
        main(int(argument), Path(scratch))
