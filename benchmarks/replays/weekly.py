"""Weekly crawls of real HTML, from repositories that keep pages as they were served."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import polars as pl

from recrawl.errors import RecrawlError
from recrawl.tables import TIME
from recrawl.transforms.history.urls import identify
from replays.git import Files, Repository
from replays.labels import Reading, Selectors, labelled, read_page
from replays.layouts import BuiltSite, Read, slug

WEEK = timedelta(weeks=1)
Fetches = dict[str, tuple[str, Selectors]]  # by URL, the page's blob and what in it counts


class Declared(NamedTuple):
    url: str
    selectors: Selectors


@dataclass(frozen=True)
class Crawl:
    """A folder with a log for each week, and `truth.parquet`, which has each fetch's label and simple hashes."""

    name: str
    folder: Path

    @property
    def inputs(self) -> str:
        return self.truth().write_csv()

    def truth(self) -> pl.DataFrame:
        return pl.read_parquet(self.folder / "truth.parquet", glob=False)

    def log(self, week: datetime) -> Path:
        return self.folder / f"{week:%F}.parquet"


def deployed(site: BuiltSite, steps: Iterable[Files], read: Read) -> Iterator[Fetches]:
    """Every page of the sitemap, every week."""
    selectors, pages = Selectors(site.main, site.furniture), {}
    for updates in site.updates(steps, read):
        pages |= updates
        yield {url: (page.blob, selectors) for url, page in pages.items() if page}


def archived(declared: dict[str, Declared], steps: Iterable[Files], read: Read) -> Iterator[Fetches]:
    """The archive commits a page only when its bytes differ. In any other week its fetch may have failed."""
    for files in steps:
        blobs = {slug(path.removesuffix(".html")): blob for path, blob in files.items() if path.endswith(".html")}
        yield {page.url: (blob, page.selectors) for name, page in declared.items() if (blob := blobs.get(name))}


def declarations(repository: Repository, commit: str) -> dict[str, Declared]:
    """Open Terms Archive's pages, by the slug of their snapshots' path, where CSS alone picks their content."""
    found = {}
    with repository.reader() as read:
        for path, blob in next(repository.steps([commit])).items():
            if match := re.fullmatch(r"declarations/(.+)(?<!\.history)\.json", path):
                for kind, terms in json.loads(read(blob))["terms"].items():
                    found |= _parts(f"{match[1]}/{kind}", terms)
    # A page that is declared twice is fetched once.
    return dict({page.url: (name, page) for name, page in found.items()}.values())


def _parts(name: str, terms: dict[str, Any]) -> Iterator[tuple[str, Declared]]:
    """Terms may combine several pages, whose snapshots are then named after their paths."""
    for part in terms.get("combine", [{}]):
        page = terms | part
        select, remove = (_listed(page.get(key, [])) for key in ("select", "remove"))
        if select and all(isinstance(each, str) for each in select + remove) and not page.get("filter"):
            path = PurePosixPath(urlsplit(page["fetch"]).path)
            suffix = page.get("id", path.parent / path.stem) if part else ""
            yield slug(f"{name} {suffix}"), Declared(page["fetch"], Selectors(", ".join(select), ", ".join(remove)))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def build(
    crawl: Crawl, repository: Repository, commit: str, pages: BuiltSite | dict[str, Declared], weeks: int, end: datetime
) -> None:
    """Each week's crawl is of the last commit before it, and the last crawl is at `end`."""
    commits, times = zip(*repository.commits(commit).items(), strict=True)
    crawled = [at for back in reversed(range(weeks)) if (at := end - back * WEEK) >= times[0]]
    steps = repository.steps([commits[bisect_right(times, at) - 1] for at in crawled])
    crawl.folder.mkdir(parents=True, exist_ok=True)
    readings: dict[tuple[str, Selectors], Reading] = {}
    fetched = []
    with repository.reader() as read:
        weekly = (deployed if isinstance(pages, BuiltSite) else archived)(pages, steps, read)
        for at, fetches in zip(crawled, weekly, strict=True):
            urls, bodies = identify(pl.Series(list(fetches), dtype=pl.String))["url"], []
            for url, page in zip(urls, fetches.values(), strict=True):
                bodies.append(read(page[0]))
                readings[page] = readings.get(page) or read_page(bodies[-1], page[1])
                fetched.append((url, at, page[0], readings[page]))
            log = pl.DataFrame({"url": urls, "body": bodies}, {"url": pl.String, "body": pl.Binary})
            log = log.with_columns(fetched_at=at, status=200, content_type=pl.lit("text/html; charset=utf-8"))
            log.write_parquet(crawl.log(at))
    if not fetched:
        raise RecrawlError(f"{crawl.name} has no pages in the {weeks} weeks before {end:%Y-%m-%d}")
    labels = labelled([(url, at, reading) for url, at, _, reading in fetched])
    rows = [(url, at, blob, page.visible, label) for (url, at, blob, page), label in zip(fetched, labels, strict=True)]
    schema = {"url": pl.String, "fetched_at": TIME, "bytes": pl.String, "text": pl.String, "label": pl.String}
    pl.DataFrame(rows, schema, orient="row").write_parquet(crawl.folder / "truth.parquet")
