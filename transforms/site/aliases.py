"""Which URLs are other spellings of a page: by an idle parameter, or as its twins.

Twins show the same words, and either one names the other as canonical, or they differ only as `/a` and `/a/index.html`
do. Merging two pages is worse than fetching one twice, so a pair that has once differed at the same time stays apart.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import polars as pl

from recrawl.settings.planning import Rule
from recrawl.tables import complete
from recrawl.transforms import tuning
from recrawl.transforms.history.state import Over, Scan, among
from recrawl.transforms.runs import as_before
from recrawl.transforms.schemas import ALIASES, PARAMETERS, URLS
from recrawl.transforms.site import parameters

_READ = ("key", "url", "host", "words", "words_at", "canonical", "first_seen_at", "signalled_at", "misses")
_NO_ROWS = URLS.to_frame().select(_READ).with_columns(has_id=False)
_INDEX = r"(?i)/(?:index\.(?:\w?html?|php|aspx?))?$"
_SALTED = "^(?:fields/|items/|columns:)"  # the extractors whose hashes take in the URL
_LENT_IDS = 2**62


class Kin(NamedTuple):
    parameters: pl.DataFrame = PARAMETERS.to_frame()
    aliases: pl.DataFrame = ALIASES.to_frame()

    @property
    def merged(self) -> pl.DataFrame:
        return self.aliases.filter(~pl.col("apart"))

    def respelt(self, rows: pl.DataFrame, rules: Sequence[Rule]) -> pl.DataFrame:
        """Links or signals, with no idle parameter in their `url`. The next read has them again if that was wrong."""
        if self.parameters.is_empty() and not any(rule.ignore_parameters for rule in rules):
            return rows
        doubtful = rows.filter(~among(self.aliases.filter("apart")["key"]))
        bare = parameters.stripped(doubtful, self.parameters, rules).select("url", "moved_to", "target")
        rows = rows.join(bare, on="url", how="left", maintain_order="left")
        rows = rows.with_columns(url=pl.coalesce("moved_to", "url"), key=pl.coalesce("target", "key"))
        return rows.drop("moved_to", "target")


def find(over: Over, earlier: Kin, rules: Sequence[Rule]) -> Kin:
    col, twins = pl.col, _twins(over)
    ruled = any(rule.ignore_parameters for rule in rules)
    if twins.is_empty() and not (ruled or earlier.parameters.height or earlier.aliases.height):
        return earlier

    def rows(test: pl.Expr) -> pl.DataFrame:
        return _found(over, test)

    def compared(aliases: pl.DataFrame) -> pl.DataFrame:
        return _pairs(aliases, rows(among(aliases["target"])), earlier.aliases)

    suspects = pl.concat([parameters.suspected(twins), earlier.parameters.filter("idle")]).unique()
    suspects = suspects.join(earlier.parameters.filter(~col("idle")), on=parameters.NAME, how="anti")
    spelt = rows(parameters.HAS_ANY & (col("host").is_in(suspects["host"].implode()) | ruled))

    def by_parameter(idle: pl.DataFrame) -> pl.DataFrame:
        found = spelt.join(parameters.stripped(spelt, idle, rules), on="url").filter(col("ruled") | ~col("has_id"))
        return found.with_columns(by=pl.when("ruled").then(pl.lit("rule")).otherwise(pl.lit("parameter"))).drop("ruled")

    learned = by_parameter(suspects).filter(by="parameter")
    known = parameters.judged(suspects, earlier.parameters, compared(learned))
    aliases = by_parameter(known)

    paired = earlier.aliases.filter(by="twin").drop_nulls("moved_to").select("key", "moved_to", "target")
    free = ~among(aliases["key"]) & ~col("target").is_in(aliases["key"].implode())
    paired = pl.concat([paired, _paired(twins.filter(~among(aliases["key"])), earlier.merged)]).unique(
        "key", keep="first"
    )
    paired = rows(among(paired["key"])).join(paired, on="key").filter(free, ~col("has_id"))
    kept = parameters.pieces(paired).filter(parameters.stated(rules, "keep_parameters"))["url"]
    # A page that is gone, or now redirects, leaves its twins to speak for themselves.
    standing = rows(among(paired["target"])).filter(misses=0)["key"]
    paired = paired.filter(~col("url").is_in(kept.implode()), col("target").is_in(standing.implode()))
    aliases = pl.concat([aliases, paired.with_columns(by=pl.lit("twin"))], how="diagonal")

    split = compared(aliases.filter(col("by") != "rule")).filter("conflict")
    apart = pl.concat([split["url"], split["other"], earlier.aliases.filter("apart")["url"]])
    aliases = aliases.with_columns(apart=col("url").is_in(apart.implode()) & (col("by") != "rule"))
    return Kin(known, complete(_followed(aliases), ALIASES).sort("key"))


def _found(over: Over, test: pl.Expr) -> pl.DataFrame:
    rows: list[pl.DataFrame] = over("find aliases", partial(_rows, test))
    return pl.concat(rows)


def _rows(test: pl.Expr, scan: Scan) -> pl.DataFrame:
    """A URL that the user has given an id is a page of its own, unless a rule says otherwise."""
    rows = scan("urls").select(_READ).filter(test).collect()
    ids = scan("facts").select("key", "id").drop_nulls().filter(among(rows["key"])).collect()
    return rows.with_columns(has_id=among(ids["key"]))


def _twins(over: Over) -> pl.DataFrame:
    """The URLs whose words other spellings of one page show too, and no other page does. Numbers are compared first."""
    col = pl.col
    words = pl.concat(over("compare words", _words)).sort()
    if (twice := words.filter(words == words.shift())).len():
        pages = pl.concat(over("compare paths", partial(_pages, twice.unique())))
        twice = pages.group_by("words").agg(col("page").n_unique()).filter(page=1)["words"]
    if twice.is_empty():
        return _NO_ROWS
    return _found(over, col("words").is_in(twice.implode()))


def _words(scan: Scan) -> pl.Series:
    return scan("urls").select("words").drop_nulls().collect().to_series()


def _pages(words: pl.Series, scan: Scan) -> pl.DataFrame:
    rows = scan("urls").filter(pl.col("words").is_in(words.implode()))
    return rows.select("words", page=_path(pl.coalesce("canonical", "url")).hash()).unique().collect()


def _path(url: pl.Expr) -> pl.Expr:
    return url.str.extract(r"^https?://(?:www\.)?([^?;]*)").str.replace(_INDEX, "")


def _loose(url: pl.Expr) -> pl.Expr:
    """Without what a server seldom tells apart."""
    query = url.str.extract(r"[?;](.*)").fill_null("").str.split("&").list.sort().list.join("&")
    return _path(url) + "?" + query


def _paired(twins: pl.DataFrame, merged: pl.DataFrame) -> pl.DataFrame:
    """The page is the twin that was kept before, or is named as canonical, or that a source lists, or is shortest."""
    col, url = pl.col, pl.col("url")
    rows = twins.filter(misses=0).with_columns(page=_loose(pl.coalesce("canonical", url)))
    order = (~among(merged["target"]), col("canonical").is_not_null(), col("signalled_at").is_null())
    pages = rows.filter(col("page") == _loose(url), ~among(merged["key"]))
    pages = pages.sort(*order, url.str.starts_with("http:"), url.str.len_bytes(), url).unique(
        ["words", "page"], keep="first"
    )
    rows = rows.join(pages.select("words", "page", moved_to="url", target="key"), on=["words", "page"])
    # Many pages that name one, as if all were the home page, are a slip in a template.
    rows = rows.filter(col("key") != col("target"), _path(url).n_unique().over("target") < tuning.MANY_PAGES)
    return rows.select("key", "moved_to", "target")


def _pairs(aliases: pl.DataFrame, pages: pl.DataFrame, earlier: pl.DataFrame) -> pl.DataFrame:
    """Each spelling of a page with the `other` that was seen just before it, as `parameters.judged` takes them."""
    col = pl.col
    rows = pl.concat([aliases, pages.with_columns(target="key")], how="diagonal").drop_nulls("words")
    rows = rows.join(earlier.select("key", judged_at="words_at", was_apart="apart"), on="key", how="left")
    rows = rows.sort("target", "words_at", "key")
    same = col("words") == col("words").shift()
    # What has been compared already is not in conflict with a change that came soon after.
    fresh = col("words_at").ne_missing(col("judged_at"))
    at_once = (col("words_at").diff() < tuning.AT_ONCE) & fresh & fresh.shift()
    bare = col("key") == col("target")
    pairs = rows.select(
        "url",
        other=col("url").shift(),
        same=same & ~col("was_apart").fill_null(False),
        conflict=(~same & at_once)
        | (col("was_apart") & (bare.shift() | bare)).fill_null(False)
        | (bare & col("was_apart").shift()).fill_null(False),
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
        pl.when(False).then(col("bytes", "credits", "plan_id")).name.keep(),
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
