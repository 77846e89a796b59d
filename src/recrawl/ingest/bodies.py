"""Read the bodies that a log has, as the built-in fetcher would have. The record keeps their hashes and copies."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl

from recrawl.content import selectors
from recrawl.content.copies import is_logged_copy
from recrawl.content.reading import Reading, RecordHash, Where, read
from recrawl.content.unmatched import MATCHED, Unmatched
from recrawl.settings import Settings
from recrawl.store.parts import Parts
from recrawl.tables import COPY_COLUMN, FETCH_INPUTS, OF_THE_BODY, POINTERS, RAW_BYTES, complete, schema_of
from recrawl.transforms.content.schemas import READINGS
from recrawl.transforms.history.pages import describe
from recrawl.transforms.history.state import State, among
from recrawl.transforms.history.urls import host, tokens
from recrawl.transforms.schemas import FORMER_EXTRACTORS, KEY
from recrawl.transforms.site.scope import Scope
from recrawl.web.decoding import BadBodyError, gunzip

_OF_THE_RECORD = ("content_hash", "extractor", "error", "fields")
_KEPT = (*_OF_THE_RECORD, *POINTERS)
_READ = schema_of({"index": pl.UInt32, **dict.fromkeys(_OF_THE_RECORD, pl.String), **OF_THE_BODY})
_SAME_BODY = ["key", "fetched_at", "body_token"]
_DIGESTS = {32: "md5", 40: "sha1", 64: "sha256"}  # by their lengths in hex


def outdated(record: Parts) -> frozenset[str]:
    """The URLs whose last hash is of the release that kept no text. Their next download is hashed its way too."""
    former = pl.col("extractor").is_in(tokens(pl.Series(FORMER_EXTRACTORS)).implode())
    return frozenset(record.scan("urls").filter(former).select("url").collect()["url"])


def readings_of(rows: pl.DataFrame, admitted: pl.DataFrame) -> pl.DataFrame:
    """The READINGS of those fetches `with_copies` that are to be stored."""
    if COPY_COLUMN not in rows.columns:
        return READINGS.to_frame()
    rows = rows.drop_nulls(COPY_COLUMN).unique(["key", "copy"]).join(admitted, on=["key", "copy"], how="semi")
    return rows.select("key", "copy", host=host(pl.col("url")), reading=COPY_COLUMN)


@dataclass
class BodyReader:
    """`facts` gives those of some keys. `earlier` are the ingests of the same log, whose bodies are not read again."""

    settings: Settings
    facts: Callable[[pl.Series], pl.DataFrame]
    record: Parts | None = None
    earlier: Sequence[int] = ()
    unmatched: Unmatched = field(default_factory=Unmatched)

    @cached_property
    def _outdated(self) -> frozenset[str]:
        return outdated(self.record) if self.record else frozenset()

    @cached_property
    def _watched(self) -> Scope:
        return Scope.watched(self.settings.sources)

    def with_copies(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Fetches with their `copy`, and with the hash of their body unless the log has its own."""
        if COPY_COLUMN in rows.columns:
            valid = pl.Series([bool(each and is_logged_copy(each)) for each in rows[COPY_COLUMN]], dtype=pl.Boolean)
            rows = rows.with_columns(pl.when(valid).then(COPY_COLUMN))
        elif "body" not in rows.columns:
            return rows
        rows = rows.with_columns(complete(rows, FETCH_INPUTS)).with_columns(copy=pl.lit(None, KEY))
        rows = self._with_bodies_read(rows) if rows["body"].count() else rows
        return rows.drop("body").with_columns(pl.col("copy").fill_null(tokens(rows[COPY_COLUMN])))

    def _with_bodies_read(self, rows: pl.DataFrame) -> pl.DataFrame:
        col = pl.col
        selectors.check_all(self.settings.fetch.extract)
        showed = col("status").is_between(200, 299) & (col("status") != 206) & col("error").is_null()
        rows = rows.with_columns(pl.when(showed, col(COPY_COLUMN).is_null()).then("body")).with_row_index()
        rows = rows.with_columns(body_token=tokens(rows["body"]))
        unread = rows.drop_nulls("body")
        if self.record and self.earlier and unread.height:
            held = self.record.of_ingests("fetches", self.earlier).filter(among(unread["key"]))
            read_before = held.select(*_SAME_BODY, *_KEPT, "copy").collect()
            known = (
                unread.select("index", *_SAME_BODY).join(read_before, on=_SAME_BODY).unique("index").drop(_SAME_BODY)
            )
            rows, unread = (
                rows.update(known, on="index", maintain_order="left"),
                unread.join(known, on="index", how="anti"),
            )
        typed = unread.with_columns(page_type=self._page_types(unread))
        found = pl.DataFrame([self._read(row) for row in typed.iter_rows(named=True, buffer_size=16)], _READ)
        return rows.update(found, on="index", maintain_order="left").drop("index")

    def _page_types(self, rows: pl.DataFrame) -> pl.Series:
        """As a plan would give them."""
        if self.settings.fetch.extract.keys() <= {"*"}:
            return rows["page_type"]
        state = State(facts=self.facts(rows["key"])).knowing(rows)
        logged = rows.select("key", logged_type="page_type").drop_nulls().unique("key", keep="last")
        types = describe(State(state.urls.update(logged, on="key"), facts=state.facts), self.settings)
        return rows.select("key").join(types, on="key", how="left", maintain_order="left")["page_type"]

    def _read(self, row: dict[str, Any]) -> dict[str, Any]:
        """The columns that the body fills in. A null leaves what the log has."""
        body, own = row["body"], row["content_hash"]
        reading = self._reading(row)
        noted = {**reading.record._asdict(), "fields": reading.fields, MATCHED: reading.matched}
        self.unmatched.note(self.settings.fetch, row["page_type"], noted)
        is_ours = own is None or row["extractor"] == reading.record.extractor
        if not is_ours and not _is_of_the_bytes(own, row["extractor"], body):
            # The user's hash is of the user's record, which may lie where no text does.
            copy = reading.copy and reading.copy._replace(named=True)
            reading = Reading(RecordHash(own, f"logged:{row['extractor']}"), None, copy, reading.pointers)
        where = Where(row["url"], row["final_url"] or row["url"], self._watched)
        found = reading.columns(body, row["content_type"], is_ours and row["url"] in self._outdated, where)
        logged = ("content_hash", "extractor") if own else ()
        return found | dict.fromkeys(logged) | {"index": row["index"], "fields": row["fields"] or found["fields"]}

    def _reading(self, row: dict[str, Any]) -> Reading:
        body, limit = row["body"], self.settings.fetch.max_body
        try:
            body = gunzip(body, limit) if body[:2] == b"\x1f\x8b" else body
        except BadBodyError as error:
            return Reading(RecordHash(None, RAW_BYTES, str(error)))
        if len(body) > limit:
            return Reading(RecordHash(None, RAW_BYTES, f"the body is larger than fetch.max_body ({limit:,} bytes)"))
        rules = self.settings.fetch.fields_for(row["page_type"])
        return read(body, row["content_type"], row["url"], rules, links=row["url"] in self._watched)


def _is_of_the_bytes(content_hash: str, extractor: str | None, body: bytes | str) -> bool:
    if extractor or len(content_hash) not in _DIGESTS:
        return (extractor or "").startswith(RAW_BYTES)
    data = body.encode() if isinstance(body, str) else body
    return hashlib.new(_DIGESTS[len(content_hash)], data, usedforsecurity=False).hexdigest() == content_hash
