"""Remove a host or a set of URLs from a home, leave nothing of them on the disk, and keep them out."""

import io
import json
import logging
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import polars as pl

from recrawl.errors import RecrawlError
from recrawl.fetcher.bodies import Bodies
from recrawl.fetcher.journal import open_journal
from recrawl.runner import Runner
from recrawl.settings.base import host_name
from recrawl.settings.planning import Rule
from recrawl.state.update import update
from recrawl.steps.plan_files import PLAN_FILE
from recrawl.steps.poll import cache_of, clear_cache
from recrawl.storage.places import Place, listing, remove, save, write_whole
from recrawl.store import damage, edits
from recrawl.store.home import Change, Home
from recrawl.store.parts import Part, Parts
from recrawl.store.tables import FOLDED, LASTING, RECORD, RESULTS
from recrawl.store.takedowns import Takedown
from recrawl.tables import complete
from recrawl.transforms.history.facts import leading
from recrawl.transforms.history.identity import without
from recrawl.transforms.history.patterns import with_pieces
from recrawl.transforms.history.state import among
from recrawl.transforms.schemas import FEED, PLANNED, TAKEDOWNS

log = logging.getLogger("recrawl")

_PAGES = ("report.html", "backtest.html")
_SITE = re.compile(r"(?i)(https?://|\*://)?(\*\.)?([^/*]*)(.*)", re.DOTALL)


def take_down(home: Home, given: Sequence[str], runner: Runner) -> int:
    """Give the number of known URLs that matched. Running it again finishes one that was cut short."""
    patterns = [_pattern(each) for each in given]
    with open_journal(home), cache_of(home) as cache, home.lock():
        with home.changing() as change:
            found = damage.find(change.parts)
            damage.refuse([loss for loss in found if loss.part.table in RECORD])  # or damage would get a new checksum
            if any(loss.part.table in (*RESULTS, "plan") for loss in found):
                change.swap(change.parts.of(*RESULTS, "plan"))
                change.manifest.last_plan = {}
            update(change, runner)
            takedown, aliases = _resolved(patterns, change.parts)
            clear_cache(listing(cache), takedown)
            _clear_files(home, takedown, aliases)
            _clear_tables(change, takedown, runner)
        home.erase_retired()
    if takedown.keys.is_empty():
        log.warning("no known URL matches. Any that does will be kept out")
    return len(takedown.keys)


def lift(home: Home, given: Sequence[str]) -> None:
    """Let later logs tell of the URLs again. Nothing that was removed comes back."""
    patterns = [_pattern(each) for each in given]
    with home.changing() as change:
        standing = change.parts.scan("takedowns").collect()
        known = set(standing["pattern"])
        if unknown := [pattern for pattern in patterns if pattern not in known]:
            raise RecrawlError(f'{unknown[0]} is not taken down: `recrawl query "FROM takedowns"` lists what is')
        change.replace("takedowns", standing.filter(~pl.col("pattern").is_in(patterns)))


def _pattern(given: str) -> str:
    """As a rule would take it, with its host as canonical URLs spell it. Sure slips are refused."""
    site = _SITE.fullmatch(given.strip())
    assert site
    scheme, below, name, rest = site.groups("")
    if name and not rest:
        raise RecrawlError(f"{given!r} matches no URL, since each has a path: for the whole host, write '{given}/*'")
    if rest.startswith("/"):
        with suppress(ValueError):
            name = host_name(name)
    try:
        [pattern] = Rule(match=(f"{scheme.lower()}{below}{name.lower()}{rest}",)).match
    except ValueError:
        raise RecrawlError(
            f"{given!r} is not a pattern such as 'shop.example/*': only * has a special meaning"
        ) from None
    if re.fullmatch(r"(https?)?[*:/.]*", pattern) and "*" in pattern:
        raise RecrawlError(f"{given!r} matches every URL: name a host or a path")
    return pattern


def _resolved(patterns: list[str], parts: Parts) -> tuple[Takedown, pl.Series]:
    """The takedown with its keys, and the URLs of its aliases."""
    given = pl.DataFrame({"pattern": list(dict.fromkeys(patterns)), "taken_down_at": datetime.now(UTC)})
    bare, urls = Takedown(with_pieces(given).cast(TAKEDOWNS)), parts.scan("urls").select("key", "url").collect()
    led = (parts.as_stored(table).select("key", "final_url") for table in ("fetches", "checkpoint_findings"))
    links = pl.concat(led).drop_nulls().unique().collect()
    # Where the checkpoint knows only the host that answered, any page of it may have been the one.
    answers = parts.scan("checkpoint_urls").select("key", "answered_by").drop_nulls().collect()
    named = pl.col("answered_by").is_in(bare.patterns["pattern"].str.extract("^(?:[a-z*]+://)?([^/]+)/").implode())
    answers = answers.filter(named & ~among(links["key"]) | bare.covers_all_of(answers["answered_by"]))
    aliases = urls.filter(among(pl.concat([links["key"].filter(bare.covers(links["final_url"])), answers["key"]])))
    return Takedown(bare.patterns, urls.filter(bare.covers(urls["url"]))["key"], aliases["key"]), aliases["url"]


