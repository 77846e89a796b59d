"""Watch a real site from its address alone: a year of its deploys is served on loopback, with and without its sitemap.

    python benchmarks/sites.py [SITE ...] [--repositories FOLDER]

Each cycle is what `recrawl run --fetch` does. The first has the budget for the whole site, and each later one a share
of that. The script gets as many requests in each cycle as recrawl made, robots.txt and sitemaps included. A page is
stale for a cycle if, once the cycle's fetches are done, its copy is missing or has other main text than the site.
`--sitemap followed` serves the sitemap and sets `follow_links`.
"""

import argparse
import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import time_machine
from replays.deploys import Deploys, served
from replays.git import Repository
from replays.layouts import BuiltSite
from replays.pinned import PINNED

import recrawl
from recrawl.fetcher.run import fetch_plan
from recrawl.runner import Runner
from recrawl.steps.plan import Request, make_plan, plan_discoveries
from recrawl.steps.poll import poll
from recrawl.store.home import Home

SITES = [name for name, pin in PINNED.items() if isinstance(pin.layout, BuiltSite)]


@dataclass
class Copies:
    """What one crawler holds, and how stale that has been."""

    deploys: Deploys
    with_sitemap: bool
    held: dict[str, int] = field(default_factory=dict)
    stale_days: float = 0

    def take(self, path: str) -> str | None:
        if (name := self.deploys.file(path)) and name.endswith(".html"):
            self.held[name] = self.deploys.version(self.deploys.tree[name])
            return name
        return None

    def wait(self, cycle: timedelta) -> None:
        pages = self.deploys.pages(self.deploys.sitemap() if self.with_sitemap else ())
        self.stale_days += cycle.days * sum(self.held.get(name) != version for name, version in pages.items())

    def found(self) -> float:
        pages = self.deploys.pages()
        return len(pages.keys() & self.held.keys()) / len(pages)


class Script:
    """New pages first, then those whose lastmod moved, then the oldest. With no sitemap it follows links."""

    def __init__(self, copies: Copies) -> None:
        self.copies, self.fetches = copies, 0
        self.known: dict[str, tuple[int, object]] = {"/": (0, None)}  # when each path was fetched, and its lastmod then
        self.dead: set[str] = set()

    def run(self, requests: int) -> None:
        deploys, began = self.copies.deploys, self.fetches
        listed = deploys.sitemap() if self.copies.with_sitemap else {}
        self.known = {path: self.known.get(path, (0, None)) for path in listed} or self.known

        def turn(path: str) -> tuple[bool, bool, int]:
            at, lastmod = self.known[path]
            return at > 0, lastmod == listed.get(path), at

        for _ in range(requests - 1 - bool(listed)):  # less robots.txt and the sitemap
            if not (due := [path for path, (at, _) in self.known.items() if at <= began and path not in self.dead]):
                return
            path, self.fetches = min(due, key=turn), self.fetches + 1
            self.known[path] = self.fetches, listed.get(path)
            if not (name := self.copies.take(path)):
                self.dead.add(path)
            elif not listed:
                pages = (each for each in deploys.links(name, deploys.tree[name]) if Path(each).suffix in ("", ".html"))
                self.known = dict.fromkeys(pages, (0, None)) | self.known


def run(home: Home, budget: int, asked: list[str]) -> list[str]:
    """One cycle. Gives the paths that were fetched as pages."""
    request, runner = Request(budget), Runner(home.settings.compute)
    poll(home)
    polled, first = len(asked), make_plan(home, request)
    while fetch_plan(home).outcomes and plan_discoveries(home, request, first, runner):
        pass
    return asked[polled:]


