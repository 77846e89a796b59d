"""What was taken down, and what that removes from a table. It goes by the names of columns, so it covers any table."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import polars as pl

from recrawl.store.parts import Parts
from recrawl.tables import MAX_REJECT_CHARS
from recrawl.transforms.history.patterns import matches
from recrawl.transforms.history.state import among
from recrawl.transforms.history.urls import identify

# A row goes if one of these is, or names, a URL that was taken down.
_OWNERS, _QUOTES = ("url", "source"), ("content", "message", "subject", "setting")
# The row of another URL stays, and loses these.
_LINKS: tuple[str, ...] = (
    "final_url",
    "location",
    "fetch_url",
    "moved_to",
    "signal_source",
    "canonical_link",
    "refresh_url",
)
_LINKS += ("canonical", "alias_of")
_NOTES = ("error", "reason")
# And these, if a redirect led it to such a page. The state keeps hashes as numbers.
_COPIES, _TOKENS = (
    (
        "fields",
        "variants",
        "old",
        "new",
        "diff",
        "former_hash",
        "content_hash",
        "etag",
        "last_modified",
        "if_none_match",
        "bare_hash",
        "text_gist",
        "gist",
    ),
    ("content", "old_content", "copy", "body_token", "words"),
)
_ADDRESS = r"""(?i)(?:https?://)?[\w-]+(?:\.[\w-]+)+(?::[0-9]+)?(?:/[^\s"',;|<>\\`]*)?"""
_ERASED = pl.lit("(taken down)")


def _no_keys() -> pl.Series:
    return pl.Series(dtype=pl.UInt64)


@dataclass(frozen=True)
class Takedown:
    """`keys` are of the URLs that match, for tables that have no `url`. `aliases` are of those that led to one."""

    patterns: pl.DataFrame  # TAKEDOWNS
    keys: pl.Series = field(default_factory=_no_keys)
    aliases: pl.Series = field(default_factory=_no_keys)

    @classmethod
    def of(cls, parts: Parts) -> Self:
        return cls(parts.scan("takedowns").collect())

    def covers(self, urls: pl.Series) -> pl.Series:
        """A pattern that names no port covers them all."""
        if self.patterns.is_empty() or urls.null_count() == len(urls):
            return pl.repeat(False, len(urls), eager=True)
        given = urls.drop_nulls().unique().to_frame("url").with_columns(spelt="url")
        bare = given.with_columns(pl.col("spelt").str.replace(r"^(https?://[^/]*?)\.?(?::[0-9]+)?/", "$1/"))
        tried = pl.concat([given, bare.filter(pl.col("spelt") != pl.col("url"))])
        return urls.is_in(tried["url"][matches(tried["spelt"], self.patterns)["row"]].implode()).fill_null(False)

    def bars(self, url: str) -> bool:
        return bool(self.patterns.height and self.covers(pl.Series([url]))[0])

    def covers_all_of(self, hosts: pl.Series) -> pl.Series:
        open_ended = Takedown(self.patterns.filter(pl.col("pattern").str.ends_with("*")))
        return open_ended.covers("https://" + hosts + "/") | open_ended.covers("http://" + hosts + "/")

    def barring(self, sources: pl.DataFrame) -> pl.DataFrame:
        """Sources, of which those that it covers are not to be read, though the settings name them."""
        return sources.with_columns(
            waits=pl.when(self.covers(sources["url"])).then(pl.lit("taken down")).otherwise("waits")
        )

    def cleared(self, rows: pl.DataFrame) -> pl.DataFrame:
        if self.patterns.is_empty() or rows.is_empty():
            return rows

        def columns(names: Iterable[str], dtype: type[pl.DataType] = pl.String) -> list[pl.Series]:
            return [rows[name] for name in names if rows.schema.get(name) == dtype and rows[name].count()]

        def unless(erased: pl.Series | pl.Expr, column: pl.Series, by: pl.Expr | None = None) -> pl.Expr:
            return pl.when(erased).then(by).otherwise(column).alias(column.name)

        # A signal is its source's, but a page's score only points to one.
        scored = "url" in rows.columns and "seen_at" not in rows.columns
        owners, links = (["url"], [*_LINKS, "source"]) if scored else (_OWNERS, _LINKS)
        doomed: list[pl.Series | pl.Expr] = [*map(self.covers, columns(owners)), *map(self.names, columns(_QUOTES))]
        alias: pl.Series | pl.Expr = pl.lit(False)
        if "key" in rows.columns:
            doomed.append(among(self.keys))
            alias = self.covers(rows["final_url"]) if "status" in rows.columns else among(self.aliases)
        elif "url" not in rows.columns:
            doomed += map(self.covers_all_of, columns(["host"]))
        return rows.with_columns(
            *(unless(self.covers(each), each) for each in columns(links)),
            *(unless(self.covers_all_of(each), each) for each in columns(["answered_by"])),
            *(unless(alias, each) for each in (*columns(_COPIES), *columns(_TOKENS, pl.UInt64))),
            *(unless(self.names(each), each, _ERASED) for each in columns(_NOTES)),
            # A reject that fills its limit may have lost the very address.
            *(unless(each.str.len_chars() >= MAX_REJECT_CHARS, each, _ERASED) for each in columns(["content"])),
        ).filter(~pl.any_horizontal(pl.lit(False), *doomed))

    def names(self, texts: pl.Series) -> pl.Series:
        """Whether free text names such a URL or host, however it is spelt."""
        text, url = pl.col("text"), pl.col("url")
        found = (
            texts.drop_nulls()
            .unique()
            .to_frame("text")
            .with_columns(url=text.str.replace_all(r"\/", "/", literal=True).str.extract_all(_ADDRESS))
            .explode("url", empty_as_null=False)
            .with_columns(url.str.strip_chars_end(".:)"))
        )
        spelt = found.select(pl.when(url.str.contains("(?i)^https?://")).then(url).otherwise("https://" + url))
        named = found["text"].filter(self.covers(identify(spelt.to_series())["url"]))
        return texts.is_in(named.implode()).fill_null(False)
