"""Which URLs are other spellings of a page: by an idle parameter, or as its twins.

Merging two pages is worse than fetching one twice, so a pair that has once differed at the same time stays apart.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import polars as pl

from recrawl.settings.planning import Rule
from recrawl.tables import complete, null
from recrawl.transforms import tuning
from recrawl.transforms.history.state import Over, Scan, among
from recrawl.transforms.runs import as_before
from recrawl.transforms.schemas import ALIASES, PARAMETERS
from recrawl.transforms.site import parameters, twins

_READ = ("key", "url", "host", "words", "words_at", "canonical", "first_seen_at", "signalled_at", "misses")
_SALTED = "^(?:fields/|items/|columns:)"  # the extractors whose hashes take in the URL
_LENT_IDS = 2**62  # added to a fetch's `row_id`, which is then no ingest's


class Kin(NamedTuple):
    parameters: pl.DataFrame = PARAMETERS.to_frame()
    aliases: pl.DataFrame = ALIASES.to_frame()

    @property
    def merged(self) -> pl.DataFrame:
        return self.aliases.filter(~pl.col("apart"))

    def respelt(self, rows: pl.DataFrame, rules: Sequence[Rule]) -> pl.DataFrame:
        """Links or signals, with no idle parameter in their `url`. The next read has them again if that was wrong."""
        if self.parameters.is_empty() and not _ignore_any(rules):
            return rows
        doubtful = rows.filter(~among(self.aliases.filter("apart")["key"]))
        bare = parameters.stripped(doubtful, self.parameters, rules).select("url", "moved_to", "target")
        rows = rows.join(bare, on="url", how="left", maintain_order="left")
        rows = rows.with_columns(url=pl.coalesce("moved_to", "url"), key=pl.coalesce("target", "key"))
        return rows.drop("moved_to", "target")


def find(over: Over, earlier: Kin, rules: Sequence[Rule]) -> Kin:
    col, words = pl.col, twins.shared_words(over)
    if not (len(words) or earlier.parameters.height or earlier.aliases.height or _ignore_any(rules)):
        return earlier
    alike = _urls(over, col("words").is_in(words.implode()))
    known, stripped = _by_parameter(over, alike, earlier, rules)
    aliases = pl.concat([stripped, _by_twin(over, alike, stripped["key"], earlier, rules)], how="diagonal")

    learned = col("by") != "rule"
    split = _pairs(over, aliases.filter(learned), earlier.aliases).filter("conflict")
    apart = pl.concat([split["url"], split["other"], earlier.aliases.filter("apart")["url"]])
    aliases = aliases.with_columns(apart=col("url").is_in(apart.implode()) & learned)
    return Kin(known, complete(_followed(aliases), ALIASES).sort("key"))


def _ignore_any(rules: Sequence[Rule]) -> bool:
    return any(rule.ignore_parameters for rule in rules)


def _by_parameter(
    over: Over, alike: pl.DataFrame, earlier: Kin, rules: Sequence[Rule]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """PARAMETERS, and the URLs that have an idle one."""
    col = pl.col
    suspects = pl.concat([parameters.suspected(alike), earlier.parameters.filter("idle")]).unique()
    suspects = suspects.join(earlier.parameters.filter(~col("idle")), on=parameters.NAME, how="anti")
    spelt = _urls(over, parameters.HAS_ANY & (col("host").is_in(suspects["host"].implode()) | _ignore_any(rules)))

    def without(idle: pl.DataFrame) -> pl.DataFrame:
        found = spelt.join(parameters.stripped(spelt, idle, rules), on="url").filter(col("ruled") | ~col("has_id"))
        return found.with_columns(by=pl.when("ruled").then(pl.lit("rule")).otherwise(pl.lit("parameter"))).drop("ruled")

    pairs = _pairs(over, without(suspects).filter(by="parameter"), earlier.aliases)
    known = parameters.judged(suspects, earlier.parameters, pairs)
    return known, without(known)


def _by_twin(over: Over, alike: pl.DataFrame, taken: pl.Series, earlier: Kin, rules: Sequence[Rule]) -> pl.DataFrame:
    """The twins of now and of before, among the URLs that are not `taken` for aliases already."""
    col, new = pl.col, twins.paired(alike.filter(~among(taken)), earlier.merged)
    old = earlier.aliases.filter(by="twin").drop_nulls("moved_to").select(new.columns)
    pairs = pl.concat([old, new]).unique("key", keep="first")
    free = _urls(over, among(pl.concat([pairs["key"], pairs["target"]])) & ~among(taken))
    # A page that is gone, or now redirects, leaves its twins to speak for themselves.
    rows = free.join(pairs, on="key").filter(
        ~col("has_id"), col("target").is_in(free.filter(misses=0)["key"].implode())
    )
    kept = parameters.pieces(rows).filter(parameters.stated(rules, "keep_parameters"))["url"]
    return rows.filter(~col("url").is_in(kept.implode())).with_columns(by=pl.lit("twin"))


def _urls(over: Over, test: pl.Expr) -> pl.DataFrame:
    rows: list[pl.DataFrame] = over("find aliases", partial(_of_shard, test))
    return pl.concat(rows)


def _of_shard(test: pl.Expr, scan: Scan) -> pl.DataFrame:
    """A URL that the user has given an id is a page of its own, unless a rule says otherwise."""
    rows = scan("urls").select(_READ).filter(test).collect()
    ids = scan("facts").select("key", "id").drop_nulls().filter(among(rows["key"])).collect()
    return rows.with_columns(has_id=among(ids["key"]))


def _pairs(over: Over, aliases: pl.DataFrame, earlier: pl.DataFrame) -> pl.DataFrame:
    """Each spelling of a page with the `other` that was seen just before it, as `parameters.judged` takes them."""
    col, pages = pl.col, _urls(over, among(aliases["target"]))
    rows = pl.concat([aliases, pages.with_columns(target="key")], how="diagonal").drop_nulls("words")
    rows = rows.join(earlier.select("key", judged_at="words_at", was_apart="apart"), on="key", how="left")
    same, bare = col("words") == col("words").shift(), col("key") == col("target")
    # What has been compared already is not in conflict with a change that came soon after.
    fresh, apart = col("words_at").ne_missing(col("judged_at")), col("was_apart").fill_null(False)
    at_once = (col("words_at").diff() < tuning.AT_ONCE) & fresh & fresh.shift()
    pairs = rows.sort("target", "words_at", "key").select(
        "url",
        other=col("url").shift(),
        same=same & ~apart,
        conflict=(~same & at_once) | (apart & bare.shift()) | (bare & apart.shift()),
        works=(bare | bare.shift()) & (col("misses") + col("misses").shift() == 0),
        follows=as_before("target"),
    )
    shown = aliases.drop_nulls("words").sort("words_at").unique("target", keep="last").filter(misses=0)
    lost = shown.join(pages.filter(col("misses") > 0).select(target="key"), on="target")
    return pl.concat([pairs.filter("follows"), lost.select("url", other="moved_to", dead_end=True)], how="diagonal")


def _followed(aliases: pl.DataFrame) -> pl.DataFrame:
    """An alias of an alias is one of the page at the end. A longer chain, or a loop, waits for another night."""
    merged = aliases.filter(~pl.col("apart"))
    onward = merged.select(via="key", moved_to="moved_to", target="target")
    aliases = aliases.with_columns(via="target").update(onward, on="via")
    return aliases.filter(~pl.col("target").is_in(merged["key"].implode()))


def lent(fetches: pl.DataFrame, merged: pl.DataFrame) -> pl.DataFrame:
    """The aliases' fetches that say what became of their pages, as those pages' own. They cost nothing more."""
    col, status = pl.col, pl.col("status")
    answers = fetches.filter(status.is_between(200, 299) | status.is_in([304, 404, 410]), col("refresh_url").is_null())
    rows = answers.join(merged.select("key", "moved_to", "target"), on="key", maintain_order="left")
    # Such a hash differs with the spelling. Under a label of its own, the fields are compared instead.
    salted = col("extractor").str.contains(_SALTED).fill_null(False)
    return rows.with_columns(
        *(null(name, rows.schema[name]) for name in ("bytes", "credits", "plan_id")),
        extractor=pl.when(salted).then(pl.format("{} {}", "extractor", "key")).otherwise("extractor"),
        copy=pl.when(~salted).then("copy"),
        lender="key",
        key="target",
        url="moved_to",
        row_id=col("row_id") + _LENT_IDS,
    ).select(fetches.columns)


def revised(earlier: Kin, now: Kin) -> pl.Series:
    """The keys of the URLs that have become aliases, or ceased to be, or are now another page's."""
    both = pl.concat(each.merged.select("key", "target") for each in (earlier, now))
    return both.filter(both.is_unique())["key"].unique()
