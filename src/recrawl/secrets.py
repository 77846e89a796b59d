"""What counts as a secret, and the one way in which it is kept out of all that is stored or shown.

A secret gives way to a mark such as `***3f9a1c02`. The mark is a digest, so that two addresses which differ only in a
token stay apart.
"""

import re
from hashlib import sha256
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

_NAMES = (
    r"[\w.-]*(?:token|secret|password|passwd|pwd|signature|credential|(?:api|access|auth|private|subscription)[-_]?key)"
)
_VALUE = r"""[^\s&;,'"<>#\\()]+"""
# Polars reads this too, so it has no look-around. Each alternative has one group, which is the secret.
_SECRET = "(?i)" + "|".join(
    [
        r"""//([^\s/'"<>?#]+)@""",
        r"""(?:^|[\s'"(=])[\w.-]+:([^\s/'"<>@]+)@[\w-]+\.[\w.-]+:[0-9]+""",  # a proxy with no scheme
        rf"(?:\b{_NAMES}=|(?:[?&;]|%3F|%26)(?:key|auth|sig|pass|{_NAMES})(?:=|%3D))({_VALUE})",
        rf"""\b(?:authorization|x-{_NAMES})[\\'"]*\s*[:=][\s\\'"\[b]*?(?:(?:bearer|basic) )?([\w.~+/=-]{{6,}})""",
    ]
)
_COMPILED = re.compile(_SECRET)
# What a page's own parameters hold, as in `?key=red+shoes` or `?auth=1`.
_ORDINARY = re.compile(r"(?:^|[?&;]|%3F|%26)(?i:key|auth|sig|pass)(?:=|%3D)(?:[a-z+_-]{1,15}|[0-9]{1,7})$")
_KEPT_OUT = re.compile(r"\*\*\*[0-9a-f]*|.*\$(?:\{|%7B)\w+.*")  # a mark, or a variable of the settings
_SIGNED = r"(?i)[?&](?:sig|[\w-]*signature)="
_FREE_TEXT = ("error", "reason", "content", "example", "message", "subject")
_LINKS = ("final_url", "location", "moved_to", "refresh_url", "canonical_link")


def mark(secret: str) -> str:
    return "***" + sha256(secret.encode(errors="replace")).hexdigest()[:8]


def secrets_in(text: str) -> list[str]:
    return [secret for found in _COMPILED.finditer(text) if (secret := _secret(found))]


def hidden(text: str) -> str:
    return _COMPILED.sub(_replacement, text)


def _secret(found: re.Match[str]) -> str | None:
    secret = found[found.lastindex or 0]
    is_a_user = found.lastindex == 1 and ":" not in secret and len(secret) < 20  # a longer one is a key
    return None if is_a_user or _KEPT_OUT.fullmatch(secret) or _ORDINARY.match(found[0]) else secret


def _replacement(found: re.Match[str]) -> str:
    if not (secret := _secret(found)):
        return found[0]
    start, end = (place - found.start() for place in found.span(found.lastindex or 0))
    # A person's password could be guessed from its digest, and tells no two addresses apart.
    is_a_password = found.lastindex != 3 or re.search("(?i)pass|pwd", found[0][:start])
    return found[0][:start] + ("***" if is_a_password else mark(secret)) + found[0][end:]


def all_hidden(texts: "pl.Series") -> "pl.Series":
    distinct = texts.drop_nulls().unique()
    doubtful = distinct.filter(distinct.str.contains(_SECRET))
    return texts.replace(doubtful, list(map(hidden, doubtful))) if len(doubtful) else texts


def holds_a_key(fetch_urls: "pl.Series", urls: "pl.Series") -> "pl.Series":
    """Which have a secret that their page's own URL lacks. A signed link opens only its page, and so is no key."""
    rows = fetch_urls.to_frame("target").with_columns(url=urls).with_row_index()
    doubtful = rows.filter(fetch_urls.str.contains(_SECRET) & ~fetch_urls.str.contains(_SIGNED))
    found = [
        index for index, target, url in doubtful.rows() if any(each not in (url or "") for each in secrets_in(target))
    ]
    return rows["index"].is_in(found)


def without_secrets(rows: "pl.DataFrame") -> "pl.DataFrame":
    """Rows of any table, by the names of their columns. A page's own address stays whole: it has to be fetched."""
    texts = {column.name: column for column in rows if str(column.dtype) == "String" and column.count()}
    cleaned = [all_hidden(texts[name]) for name in _FREE_TEXT if name in texts]
    for links in (texts[name] for name in _LINKS if name in texts and "url" in texts):
        if not (masked := all_hidden(links)).equals(links):
            cleaned.append(masked.zip_with(~_is_a_page(links, rows), links))
    return rows.with_columns(cleaned)


def _is_a_page(links: "pl.Series", rows: "pl.DataFrame") -> "pl.Series":
    """As against a call to a vendor or an API: the row's own URL, or a redirect's target on the same host."""
    own, other = (each.str.extract("//([^/]*)") for each in (rows["url"], links))
    redirects = rows["status"] // 100 == 3 if "status" in rows.columns else links.name != "final_url"
    written = links.name in ("refresh_url", "canonical_link")  # by the page itself
    return ((links == rows["url"]) | ((own == other) & (redirects | written))).fill_null(False)
