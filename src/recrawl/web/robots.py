"""What a site's robots.txt allows, by RFC 9309."""

import re
from dataclasses import dataclass
from time import monotonic
from urllib.parse import quote

from protego import Protego

from recrawl.transforms.history.urls import canonical
from recrawl.web.reply import Reply

MAX_ROBOTS_BYTES = 512 * 1024
_KEEP_SECONDS = 24 * 3600
_RETRY_SECONDS = 60
_GROUP = re.compile(r"(?im)^([ \t]*user[- ]?agent[ \t]*+:?[ \t]*+)([a-z0-9_-]+).*$")
_KNOWN = r"user[- ]?agent|allow|diss?all?ow|diasllow|disallaw|site-?maps?|crawl[- ]delay"  # with Protego's slips
_UNKNOWN_LINE = re.compile(rf"(?im)^[ \t]*+(?!(?:{_KNOWN})[\s:]).*$")
_DELAY_LINE = re.compile(r"(?im)^[ \t]*crawl.*$")
_NO_LINE_END = re.compile("[\v\f\x1c-\x1e\x85\u2028\u2029]")  # though Python splits lines there
_ALLOWED_INDEX = re.compile(r"(?im)^[ \t]*allow[ \t]*:[^#\n]*/index\.html(?![^\s#])")


@dataclass(frozen=True)
class Robots:
    """The rules of one site for one user agent. With no `rules`, the file is unreachable and `reply` says why."""

    reply: Reply
    rules: Protego | None
    token: str
    expires: float
    delay_seconds: float = 0.0

    @classmethod
    def read(cls, reply: Reply, user_agent: str) -> "Robots":
        token, status = product_token(user_agent), reply.status or 0
        if 200 <= status < 300 and reply.failure in (None, "too_large"):
            text = reply.body[:MAX_ROBOTS_BYTES].decode("utf-8-sig", "replace").replace("\r", "\n")
            # Half of a rule would allow or forbid more than the whole.
            text = text.rpartition("\n")[0] if reply.failure else text
        elif 300 <= status < 500 and status != 429:
            text = ""
        else:
            return cls(reply, None, token, monotonic() + _RETRY_SECONDS)
        text = _strictly(text, token)
        # Crawl-delay is not in the RFC, so it must not end a group of user agents (2.2.4).
        rules, delay = Protego.parse(_DELAY_LINE.sub("", text)), Protego.parse(text).crawl_delay(token)
        return cls(Reply(reply.url), rules, token, monotonic() + _KEEP_SECONDS, delay or 0.0)

    def refusal(self, url: str) -> Reply | None:
        """The reply that stands in for a request that may not be made."""
        if self.rules is not None:
            allowed = self.rules.can_fetch(url, self.token)
            return None if allowed else Reply(url, failure="forbidden", error="robots.txt forbids it")
        if self.reply.failure in ("private", "parked"):
            return Reply(url, failure=self.reply.failure, error=self.reply.error)
        return Reply(url, failure="robots", error=f"could not read robots.txt: {self.reply.problem}")

    @property
    def sitemaps(self) -> list[str]:
        named = (canonical(url, self.reply.url) for url in (self.rules.sitemaps if self.rules else ()))
        return list(dict.fromkeys(filter(None, named)))


def _strictly(text: str, token: str) -> str:
    """The same rules, in a form that Protego reads as the RFC does.

    It takes "re" for a group of "recrawl" but not "recrawl/1.0", ends a group at a line that it does not know, and
    allows a folder whose index.html is allowed.
    """
    text = _NO_LINE_END.sub(lambda character: quote(character[0]), text)
    text = _GROUP.sub(lambda line: line[1] + (token if line[2].lower() == token else "(another)"), text)
    return _ALLOWED_INDEX.sub(r"\g<0>*", _UNKNOWN_LINE.sub("", text))


def product_token(user_agent: str) -> str:
    """The crawler's name: `shopbot` in both `ShopBot/2.1` and `Mozilla/5.0 (compatible; ShopBot/2.1)`."""
    match = re.search(r"compatible; *([\w-]+)", user_agent) or re.search(r"([\w-]+)", user_agent)
    return match[1].lower() if match else "*"
