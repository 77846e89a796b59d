"""The memory that the links of a large site take.

Usage: python benchmarks/links.py FOLDER PAGES

Each page has a menu of 20 links and 20 more of its own, of which one leads to a URL that is not fetched. The log has
them as the fetcher writes them, so no time goes on reading HTML.
"""

import sys
from pathlib import Path

import logs
import polars as pl
from scale import new_home, run

from recrawl.tables import LINKS_COLUMN

SITE, LINKS, PAGES_A_FILE = "https://site.example/", 20, 100_000


def main(folder: Path, pages: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    home, log, n = new_home(folder), folder / "log", pl.col("n")
    (home / "recrawl.toml").write_text(f'[[sources]]\nurl = "{SITE}"\nfollow_links = true\n', encoding="utf-8")
    log.mkdir(exist_ok=True)
    menu = [pl.lit(f"^{SITE}section/{each}") for each in range(LINKS)]
    own = [pl.format(SITE + "p/{}", n.hash(each) % pages) for each in range(LINKS - 1)]
    for start in range(0, pages, PAGES_A_FILE):
        pl.select(n=pl.int_range(start, min(start + PAGES_A_FILE, pages))).select(
            pl.concat_str(*menu, *own, pl.format(SITE + "more/{}", n), separator=" ").alias(LINKS_COLUMN),
            url=pl.format(SITE + "p/{}", n),
            fetched_at=logs.START,
            status=200,
            content_hash=n.cast(pl.String),
        ).write_parquet(log / f"{start}.parquet", row_group_size=5000)
    run("ingest", log, "--home", home).show(f"ingest {pages:,} pages with {2 * LINKS * pages:,} links")
    run("plan", "--budget", pages // 10, "--home", home).show("plan")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2])) if len(sys.argv) == 3 else sys.exit(__doc__)
