"""Settings for sitemaps, feeds and listings."""

import re
from datetime import timedelta
from typing import Annotated, Any, Self
from urllib.parse import quote, urljoin, urlsplit

from pydantic import BeforeValidator, Field, PrivateAttr, StringConstraints, model_validator

from recrawl.secrets import hidden, secrets_in
from recrawl.settings.base import Duration, Location, Section
from recrawl.settings.variables import VARIABLE, revealed, value_of, with_host

_SHORTEST_SECRET = 5  # a shorter value, such as a language's code, is also a part of ordinary words
_DATA_FILE = re.compile(r"(?i)\.(?:xml|rss|rdf|atom|json|txt|gz)$")
_PAGE_FILE = re.compile(r"(?i)\.(?:\w?html?|php|aspx?|jsp)$")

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
    follow_links: bool | None = None
    items: Text | None = None
    link: Text | None = None
    fields: Annotated[dict[str, Text], BeforeValidator(_named)] = Field(default_factory=dict)
    record: bool = False
    next: Text | None = None
    max_files: Annotated[int, Field(ge=1)] = 60_000
    max_time: Annotated[Duration, Field(gt=timedelta(0))] = timedelta(hours=1)
    _written: str = PrivateAttr("")

    def model_post_init(self, _: object) -> None:
        """`url` is the source's name wherever it is stored or shown, so it loses its secrets."""
        self._written = self.url
        if not self.match:  # a pattern's pages are known URLs, which are kept whole
            self.__dict__["url"] = hidden(self.url)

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
        if self.match and VARIABLE.search(self.match):
            raise ValueError("match is compared with known URLs, so it can have no ${NAME}")
        if not self.is_local and not _on_the_web(self.written):
            raise ValueError(f"{self.url!r} is neither an http(s) URL nor a path")
        if not self.is_local and "@" in urlsplit(self.written).netloc:
            raise ValueError("a source's URL cannot hold a user name or password: send an Authorization header")
        if self.base_url is not None and not _on_the_web(with_host(self.base_url, "base_url")):
            raise ValueError(f"base_url {self.base_url!r} is not an http(s) URL")
        if self.items is None and (self.link or self.fields):
            raise ValueError("link and fields are looked up inside each item: set items too")
        if self.record and self.items is None:
            raise ValueError("only a listing can be the record: set items too")
        if self.is_numbered and self.next:
            raise ValueError("give either next, or {page} or {offset} in the URL, not both")
        if self.follow_links and (self.is_local or self.match):
            raise ValueError("follow_links needs the url of a site, or of a file on it")
        if self.in_plan and (self.is_local or self.is_root):
            raise ValueError("in_plan needs the URL of the sitemap, feed or listing itself")
        return self

    @property
    def written(self) -> str:
        """The address as the settings have it, with any token."""
        return with_host(self._written, self.url)

    @property
    def secrets(self) -> list[str]:
        """The secrets in this source's address, both plain and percent-encoded, the longest first."""
        found = [value_of(name, self.url) for name in VARIABLE.findall(self._written)]
        found += [] if self.match else secrets_in(self.page_url())
        spelt = {
            each for secret in found for each in (secret, quote(secret, safe="%")) if len(each) >= _SHORTEST_SECRET
        }
        return sorted(spelt, key=lambda each: (-len(each), each))

    @property
    def is_local(self) -> bool:
        return "://" not in self.written

    @property
    def is_root(self) -> bool:
        return self._is_bare and urlsplit(self.written).path in ("", "/", "/robots.txt")

    @property
    def may_be_site(self) -> bool:
        """Whether it may be a site's address. Under a path, only its content tells it from a feed or a listing."""
        own_file = self.in_plan or _DATA_FILE.search(self.written) or VARIABLE.search(self.written)
        return self.is_root or (self._is_bare and not own_file)

    @property
    def _is_bare(self) -> bool:
        listing = self.items or self.next or self.match or self.is_numbered
        return not (self.is_local or listing or urlsplit(self.written).query)

    @property
    def folder(self) -> str:
        """The address under which its site lies, with a final slash."""
        parts = urlsplit(self.written)
        path = parts.path.rpartition("/")[0] if _PAGE_FILE.search(parts.path) or not self.may_be_site else parts.path
        return f"{parts.scheme}://{parts.netloc}{'' if self.is_root else path.rstrip('/')}/"

    @property
    def is_numbered(self) -> bool:
        return self.match is None and ("{page}" in self.written or "{offset}" in self.written)

    def page(self, url: str) -> Self:
        """One of the pages that `match` fits, as a source with these settings."""
        page = self.model_copy(update={"url": url})
        page._written = url.replace("${", "$%7B")
        return page

    def page_url(self, page: int = 1, offset: int = 0) -> str:
        """What is requested. It is not to be stored or shown."""
        return _numbered(revealed(self._written, self.url), page, offset)

    def first_page(self) -> tuple[str, str]:
        """The `url` and `fetch_url` of this source's row in a plan. Only the second has its token."""
        name = self.url if _on_the_web(self.url) else urljoin(self.written, f"/{self.url}")
        return _numbered(name).replace("${", "$%7B"), _numbered(self._written)

    def base(self) -> str | None:
        return self.base_url and revealed(self.base_url, "base_url")


def _numbered(url: str, page: int = 1, offset: int = 0) -> str:
    return re.sub(r"(?<!\$)\{(page|offset)\}", lambda found: str(page if found[1] == "page" else offset), url)


def _on_the_web(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme in ("http", "https") and bool(parts.hostname)
