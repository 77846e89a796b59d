"""Judge the findings that folds have left, and append what they proved to the outcomes and the feed.

Most URLs need only their trail and their new findings. One that was replayed has all of its findings, and what it was
told before is amended. A new verdict on its host calls for a replay, and so does news of a listing that is the record.
"""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import accumulate, chain

import polars as pl

from recrawl.runner import BYTES_A_ROW, Runner, at_once, ranges
from recrawl.settings import Settings
from recrawl.sources.catalog import Known, expand, listing_pages
from recrawl.state import verdicts
from recrawl.store.home import Change
from recrawl.store.parts import Keys, Part, Parts, write_part
from recrawl.store.tables import CHECKPOINT
from recrawl.tables import TIME, complete
from recrawl.transforms.content.diffs import with_diffs
from recrawl.transforms.feed import events, imposed, listings
from recrawl.transforms.history import rules
from recrawl.transforms.history.facts import leading
from recrawl.transforms.history.fold import distinct_reads
from recrawl.transforms.history.state import among, by_key, merged
from recrawl.transforms.history.thinning import by_listing, repeating
from recrawl.transforms.hosts import dropouts
from recrawl.transforms.hosts.verdicts import Verdicts, of_findings
from recrawl.transforms.replay import replay
from recrawl.transforms.runs import Runs, places
from recrawl.transforms.schemas import FEED, OUTCOMES, TOLD, TRAIL

_READ = ("trail", "findings", "urls", "fetches", "signals", "changes", "steps", "aliases", "lent", *CHECKPOINT)
_NEVER = datetime.min.replace(tzinfo=UTC)


@dataclass(frozen=True)
class _Job:
    parts: Parts
    verdicts: Verdicts
    changed: Verdicts | None  # since the feed was last added to; None if every URL is judged from its first fetch
    added: Parts  # the signals that are new in this commit
    repeating: pl.DataFrame | None  # the reads that left their repeats out; None if no listing was ever the record
    judgement: int
    newest: datetime
    complete: pl.DataFrame  # the hosts whose runs are, each with its `complete_at`
    settings: Settings


def keeps_listings(parts: Parts) -> bool:
    return not _fielded(parts).scan("signals").drop_nulls("fields").head(1).collect().is_empty()


def _fielded(parts: Parts) -> Parts:
    return parts.only(part for part in parts.of("signals") if "fields" not in part.blank)


def catch_up(change: Change, added: Parts, earlier: Verdicts, runner: Runner) -> None:
    manifest, parts, now = change.manifest, change.parts, verdicts.stored(change.parts)
    newest = max((part.last_at for part in parts.of("fetches") if part.last_at), default=_NEVER)
    changed = verdicts.difference(earlier, now, manifest.fed_until) if manifest.fed_until else None
    reads = _repeating(change) if keeps_listings(parts) else None
    rows = parts.count("trail", "findings", *([] if changed else ["changes"]), *([] if reads is None else ["signals"]))
    rows += parts.count("blocks")  # which a diff reads

    manifest.judgements += 1
    read, signals = parts.only(parts.of(*_READ)), added.only(added.of("signals"))
    job = _Job(read, now, changed, signals, reads, manifest.judgements, newest, _complete(change), change.settings)
    shards = ranges(runner.compute, rows, least=manifest.shards)
    written = parts.only(chain(*runner.over_shards("judge", partial(_judge, job), shards)))
    drafts = written.of("events")
    starts = [*accumulate((part.rows for part in drafts), initial=manifest.last_seq + 1)]
    number = partial(_number, parts.only(parts.of("urls", "facts", "steps", "blocks")))
    told = (
        runner.over("number", [partial(number, *each) for each in zip(drafts, starts, strict=False)], "shards")
        if drafts
        else []
    )

    change.swap(parts.of("trail", "findings"), [*written.of("trail", "outcomes"), *told])
    manifest.last_seq, manifest.fed_until = starts[-1] - 1, newest


def _repeating(change: Change) -> pl.DataFrame:
    reads = distinct_reads(change.parts.scan("reads").collect())
    pages = listing_pages(expand(change.settings.sources, reads, Known.of(change.parts.scan)))
    return repeating(by_listing(reads, pages))


def _complete(change: Change) -> pl.DataFrame:
    settings, urls = change.settings, change.parts.scan("urls")
    urls = urls if any(host.complete_runs for host in settings.hosts.values()) else urls.clear()
    hosts = urls.group_by("host").agg(ran_at=dropouts.ran_at(settings.cycle).max())
    return hosts.select("host", complete_at=dropouts.complete_at(settings)).drop_nulls().collect()


