"""The verdicts on hosts, and what fetches prove once they are allowed for.

They are found once, after each fold. The model, the feed and the views all take them from here.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import polars as pl

from recrawl.settings import Settings
from recrawl.tables import complete
from recrawl.transforms import tuning
from recrawl.transforms.cycle import Cycle
from recrawl.transforms.history.fold_fetches import join_versions, without_flips
from recrawl.transforms.history.redirects import leads_on
from recrawl.transforms.history.state import Over, Scan, among
from recrawl.transforms.hosts import health, incidents, missing_hashes, sales, stand_ins, validators
from recrawl.transforms.hosts.activity import Activity
from recrawl.transforms.runs import Runs, as_before, pick
from recrawl.transforms.schemas import AWAY, HINTS, INCIDENTS, LIFE, OUTCOME, RULINGS, STAND_INS, TRAITS, VERDICTS

_LAST_FETCH = ("key", "host", "last_outcome", "last_fetched_at", "turned_at", "visited_at", "failures")


class Verdicts(NamedTuple):
    rulings: pl.DataFrame = RULINGS.to_frame()
    stand_ins: pl.DataFrame = STAND_INS.to_frame()
    incidents: pl.DataFrame = INCIDENTS.to_frame()
    traits: pl.DataFrame = TRAITS.to_frame()

    @classmethod
    def of(cls, rows: pl.DataFrame) -> "Verdicts":
        kinds = {"hint": RULINGS, "content": STAND_INS, "since": INCIDENTS, "trait": TRAITS}
        rulings, stand_ins, incidents, traits = (
            rows.drop_nulls(name).select(each.names()) for name, each in kinds.items()
        )
        return cls(rulings, stand_ins, incidents.sort("since", "host", "until"), traits)

    def having(self, trait: str) -> pl.Series:
        return self.traits.filter(trait=trait)["host"]

    def rows(self) -> pl.DataFrame:
        return pl.concat(complete(each, VERDICTS) for each in self)


def find(
    over: Over, urls: int, recent: Activity, ever: Activity, earlier: Verdicts, settings: Settings, cycle: Cycle
) -> Verdicts:
    """The verdicts on so many `urls`, at the time of their newest fetch."""
    col, unhashed = pl.col, missing_hashes.days_without(recent)
    compared = over("compare", partial(_compare, urls, unhashed, cycle))
    shown, turns, flips, tags = map(pl.concat, zip(*compared, strict=True))
    repeated, found, held, outages = stand_ins.repeated_contents(shown), *[STAND_INS.to_frame()] * 2, []
    traits = [sales.hosts(flips).to_frame().with_columns(trait=pl.lit("sales")), _private(tags)]
    if len(repeated) or turns["pages"].sum() >= tuning.MANY_PAGES:
        contents, tally = map(pl.concat, zip(*over("tally", partial(_tally, repeated, unhashed, cycle)), strict=True))
        tally = health.add_tallies([tally])
        found = stand_ins.find(contents, tally, recent, settings, cycle)
        traits.append(found.filter(col("passing").is_null()).select("host", trait=pl.lit("alike")).unique())
        found = found.drop_nulls("passing")
        held = contents.filter(col("holding") > 0) if contents.height else held
        if found["passing"].any():
            turns, tally = incidents.with_stand_ins(turns, tally, stand_ins.as_turns(contents, found))
        outages.append(incidents.find(turns, tally, recent, cycle))

    # That looked only at recent days, and at hosts that have bad pages now. An older incident still excuses a 404.
    unseen = ~col("host").is_in(turns["host"].implode()) | (turns["pages"].sum() < tuning.MANY_PAGES)
    unseen |= col("day") < pl.lit(recent.days["day"].min(), pl.Date)

    def past(rows: pl.DataFrame) -> pl.DataFrame:
        lost_pages = rows.filter("turned", col("outcome").is_in(AWAY))["host"]
        if lost_pages.is_empty():
            return INCIDENTS.to_frame()
        rows = rows.filter(col("host").is_in(lost_pages.implode()), unseen)
        return incidents.past(missing_hashes.without(rows, unhashed))

    # A notice that is over, or a validator that is no longer logged, passes out of sight and stays what it was.
    if earlier.stand_ins.height:
        over_by_now = earlier.stand_ins.filter("passing").join(held, on=["host", "content"], how="anti")
        found = pl.concat([found, over_by_now]).unique(["host", "content"], keep="first")
    rulings = recent.map(validators.rulings)
    if earlier.rulings.height:
        hinted = recent.map(lambda rows: rows.drop_nulls("hint").select("host").unique())
        rulings = pl.concat([rulings, earlier.rulings.join(hinted, on="host", how="anti")])
    every = pl.concat([*outages, ever.map(past)]).sort("since", "host", "until")
    return Verdicts(rulings, found, every, pl.concat(traits).sort("trait", "host"))


def _compare(urls: int, unhashed: pl.Series, cycle: Cycle, scan: Scan) -> tuple[pl.DataFrame, ...]:
    bad = scan("urls").select(*_LAST_FETCH, "url", "visits", "answer", "moved_to").drop_nulls("turned_at").collect()
    signals = scan("recent_signals").select("key", "source", "present").collect()
    shown = stand_ins.searched(scan("versions").select("key", "content").collect(), urls)
    flips = sales.flips(scan("urls"), scan("versions"), tuning.SEARCHED_URLS / max(urls, 1))
    tags = scan("urls").drop_nulls("noindex").group_by("host").agg(pl.len(), pl.col("indexable").count()).collect()
    return shown, incidents.turns(missing_hashes.as_visits(bad, unhashed), signals, cycle), flips, tags


def _private(tags: pl.DataFrame) -> pl.DataFrame:
    """Hosts where most pages have always said `noindex`. That is meant for the public's search engines, not for us."""
    hosts = tags.group_by("host").sum().filter(2 * pl.col("indexable") < pl.col("len"))
    return hosts.select("host", trait=pl.lit("private"))


