"""Which parameters make no difference to a page, as a session id or a tracking tag does not.

A parameter is suspected where spellings that differ in it show the same words. It is idle once that holds for a fair
share of them, and next to none that were fetched together have differed. `page=1` is often the same as no page at
all, so only the values that were seen count, until there are several.
"""

from collections.abc import Sequence

import polars as pl

from recrawl.settings.planning import Rule
from recrawl.transforms import tuning
from recrawl.transforms.history.rules import pattern_regex
from recrawl.transforms.history.urls import host, identify, path_shape
from recrawl.transforms.schemas import PARAMETERS

_PARTS = r"^(?<head>[^?;]*)(?<matrix>(?:;[^?/;]*)*)(?:\?(?<query>.*))?$"
NAME = ["host", "shape", "name"]
HAS_ANY = pl.col("url").str.contains_any(["?", ";"])


def pieces(urls: pl.DataFrame) -> pl.DataFrame:
    """A row for each parameter of each `url`, in order. Those that end a path, as in `;jsessionid=1`, count too."""
    col = pl.col
    parts = urls.filter(HAS_ANY).select("url", parts=col("url").str.extract_groups(_PARTS)).unnest("parts")
    written = (col("matrix").str.extract_all(";[^;]*"), ("&" + col("query").fill_null("")).str.extract_all("&[^&]+"))
    rows = parts.drop_nulls("head").unique("url").with_columns(host=host(col("head")), shape=path_shape(col("head")))
    rows = rows.select("url", "head", "host", "shape", piece=pl.concat_list(written))
    halves = col("piece").str.slice(1).str.splitn("=", 2).struct.rename_fields(["name", "value"])
    rows = rows.explode("piece", empty_as_null=False).with_columns(halves=halves).unnest("halves")
    return rows.with_columns(col("value").fill_null(""))


def stated(rules: Sequence[Rule], setting: str) -> pl.Expr:
    """Whether a rule names a row of `pieces` under that setting."""
    col = pl.col
    tests = (
        pl.any_horizontal(col("url").str.contains(pattern_regex(each)) for each in rule.match)
        & pl.any_horizontal(col("name").str.contains(_name_regex(each)) for each in names)
        for rule in rules
        if (names := getattr(rule, setting))
    )
    return pl.any_horizontal(pl.lit(False), *tests)


def _name_regex(pattern: str) -> str:
    return "(?i)^" + ".*".join(map(pl.escape_regex, pattern.split("*"))) + "$"


def stripped(urls: pl.DataFrame, parameters: pl.DataFrame, rules: Sequence[Rule]) -> pl.DataFrame:
    """Each `url` that has an idle parameter, with the address `moved_to` that lacks them all, and its key, `target`.

    `ruled` is true if only rules named them.
    """
    col, rows, idle = pl.col, pieces(urls), parameters.filter("idle")
    learned = pl.struct(*NAME, "value").is_in(idle.select(pl.struct(*NAME, "value")).to_series().implode())
    learned |= pl.struct(NAME).is_in(idle.filter(col("value").is_null()).select(pl.struct(NAME)).to_series().implode())
    ignored = stated(rules, "ignore_parameters")
    rows = rows.with_columns(ruled=ignored, idle=(learned | ignored) & ~stated(rules, "keep_parameters"))
    kept, in_path = col("piece").filter(~col("idle")), col("piece").filter(~col("idle")).str.starts_with(";")
    query = kept.filter(~in_path).str.join().str.replace("^&", "?")
    found = (
        rows.filter(col("idle").any().over("url"))
        .group_by("url")
        .agg(
            moved_to=col("head").first() + kept.filter(in_path).str.join() + query,
            ruled=col("ruled").filter("idle").all(),
        )
    )
    return found.with_columns(target=identify(found["moved_to"])["key"])


def suspected(twins: pl.DataFrame) -> pl.DataFrame:
    """PARAMETERS in which URLs differ that have one path and the same `words`."""
    col, kin = pl.col, ["head", "words"]
    twins = twins.with_columns(head=col("url").str.extract("^[^?;]*", 0)).with_columns(urls=pl.len().over(kin))
    rows = pieces(twins).join(twins.select("url", "words", "urls"), on="url")
    rows = rows.filter(col("url").n_unique().over(*kin, "name", "value") < col("urls"))
    rows = rows.filter(col("words").n_unique().over("host", "name") >= tuning.FEW)
    value = pl.when(col("value").n_unique().over("host", "name") < tuning.FEW).then("value")
    return rows.select(*NAME, value=value, idle=True).unique()


def judged(suspects: pl.DataFrame, earlier: pl.DataFrame, pairs: pl.DataFrame) -> pl.DataFrame:
    """PARAMETERS, from `pairs` of a `url` and an `other` that would be one page if all the suspects were idle.

    Each pair is the `same`, or in `conflict`, or neither. A `dead_end` is one whose bare address shows no page.
    """
    col, pairs = pl.col, pairs.with_row_index("pair")
    sides = pl.concat([pairs.select("pair", "url"), pairs.select("pair", url="other")])
    rows = sides.join(pieces(sides), on="url").filter(pl.struct("pair", "piece").is_unique())
    by_name = rows.unique(["pair", "name"]).join(pairs, on="pair").group_by(NAME)
    counts = by_name.agg(col("same", "conflict", "dead_end", "works").sum(), pairs=pl.len())
    was_idle = earlier.filter("idle").select(NAME).unique().with_columns(was_idle=True)
    rows = suspects.join(counts, on=NAME, how="left").join(was_idle, on=NAME, how="left")
    # One conflict keeps a suspect waiting, and a few overturn a verdict for good.
    doubted = (col("conflict") > tuning.SLACK * col("same")).fill_null(False)
    wrong = (doubted & (col("conflict") >= tuning.FEW)) | (col("dead_end") >= col("works").clip(tuning.FEW - 1) + 1)
    borne_out = ~doubted & (col("same") >= tuning.NOTABLE * col("pairs"))
    rows = rows.with_columns(wrong=wrong.fill_null(False)).filter(col("wrong") | col("was_idle") | borne_out)
    rows = rows.with_columns(value=pl.when(~col("wrong")).then("value"), idle=~col("wrong"))
    rows = rows.filter(col("value").is_null() | col("value").is_not_null().all().over(NAME))
    return pl.concat([earlier.filter(~col("idle")), rows.select(PARAMETERS.names())]).unique().sort(pl.all())
