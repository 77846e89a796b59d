"""The public repositories that docs/results.md is measured on. None of their data is kept in this one."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from replays.git import Repository
from replays.history import History
from replays.layouts import BuiltSite, FilePerPage, Layout, Page, RecordPerPage, build, slug
from replays.logged import CrawlerLog


@contextmanager
def opened(repository: str, commit: str, cache: Path) -> Iterator[Repository]:
    """The clone that the user has put in the cache, or else a new one, which is not kept."""
    if (ready := cache / "clones" / repository).is_dir():
        yield Repository(ready)
        return
    print(f"Cloning {repository}", flush=True)
    with TemporaryDirectory() as scratch:
        yield Repository.clone(f"https://github.com/{repository}.git", commit, Path(scratch))


@dataclass(frozen=True)
class Pin:
    repository: str  # on GitHub
    commit: str
    licence: str
    holds: str
    layout: Layout | CrawlerLog
    end: str = "2026-08-20"
    days: int = 365

    def history(self, name: str, cache: Path) -> History:
        """Only the history is kept, so a repository is cloned once."""
        folder = cache / "histories" / name
        end = datetime.fromisoformat(self.end).replace(tzinfo=UTC)
        about = {"source_repo": self.repository, "commit": self.commit, "licence": self.licence}
        if (folder / "about.json").exists():
            kept = History.read(folder)
            if (kept.about, kept.end, (kept.end - kept.start).days) == (about, end, self.days):
                return kept
        with opened(self.repository, self.commit, cache) as clone:
            if isinstance(self.layout, CrawlerLog):
                history = self.layout.history(name, clone, self.commit, self.days, end)
            else:
                history = build(name, clone, self.layout, self.commit, self.days, end)
        replace(history, about=about).write(folder)
        return History.read(folder)


def _groceries(poll: Any) -> dict[str, Page]:
    return {
        f"https://pricewatch.example/product/{item['code']}": Page(
            slug(item["cat1"]["en"]), (item["prices"], item["offers"])
        )
        for item in poll
    }


def _stations(poll: Any) -> dict[str, Page]:
    prices = ("bensin95", "bensin95_discount", "diesel", "diesel_discount")
    return {
        f"https://fuel-{station['key'].partition('_')[0]}.example/station/{station['key']}": Page(
            "station", [station.get(price) for price in prices]
        )
        for station in poll["stations"]
    }


def _spanner_type(path: str) -> str:
    return match[1] if (match := re.match(r"spanner/docs/(reference|samples)/", path)) else slug(path.split("/")[0])


PINNED = {
    "hk-groceries": Pin(
        "molamopw/projectpw",
        "ec372b2575d8850fd0ff19667b49111400e14306",
        "Apache-2.0; the terms of its upstream data were not checked",
        "supermarket prices, polled daily",
        RecordPerPage("pricewatch_itemlist.json", _groceries),
        end="2025-04-20",
    ),
    "iceland-fuel": Pin(
        "gasvaktin/gasvaktin",
        "44b4ddc30972d9a6d7c829ac3d772cbe08c77f83",
        "MIT",
        "fuel prices, polled every 15 minutes",
        RecordPerPage("vaktin/gas.json", _stations),
    ),
    "peps": Pin(
        "python/peps",
        "ba4deeb7969588d937da609008d05bb83a47b1ab",
        "public domain or CC0-1.0",
        "standards, as edited",
        FilePerPage(r"peps/(?P<path>pep-\d{4})\.rst", "peps", lambda path: "pep"),
    ),
    "release-feeds": Pin(
        "endoflife-date/release-data",
        "f626bdef8bf9d1503707c05034905184c3a795d6",
        "MIT",
        "lists of releases, polled every 6 hours",
        FilePerPage(r"releases/(?P<path>[^/]+)\.json", "releases", lambda path: "releases"),
    ),
    "scoop-extras": Pin(
        "ScoopInstaller/Extras",
        "cd859b80b1a30eeb54b18f140c7d9972f68dfb31",
        "Unlicense",
        "a catalogue of packages, mostly kept by a bot",
        FilePerPage(r"(?P<path>bucket/[^/]+)\.json", "scoop"),
    ),
    "spanner-docs": Pin(
        "apstndb/spanner-docs-mirror",
        "e2e6cabf1a1374a83cbc11f5b876166342d488a1",
        "CC-BY-4.0",
        "a vendor's docs, polled daily",
        FilePerPage(r"docs/docs\.cloud\.google\.com/(?P<path>.+)\.md", "cloud-docs", _spanner_type),
        days=183,
    ),
    "terms": Pin(
        "OpenTermsArchive/contrib-versions",
        "d6fb386efcd5ef42d33090dfaf21d7b2cc748246",
        "ODC-By-1.0",
        "many services' legal pages, polled every 6 to 12 hours",
        FilePerPage(r"(?P<host>[^./][^/]*)/(?P<path>[^/]+)\.md", page_type=slug),
    ),
    "tldr": Pin(
        "tldr-pages/tldr",
        "08e345f42639f67d99282813247ac670dc6e87cb",
        "CC-BY-4.0",
        "a wiki, as edited",
        FilePerPage(r"(?P<path>pages[^/]*/.+)\.md", "tldr"),
    ),
    "comdev": Pin(
        "apache/comdev-site",
        "13f8e60a8a7eaef3fafe8903bb2fd46d5f549338",
        "Apache-2.0",
        "a Hugo site, whose lastmod is often missing",
        BuiltSite("content/sitemap.xml", "comdev", "main"),
        end="2026-06-11",
    ),
    "cp-algorithms": Pin(
        "cp-algorithms/cp-algorithms",
        "f41dcf73baf45a20ee3250eb52b5a9d314ba06c3",
        "CC-BY-SA-4.0",
        "a MkDocs site, whose lastmod is the day of the build",
        BuiltSite("main/sitemap.xml", "cp-algorithms", "article", ".metadata"),
        end="2026-07-19",
    ),
    "jena": Pin(
        "apache/jena-site",
        "0578f2ad8a0210c61e8577f62867170db9911148",
        "Apache-2.0",
        "a Hugo site, whose lastmod is that of the page's source",
        BuiltSite("content/sitemap.xml", "jena"),
        end="2022-01-01",
    ),
}
LOG, NEW_LOG = "councils", "councils-new"
PINNED_LOG = Pin(
    "digital-land/developer-contributions-collection",
    "765431f628b049a206704a68bd368bbd63a3dd3e",
    "Crown copyright, Open Government Licence 3.0",
    "a crawler's daily log",
    CrawlerLog("collection/log"),
    end="2024-03-02",
    days=1073,
)


def are_pinned(histories: list[History]) -> bool:
    """The log has cases of its own, so it and the rest may each be there or not."""
    commits = {history.name: history.about.get("commit") for history in histories}
    log = commits.pop(LOG, PINNED_LOG.commit)
    return log == PINNED_LOG.commit and commits in ({}, {name: pin.commit for name, pin in PINNED.items()})