def _judge(job: _Job, keys: Keys) -> list[Part]:
    """One range's trail and outcomes, and a draft of its rows of the feed, whose numbers depend on earlier ranges."""
    col, parts = pl.col, job.parts
    trail, fresh = (parts.scan(table, keys).collect() for table in ("trail", "findings"))
    affected = verdicts.affected(parts, keys, job.changed) if job.changed else fresh["key"].clear()
    urls, states, said = _imposed(job, keys)
    affected = pl.concat([affected, imposed.unmuted(states, said)]) if said.height else affected
    shown = _listed(job, keys, pl.concat([fresh["key"], affected]))
    items = affected.clear() if shown is None else shown["key"].unique()
    if job.changed:
        fresh = pl.concat([fresh, *_replayed(job, keys, pl.concat([affected, items]))])
    touched = trail.select(among(fresh["key"])).to_series()
    rows = merged(
        trail.filter(touched).with_columns(fresh=False), by_key(complete(fresh, TRAIL)).with_columns(fresh=True)
    )
    runs = Runs(rows["key"])
    rows = rows.filter(runs.after(runs.last_of(rows["outcome"].is_null().to_numpy()) - 1))
    is_answer = col("outcome").is_in(TOLD).fill_null(False)
    answers, others = rows.filter(is_answer), rows.filter(~is_answer)

    if shown is not None:
        answers = listings.with_first_sights(answers, shown)
    answers = of_findings(answers, job.verdicts, partial(_of_urls, parts, keys, "host"))
    found, kept = events.events(answers)
    if shown is not None:
        found = merged(found.filter(~among(items)), listings.events(found.filter(among(items)), shown))
    marks = others.filter(col("outcome").is_null())
    revised = among(marks["key"]) if job.changed else pl.lit(True)
    told = parts.scan("changes", keys).filter(revised)
    told = told if marks.height or not job.changed else told.clear()
    heard = ~among(imposed.muted(states))
    found, told = found.filter(heard), told.filter(heard, col("imposed").is_null())
    found = pl.concat([found.filter(~revised), events.amendments(told.collect().sort("seq"), found.filter(revised))])
    if urls.height:
        found = imposed.with_imposed(found, said, states, urls)

    proved = (answers.filter("fresh").with_columns(outcome="proved"), others)
    outcomes = [marks.with_columns(seen_at=job.newest), *(each.drop_nulls("row_id") for each in proved)]
    outcomes = [each.with_columns(fetched_at="seen_at", judgement=job.judgement) for each in outcomes]
    tables = {
        "trail": pl.concat([trail.filter(~touched), kept]),
        "outcomes": pl.concat(each.select(OUTCOMES.names()).cast(OUTCOMES) for each in outcomes),
        "events": found,
    }
    return [write_part(parts.root, table, by_key(rows)) for table, rows in tables.items() if rows.height]


def _imposed(job: _Job, keys: Keys) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """The URLs that have or ever had an imposed state, those states, and what the feed has said of these URLs."""
    col, parts = pl.col, job.parts
    excluding = [rule for rule in job.settings.rules if rule.exclude is not None]
    feed = parts.only(part for part in parts.of("changes") if "imposed" not in part.blank).scan("changes", keys)
    ever = feed.filter("imposed").select("key").collect()["key"]
    aliases = parts.scan("aliases", keys).filter(~col("apart")).select("key", "moved_to")
    known = parts.scan("urls", keys).select("key", "url", "host", "visited_at", "last_fetched_at")
    known = known if len(ever) or excluding or job.complete.height or parts.of("aliases") else known.clear()
    urls = known.join(job.complete.lazy(), on="host", how="left").join(aliases, on="key", how="left").collect()
    excluded = rules.ruled(urls["url"], excluding).get("exclude", pl.lit(False))
    urls = urls.with_columns(excluded=excluded, dropped_at=dropouts.dropped_at(job.settings.cycle))
    states = imposed.states(urls, pl.lit(job.newest, TIME))
    urls = urls.filter(among(pl.concat([ever, states["key"]])))
    said = parts.scan("changes", keys).filter(among(urls["key"]))
    return urls, states, (said if urls.height else said.clear()).collect().sort("seq")


def _listed(job: _Job, keys: Keys, fetched: pl.Series) -> pl.DataFrame | None:
    """All that listings which are the record have shown of the URLs that are to be judged, if anything."""
    if job.repeating is None:
        return None
    items = _fielded(job.parts).scan("signals", keys).drop_nulls("fields").select("key", "source")
    if job.changed:
        items = items.filter(
            among(pl.concat([fetched, job.added.scan("signals", keys).select("key").collect()["key"]]))
        )
    if (pairs := items.unique().collect()).is_empty():
        return None
    signals = job.parts.scan("signals", keys).filter(among(pairs["key"])).collect()
    return listings.shown(signals.join(pairs, on=["key", "source"], how="semi"), job.repeating)


def _replayed(job: _Job, keys: Keys, wanted: pl.Series) -> list[pl.DataFrame]:
    """The findings of some URLs' whole records, read as many at a time as there is room for."""
    if wanted.is_empty():
        return []
    record, room = (
        job.parts.only(job.parts.of("fetches", "lent", "steps", *CHECKPOINT)),
        at_once(job.settings.compute, BYTES_A_ROW),
    )
    sizes = job.parts.scan("urls", keys).filter(among(wanted)).select("key", "fetches").collect()
    lots = sizes.with_columns(lot=pl.col("fetches").cast(pl.Int64).cum_sum() // room).partition_by("lot")
    return [replay(record, lot["key"], job.settings).findings() for lot in lots]


def _number(state: Parts, draft: Part, first_seq: int) -> Part:
    rows = state.only([draft]).scan("events").collect()
    ids = leading(state.scan("facts", draft.keys)).select("key", "id").drop_nulls().collect()
    rows = rows.join(ids, on="key", how="left", maintain_order="left").with_columns(
        seq=pl.int_range(pl.len()) + first_seq,
        url=rows["url"].fill_null(_of_urls(state, draft.keys, "url", rows["key"])),
    )
    if state.of("steps"):
        rows = with_diffs(rows, partial(state.scan, keys=draft.keys))
    return write_part(state.root, "changes", rows.select(FEED.names()))


def _of_urls(parts: Parts, keys: Keys, column: str, wanted: pl.Series) -> pl.Series:
    """A column of the state, for each of the wanted keys. What it gives for a key that it lacks means nothing."""
    urls = parts.scan("urls", keys).select("key", column).collect()
    if urls.is_empty():
        return urls[column].clear(len(wanted))
    return urls[column].rechunk()[places(urls["key"], wanted)]