def false_events(home: Path, deploys: Deploys) -> tuple[int, int]:
    """The feed's changes, deletions and moves that the deploys do not bear out, and the number of all."""

    def shown(url: str, time: datetime) -> int | None:
        deploys.move_to(time)
        name = deploys.file(urlsplit(url).path)
        return name and hash(
            (name, deploys.version(deploys.tree[name]) if name.endswith(".html") else deploys.tree[name])
        )

    events = recrawl.Home(home).query("""
        SELECT url, kind, since, seen_at, moved_to FROM changes
        WHERE kind IN ('changed', 'gone', 'moved') AND seq NOT IN (SELECT corrects FROM changes WHERE corrects > 0)
    """)
    false = 0
    for url, kind, since, seen_at, moved_to in events.iter_rows():
        now = shown(url, seen_at)
        is_stub = now and b'="refresh"' in deploys.read(deploys.tree[deploys.file(urlsplit(url).path)])
        if kind == "changed":
            false += now == shown(url, since)
        else:
            false += bool(now) and not is_stub and (kind == "gone" or now != shown(moved_to, seen_at))
    return false, events.height


def trial(deploys: Deploys, sitemap: str, times: list[datetime], share: float, folder: Path) -> Iterator[str]:
    with_sitemap = sitemap != "hidden"
    cycle, ours = times[1] - times[0], Copies(deploys, with_sitemap)
    script = Script(Copies(deploys, with_sitemap))
    deploys.move_to(times[0])
    size = len(deploys.pages(deploys.sitemap()))
    with served(deploys, with_sitemap) as (address, asked):
        source = f'url = "{address}"' + ", follow_links = true" * (sitemap == "followed")
        settings = f'sources = [{{{source}}}]\ncycle = "{cycle.days}d"\n[http]\nallow_private = true\ndelay = "0s"\n'
        (folder / "recrawl.toml").write_text(settings, encoding="utf-8")
        for time in times:
            deploys.move_to(time)
            before = len(asked)
            with time_machine.travel(time):
                fetched = run(Home.open(folder), 2 * size if time == times[0] else round(share * size), asked)
            for path in fetched:
                ours.take(path)
            script.run(len(asked) - before)
            for copies in (ours, script.copies):
                copies.wait(cycle)
    found = [each.found() for each in (ours, script.copies)]
    false, events = false_events(folder, deploys)
    yield from (f"{len(asked):,}", f"{found[0]:.1%}", f"{found[1]:.1%}")
    yield from (f"{ours.stale_days:,.0f}", f"{script.copies.stale_days:,.0f}")
    yield from (f"{ours.stale_days / max(script.copies.stale_days, 1):.2f}", f"{false} of {events}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sites", nargs="*", default=SITES, metavar="SITE", help=f"of {', '.join(SITES)}")
    parser.add_argument("--repositories", type=Path, help="where clones are kept, each under its site's name")
    parser.add_argument("--cycle", type=int, default=7, help="in days")
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--share", type=float, default=0.1, help="of the site's pages: each later cycle's budget")
    parser.add_argument("--sitemap", nargs="*", default=["served", "hidden"], choices=["served", "hidden", "followed"])
    options = parser.parse_args()
    logging.getLogger("recrawl").setLevel(logging.ERROR)
    print(
        "| site | sitemap | requests | found | by the script | stale page-days | the script's | ratio | false events |"
    )
    for name in options.sites:
        pin = PINNED[name]
        start = datetime.fromisoformat(pin.end).replace(tzinfo=UTC) - timedelta(days=options.days)
        times = [start + timedelta(days=day) for day in range(0, options.days, options.cycle)]
        with TemporaryDirectory() as scratch:
            if not (repository := Repository((options.repositories or Path(scratch)) / name)).path.exists():
                repository.path.mkdir(parents=True)
                Repository.clone(f"https://github.com/{pin.repository}.git", pin.commit, repository.path)
            with repository.reader() as read:
                deploys = Deploys(repository, read, pin.layout, pin.commit, start)
                for sitemap in options.sitemap:
                    (home := Path(scratch, sitemap)).mkdir()
                    figures = trial(deploys, sitemap, times, options.share, home)
                    print(f"| {name} | {sitemap} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main()
