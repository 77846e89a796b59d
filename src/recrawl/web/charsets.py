"""The text of a response, in the charset that a browser would take it to be in."""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from email.message import Message
from functools import lru_cache

import webencodings

_META_CHARSET = re.compile(rb"""(?i)<meta\s[^>]*?charset\s*=\s*["']?([\w.:-]+)""")


def as_declared(body: bytes, content_type: str | None) -> bytes | str:
    """The text in the charset that the server names, as a browser takes the name. With none, it stays bytes."""
    encoding = _named_in(content_type or "")
    return webencodings.decode(body, encoding)[0] if encoding else body


def as_page(body: bytes | str, content_type: str | None) -> bytes | str:
    """The same for HTML, which may name its own charset if the server does not. Bytes that come back are UTF-8."""
    if isinstance(body, str):
        return body
    encoding = _named_in(content_type or "")
    if not encoding and (named := _META_CHARSET.search(body, 0, 1024)) and not named[1].lower().startswith(b"utf-16"):
        encoding = webencodings.lookup(named[1].decode())
    if (not encoding or encoding.name == "utf-8") and not body.startswith((BOM_UTF8, BOM_UTF16_LE, BOM_UTF16_BE)):
        return body
    return str(webencodings.decode(body, encoding or "utf-8")[0])


@lru_cache(maxsize=256)
def _named_in(content_type: str) -> webencodings.Encoding | None:
    message = Message()
    message["content-type"] = content_type.encode("ascii", "replace").decode().replace("\r", "").replace("\n", "")
    return webencodings.lookup(message.get_content_charset() or "")
