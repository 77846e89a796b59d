"""The entries of a source's files as they were last read, for when the server answers 304.

It says nothing about what the record holds. A cached file's entries are handed on again in full, and thinning drops
the repeats, so no kill, `forget` or loss of this folder can hide a move.
"""

import io
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from functools import reduce
from hashlib import sha256

import polars as pl

from recrawl.errors import TransientError
from recrawl.secrets import mark
from recrawl.settings.sources import Source
from recrawl.sources.document import INDEXES, Document
from recrawl.storage.places import Place, listing, save

_OUTLINE = "outline.json"


@dataclass(frozen=True)
class Copy:
    """A file of a source, and what is needed to ask whether it has changed."""

    document: Document
    url: str  # where it was found, after redirects
    downloaded_at: datetime | None = None
    conditions: dict[str, str] = field(default_factory=dict)
    dead: bool = False  # it could not be read, and cannot be hiding a URL if it stays so


@dataclass(frozen=True)
class Outline:
    """The shape of a source at its last read, against which a sudden loss shows."""

    pages: int = 0
    usual_fields: tuple[str, ...] = ()
    missed: dict[str, int] = field(default_factory=dict)  # for a child that seems gone, in how many reads in a row
    # For each child, its lastmod in the index when it was last asked for, and whether that had settled. See stamps.py.
    stamps: dict[str, list[str | bool]] = field(default_factory=dict)
    credit: int = 0
    # Of a site: when its address was last looked at, the sitemaps that only this found, and whether
    # robots.txt then named any. It is `mapped` once a sitemap has listed its pages.
    surveyed_at: str | None = None
    files: tuple[str, ...] = ()
    feeds: dict[str, int] = field(default_factory=dict)  # with the reads in a row at which each only repeated others
    named: bool = False
    mapped: bool = False


class Cache:
    """The source's `secrets` come back in its redirects and links. On the disk, marks stand in for them."""

    def __init__(self, folder: Place, secrets: Sequence[str] = ()) -> None:
        self.folder, self._marks = folder, {secret: mark(secret) for secret in secrets}
        folder.mkdir(parents=True, exist_ok=True)

    @staticmethod
    def name_for(source: Source) -> str:
        """Other selectors find other entries in the same files, so they get another folder. So does a new key."""
        terms = source.model_dump_json(include={"url", "base_url", "items", "link", "fields", "next"})
        return _digest("".join([terms, *source.secrets]))

    def masked(self, text: str) -> str:
        return reduce(lambda text, pair: text.replace(*pair), self._marks.items(), text)

    def _unmasked(self, text: str) -> str:
        return reduce(lambda text, pair: text.replace(pair[1], pair[0]), self._marks.items(), text)

    def _with_children(self, document: Document, spelt: Callable[[str], str]) -> Document:
        if not self._marks or document.kind not in INDEXES:
            return document
        return replace(document, entries=document.entries.with_columns(pl.col("url").map_elements(spelt, pl.String)))

    def path(self, location: str) -> Place:
        return self.folder / f"{_digest(location)}.parquet"

    def load(self, location: str) -> Copy | None:
        try:
            content = self.path(location).read_bytes()
            entries = pl.read_parquet(content)
            about = json.loads(self._unmasked(pl.read_parquet_metadata(io.BytesIO(content))["recrawl"]))
            document = self._with_children(Document(entries=entries, **about["document"]), self._unmasked)
            return Copy(document, about["url"], datetime.fromisoformat(about["downloaded_at"]), about["conditions"])
        except TransientError:
            raise
        except (OSError, pl.exceptions.PolarsError, KeyError, TypeError, ValueError):
            return None

    def save(self, location: str, copy: Copy) -> None:
        document = {name: value for name, value in vars(copy.document).items() if name != "entries"}
        about = json.dumps({**vars(copy), "document": document}, default=str)
        entries = self._with_children(copy.document, self.masked).entries
        entries.write_parquet(file := io.BytesIO(), metadata={"recrawl": self.masked(about)})
        save(self.path(location), file.getbuffer())

    def keep_only(self, paths: Iterable[Place]) -> None:
        for path in listing(self.folder).keys() - {*paths, self.folder / _OUTLINE}:
            path.unlink()

    def load_outline(self) -> Outline:
        try:
            return Outline(**json.loads(self._unmasked((self.folder / _OUTLINE).read_bytes().decode())))
        except TransientError:
            raise
        except (OSError, TypeError, ValueError):
            return Outline()

    def save_outline(self, outline: Outline) -> None:
        save(self.folder / _OUTLINE, self.masked(json.dumps(asdict(outline))).encode())


def _digest(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:24]
