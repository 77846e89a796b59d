"""What came of a request. A failure is a value here, never an exception."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal
from urllib.parse import quote

import httpx

from recrawl.transforms.history.urls import canonical

Failure = Literal[
    "url",  # not an HTTP(S) URL
    "private",  # the address is not public
    "forbidden",  # by robots.txt
    "robots",  # robots.txt could not be read, which forbids everything for now
    "parked",  # the host asked for a longer pause than is worth waiting for
    "network",
    "timeout",
    "too_large",
    "body",  # cut short, or not in the coding that it claims
    "redirect",  # a loop, too many, or to something that is not a URL
]
REDIRECTS = (301, 302, 303, 307, 308)
_ASCII = bytes(range(0x20, 0x7F))


@dataclass(frozen=True)
class Reply:
    """The last exchange of a request. `status` is None if no response came, and may be 200 beside an `error`.

    Header values are Latin-1, so that they can be sent back byte for byte. `requests`, `bytes` and `credits` are all
    that the request cost, with its `redirects` and any robots.txt. `own_bytes` and `own_credits` are this exchange's.
    """

    url: str
    status: int | None = None
    headers: httpx.Headers = field(default_factory=httpx.Headers)
    body: bytes = field(default=b"", repr=False)
    failure: Failure | None = None
    error: str | None = None
    redirects: tuple["Reply", ...] = ()
    requests: int = 0
    own_bytes: int = 0
    credits: float = 0.0
    own_credits: float | None = None  # if the response stated its charge
    sent: bool = False
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    elapsed_ms: int = 0
    bytes: int = 0

    @property
    def ok(self) -> bool:
        """Whether `body` is the whole of what was asked for."""
        return self.failure is None and self.status in (200, 203)

    @property
    def problem(self) -> str:
        """Why the reply is not `ok`, in a few words."""
        return self.error or f"HTTP {self.status} {httpx.codes.get_reason_phrase(self.status or 0)}".strip()

    @property
    def content_type(self) -> str | None:
        return self.headers.get("content-type") or None

    @property
    def target(self) -> str | None:
        """Where a redirect leads, if that is a URL."""
        locations = self.headers.get_list("location")
        return canonical(quote(locations[0].encode("latin-1"), safe=_ASCII), self.url) if locations else None