def _clear_tables(change: Change, takedown: Takedown, runner: Runner) -> None:
    before = change.parts
    told = before.scan("changes").filter(among(takedown.keys)).sort("seq")
    last = told.group_by("key").agg(pl.col("url", "id").last())
    notices = last.update(leading(before.scan("facts")).select("key", "id"), on="key").sort("key").collect()
    # Most of what is folded is about to be made anew. Two tables hold no more of a URL than its key.
    for part in before.parts:
        if part.table not in (*FOLDED.keys() - {*LASTING}, "written_off", "dropped"):
            _clear_part(change, part, takedown)
    cleared = change.parts != before
    edits.write_off_fetches(change, before)

    notices = notices.with_columns(
        seq=pl.int_range(pl.len()) + change.manifest.last_seq + 1,
        kind=pl.lit("correction"),
        seen_at=datetime.now(UTC),
        flapping=False,
    )
    change.add("changes", complete(notices, FEED).cast(FEED))
    change.manifest.last_seq += notices.height
    update(change, runner, anew=cleared)
    patterns = pl.concat([before.scan("takedowns").collect(), takedown.patterns])
    change.replace("takedowns", with_pieces(patterns.unique("pattern", keep="first", maintain_order=True)))


def _clear_part(change: Change, part: Part, takedown: Takedown) -> None:
    """What its rows were billed stays, and so does what a plan's visit may yet be billed."""
    rows = change.parts.only([part]).as_stored(part.table).collect()
    if (kept := takedown.cleared(rows)).equals(rows):
        return
    if part.table == "reads":
        edits.write_off_reads(change, without(rows, kept["row_id"]))
    elif part.table == "checkpoint_activity":
        edits.write_off_days(change, rows.join(kept, on="host", how="anti"), "fetches")
    elif part.table == "planned":
        gone = rows.join(kept, on="key", how="anti").select("key", "planned_at", "due_at", "expected_cost")
        kept = pl.concat([kept, complete(gone, PLANNED)])
    edits.keep(change, part, rows, kept)


def _clear_files(home: Home, takedown: Takedown, aliases: Iterable[str]) -> None:
    """What the home wrote beside its tables and its cache."""
    home.confirm_lock()
    plans = [*listing(home.plans)]
    if destination := home.settings.storage.destination(home.root):
        copies = listing(destination)
        plans += [file for file in copies if PLAN_FILE.fullmatch(file.name) or file.name == home.latest_plan.name]
    for file in plans:
        if file.suffix == ".parquet":
            _clear_plan(file, takedown)
    _clear_bodies(home.root / "bodies", takedown, aliases)
    _clear_pauses(home.root / "fetching" / "pauses.json", takedown)
    remove(home.root / name for name in _PAGES)


def _clear_plan(file: Place, takedown: Takedown) -> None:
    content = file.read_bytes()
    try:
        rows, metadata = pl.read_parquet(content), pl.read_parquet_metadata(io.BytesIO(content))
    except pl.exceptions.PolarsError:
        raise RecrawlError(f"{file} is damaged, so it cannot be cleared: delete it, and try again") from None
    if not (kept := takedown.cleared(rows)).equals(rows):
        metadata.pop("ARROW:schema", None)
        write_whole(file, partial(kept.write_parquet, compression="snappy", metadata=metadata))


def _clear_bodies(folder: Place, takedown: Takedown, aliases: Iterable[str]) -> None:
    """A body stays only if its description shows it to be another page's."""
    files, urls = listing(folder), []
    for file in files:
        if file.suffix == ".json":
            with suppress(ValueError, KeyError):
                urls.append(json.loads(file.read_bytes())["url"])
    others = takedown.cleared(pl.DataFrame({"url": urls}, {"url": pl.String}))["url"]
    kept = map(Bodies(folder).path, set(others) - set(aliases))
    remove(files.keys() - {file for body in kept for file in (body, body.with_suffix(".json"))})


def _clear_pauses(file: Place, takedown: Takedown) -> None:
    with suppress(FileNotFoundError, ValueError):
        pauses = json.loads(file.read_bytes())
        hosts = takedown.cleared(pl.DataFrame({"host": list(pauses)}, {"host": pl.String}))["host"]
        save(file, json.dumps({host: pauses[host] for host in hosts}).encode())
