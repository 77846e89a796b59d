"""Settings for sitemaps, feeds and listings."""

import re
from datetime import timedelta
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from recrawl.settings.base import Duration, Location, Section

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


def _named(given: object) -> object:
    """Fields given without names are named by their selectors."""
    listed = [given] if isinstance(given, str) else given
    return {str(selector): selector for selector in listed} if isinstance(listed, list | tuple) else given


class Source(Section):
    """`[[sources]]`: one sitemap, feed or listing, or with `match` every listing page that a pattern fits."""

    url: Annotated[Location, StringConstraints(strip_whitespace=True, min_length=1)]
    match: Text | None = None
    base_url: Text | None = None
    every: Duration | None = None
    in_plan: bool = False
    items: Text | None = None
    link: Text | None = None
    fields: Annotated[dict[str, Text], BeforeValidator(_named)] = Field(default_factory=dict)
    record: bool = False
    next: Text | None = None
    max_files: Annotated[int, Field(ge=1)] = 60_000
    max_time: Annotated[Duration, Field(gt=timedelta(0))] = timedelta(hours=1)

    @model_validator(mode="before")
    @classmethod
    def _a_url_is_enough(cls, given: Any) -> Any:
        if isinstance(given, dict) and isinstance(given.get("match"), str):
            return {"url": given["match"], **given}  # the pattern names the block
        return {"url": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if self.match is not None:
            if self.match != self.url:
                raise ValueError("give either url or match, not both")
            if not re.match(r"(?i)https?://[^/*]+/", self.match) or re.search(r"\{(page|offset)\}", self.match):
                raise ValueError('match is a URL with * after its host, such as "https://shop.example/category/*"')
        if "://" in self.url and not _on_the_web(self.url):
            raise ValueError(f"{self.url!r} is neither an http(s) URL nor a path")
        if not self.is_local and "@" in urlsplit(self.url).netloc:
            raise ValueError("a source's URL is stored and shown, so it cannot hold a user name or password")
        if self.base_url is not None and not _on_the_web(self.base_url):
            raise ValueError(f"base_url {self.base_url!r} is not an http(s) URL")
        if self.items is None and (self.link or self.fields):
            raise ValueError("link and fields are looked up inside each item: set items too")
        if self.record and self.items is None:
            raise ValueError("only a listing can be the record: set items too")
        if self.is_numbered and self.next:
            raise ValueError("give either next, or {page} or {offset} in the URL, not both")
        if self.in_plan and (self.is_local or self.is_site):
            raise ValueError("in_plan needs the URL of the sitemap, feed or listing itself")
        return self

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    @property
    def is_site(self) -> bool:
        """Whether it stands for the sitemaps that a site's robots.txt names."""
        if self.is_local or self.items or self.next or self.match:
            return False
        parts = urlsplit(self.url)
        return parts.path in ("", "/", "/robots.txt") and not parts.query

    @property
    def is_numbered(self) -> bool:
        return self.match is None and ("{page}" in self.url or "{offset}" in self.url)

    def page(self, url: str) -> Self:
        """One of the pages that `match` fits, as a source with these settings."""
        return self.model_copy(update={"url": url})

    def page_url(self, page: int = 1, offset: int = 0) -> str:
        return self.url.replace("{page}", str(page)).replace("{offset}", str(offset))


def _on_the_web(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme in ("http", "https") and bool(parts.hostname)
