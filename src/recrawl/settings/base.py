"""What every group of settings shares: strict keys, and durations, sizes and patterns as people type them."""

import re
from contextlib import suppress
from datetime import timedelta
from typing import Annotated, Any

import ada_url
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from recrawl.budget import Budget
from recrawl.errors import suggest

BACKSLASHES = "put a path with backslashes in single quotes, as in 'C:\\logs'"
# A host once it is parsed: an IPv6 address, or labels as DNS has them. Browsers' URLs would allow `;`, `&` and more.
HOST = r"(?:\[[0-9a-f:]+\]|(?:[a-z0-9_-]+\.)*[a-z0-9_-]+\.?)(?::[0-9]+)?"

_SECONDS = {
    **dict.fromkeys(("s", "sec", "second"), 1),
    **dict.fromkeys(("m", "min", "minute"), 60),
    **dict.fromkeys(("h", "hr", "hour"), 3600),
    **dict.fromkeys(("d", "day"), 86_400),
    **dict.fromkeys(("w", "week"), 604_800),
}


def _duration(given: object) -> timedelta:
    if isinstance(given, timedelta):
        return given
    match = re.fullmatch(r"(\d{1,8}(?:\.\d+)?)\s*([a-z]+)", str(given).strip().lower())
    if match and match[2] == "ms":
        return timedelta(milliseconds=float(match[1]))
    if not match or not (size := _SECONDS.get(match[2]) or _SECONDS.get(match[2].removesuffix("s"))):
        raise ValueError(f'{given!r} is not a duration: give a number and a unit, such as "30s", "15min", "6h" or "1d"')
    return timedelta(seconds=float(match[1]) * size)


def _size(given: object) -> object:
    if not isinstance(given, str):
        return given
    with suppress(ValueError):
        if (size := Budget.parse(given)).unit == "bytes":
            return int(size.amount)
    raise ValueError(f'{given!r} is not a size such as "500MB" or "4GB"')


def _listed(given: object) -> object:
    return [given] if isinstance(given, str) else given


def host_name(given: str) -> str:
    """A host as canonical URLs spell it, or its settings would apply to none of them."""
    name = given.strip().lower()
    if re.fullmatch(r"[^/*@?#\\]+", name) and not name.endswith((":80", ":443")):
        with suppress(ValueError):
            if re.fullmatch(HOST, host := ada_url.URL(f"http://{name}/").host):
                return host
    raise ValueError(f'{given!r} is not a host name such as "shop.example": leave out any scheme, path or default port')


def _unescaped(path: str) -> str:
    if re.search(r"[\x00-\x1f]", path):
        raise ValueError(f"{path!r} has a control character: {BACKSLASHES}")
    return path


Duration = Annotated[timedelta, BeforeValidator(_duration), Field(ge=timedelta(0), le=timedelta(days=36_500))]
Size = Annotated[int, BeforeValidator(_size), Field(gt=0)]
Strings = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Location = Annotated[str, AfterValidator(_unescaped)]
Locations = Annotated[tuple[Location, ...], BeforeValidator(_listed)]


class UnknownKeyError(ValueError):
    def __init__(self, key: str, known: list[str]) -> None:
        super().__init__(f"unknown setting {key!r}: {suggest(key, known)}")
        self.key = key


class Section(BaseModel):
    """A group of settings. It refuses a key that it does not know."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, dict) and (unknown := [key for key in given if key not in cls.model_fields]):
            raise UnknownKeyError(str(unknown[0]), cls._known_keys())
        return given

    @classmethod
    def _known_keys(cls) -> list[str]:
        return list(cls.model_fields)
