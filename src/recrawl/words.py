"""Counts, and text from elsewhere, as they are written in messages."""

import re

# Control characters but tab and newline, and those that turn the direction of text.
_STEERING = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    """Text from a site or a log, with whatever could steer a terminal spelt out."""
    return _STEERING.sub(lambda match: ascii(match[0])[1:-1], str(text))


def printable_json(text: str) -> str:
    """The same for JSON, which still reads back as it was."""
    return _STEERING.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def counted(count: int, noun: str) -> str:
    """`1 file`, `1,200 files`."""
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('ch') else 's'}"
