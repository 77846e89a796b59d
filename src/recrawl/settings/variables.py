"""`${NAME}` in a setting. It is taken from the environment at the moment of use, so the home never holds its value."""

import os
import re
from urllib.parse import quote

from recrawl.errors import RecrawlError

VARIABLE = re.compile(r"\$\{(\w+)\}")
_IN_A_VALUE = re.compile(r"://[^#]*[?&][^=&#]+=[^&#]*$")
_BEFORE_THE_HOST = re.compile(r"://[^/?#@]*\0[^/?#@]*@")


def value_of(name: str, setting: str) -> str:
    if name not in os.environ:
        raise RecrawlError(f"{setting}: the environment variable {name!r} is not set")
    return os.environ[name].strip()


def revealed(text: str, setting: str) -> str:
    """Fill in each `${NAME}` from the environment.

    A value that lands in a URL's password or query is percent-encoded, unless it is already.
    """

    def filled(found: re.Match[str]) -> str:
        value, before = value_of(found[1], setting), text[: found.start()]
        if _BEFORE_THE_HOST.search(f"{before}\0{text[found.end() :]}"):
            return quote(value, safe="%:")
        return quote(value, safe="%") if _IN_A_VALUE.search(before) else value

    return VARIABLE.sub(filled, text)


def with_host(address: str, setting: str) -> str:
    """The address with its host known: variables are filled in only if the host depends on one."""
    return address if re.match(r"(?i)https?://[^/$]+/", address) else revealed(address, setting)