def _tally(repeated: pl.Series, unhashed: pl.Series, cycle: Cycle, scan: Scan) -> tuple[pl.DataFrame, pl.DataFrame]:
    urls = scan("urls").select(*_LAST_FETCH, "answered_by", "led_to", "absent_content").collect()
    urls = missing_hashes.as_visits(urls, unhashed)
    contents = stand_ins.weigh_contents(urls, scan("versions"), scan("recent_signals"), repeated, cycle)
    return contents, health.tally(urls, cycle, only=("good", "troubled", "away", "good_at"))


def life(soft_404: pl.Expr) -> pl.Expr:
    """`moved` or `gone` for a page that is, unless an incident has `excused` it. A 404 must be seen twice."""
    col = pl.col
    away = (col("misses") > 0) & ~col("excused")
    missed = col("moved_to").is_null() & ((col("answer") == 410) | (col("misses") > 1))
    return (
        pl.when(away & leads_on()).then(pl.lit("moved", LIFE)).when(away & missed | soft_404).then(pl.lit("gone", LIFE))
    )


def ruled(rows: pl.DataFrame, rulings: pl.DataFrame) -> pl.DataFrame:
    """Rows with a `host`, with the `outcome` of each `hint` as it is on that host."""
    words = {True: "changed", False: "unchanged"}
    outcome = pl.col("changed").replace_strict(words, default="unjudged", return_dtype=OUTCOME)
    outcomes = rulings.select("host", "hint", outcome=outcome)
    return rows.update(outcomes, on=["host", "hint"], maintain_order="left") if rulings.height else rows


def of_state(urls: pl.DataFrame, versions: pl.DataFrame, verdicts: Verdicts) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The URLs' counts and versions, with each hint, stand-in and flip taken for what it proves."""
    col, rulings = pl.col, verdicts.rulings
    if rulings.height:
        for hint in HINTS:
            some, hints = rulings.filter(hint=hint), col(f"{hint}_hints")
            overturned, same = (
                col("host").is_in(each["host"].implode()) for each in (some, some.filter(~col("changed")))
            )
            changes = col("changes") + overturned * (hints if hint == "status" else -hints)
            urls = urls.with_columns(changes=changes, repeats=col("repeats") + same * hints)
        rows = versions.join(urls.select("key", "host"), on="key", maintain_order="left")
        rows = rows.update(rulings, on=["host", "hint"], include_nulls=True, maintain_order="left")
        continues = col("hint").is_not_null() & ~col("changed") & as_before("key")
        versions = join_versions(rows.with_columns(continues=continues.fill_null(False)))
    if len(hosts := verdicts.having("sales")):
        versions = versions.with_columns(col("flip") & ~among(urls.filter(col("host").is_in(hosts.implode()))["key"]))
    urls, versions = stand_ins.without_stand_ins(urls, versions, verdicts.stand_ins)
    return urls, without_flips(versions)


def of_findings(answers: pl.DataFrame, verdicts: Verdicts, hosts: Callable[[pl.Series], pl.Series]) -> pl.DataFrame:
    """Add what each answer `proved`, the `state` that it leaves its page in if any, and whether it `involves_stand_in`.

    They are in order of key and time, and each URL's begin with its first or with its trail.
    """
    col, (rulings, notices, outages, _) = pl.col, verdicts
    rows = answers.with_columns(passing=pl.lit(None, pl.Boolean), after_one=False, excused=False, visits=1)
    if any(each.height for each in verdicts):
        rows = ruled(rows.with_columns(host=hosts(rows["key"])), rulings)
        sells, private = (col("host").is_in(verdicts.having(trait).implode()) for trait in ("sales", "private"))
        rows = rows.with_columns(col("flapping") & ~sells, col("noindex") & ~private)
    if outages.height:
        rows = rows.with_columns(incidents.excused(rows.rename({"seen_at": "last_fetched_at"}), outages))
    proved, forbidden = col("outcome"), col("outcome") == "skipped"
    shows = (col("misses") == 0) & col("passing").is_null() & ~forbidden
    if notices.height:
        left = notices.select("host", old_content="content", after_one=True)
        rows = rows.update(notices, on=["host", "content"], maintain_order="left")
        rows = rows.update(left, on=["host", "old_content"], maintain_order="left")
        # A page that comes back from a stand-in is compared with the last that it really showed.
        real = pick(rows["content"], Runs(rows["key"]).previous(rows.select(shows).to_series().to_numpy()))
        proved = pl.coalesce(
            col("passing").replace_strict({True: "blocked", False: "missing"}, default=None, return_dtype=OUTCOME),
            pl.when(col("after_one") & (col("outcome") == "changed")).then(
                (col("content") != real).replace_strict(
                    {True: "changed", False: "unchanged"}, default="unjudged", return_dtype=OUTCOME
                )
            ),
            proved,
        )
    return rows.with_columns(
        answers["outcome"],
        proved=proved,
        state=pl.coalesce(
            pl.when(forbidden).then(pl.lit("forbidden", LIFE)),
            life(~col("passing")),
            pl.when(shows & col("noindex")).then(pl.lit("noindex", LIFE)).when(shows).then(pl.lit("live", LIFE)),
        ),
        involves_stand_in=col("passing").is_not_null() | col("after_one"),
    )
