"""Budgets: an amount of requests, bytes or credits for one cycle, or an allowance for a month or a week."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Literal

from recrawl.errors import RecrawlError

Unit = Literal["requests", "bytes", "credits"]
Period = Literal["month", "week"]

PERIOD_LENGTHS: dict[Period, timedelta] = {"month": timedelta(days=365.25 / 12), "week": timedelta(weeks=1)}

_BYTES = {"b": 1, "byte": 1, "bytes": 1}
_BYTES |= {f"{prefix}b": 1000**power for power, prefix in enumerate("kmgt", 1)}
_BYTES |= {f"{prefix}ib": 1024**power for power, prefix in enumerate("kmgt", 1)}
_UNITS: dict[str, tuple[Unit, int]] = {
    **dict.fromkeys(("", "request", "requests"), ("requests", 1)),
    **dict.fromkeys(("credit", "credits"), ("credits", 1)),
    **{name: ("bytes", size) for name, size in _BYTES.items()},
}
_AMOUNT = re.compile(r"(\d{1,3}(?:[,_ ]\d{3})+|\d+)(\.\d+)?\s*([a-z]*?)(?:(?:\s*/\s*|\s+(?:a|per)\s+)([a-z]+))?")
_PERIODS: dict[str | None, Period | None] = {None: None, "month": "month", "mo": "month", "week": "week", "wk": "week"}


@dataclass(frozen=True)
class Budget:
    amount: float
    unit: Unit = "requests"
    period: Period | None = field(default=None, repr=False)

    @classmethod
    def parse(cls, given: "Budget | float | str") -> "Budget":
        """Read `500`, `2GB`, `5000credits` or `100000credits/month`."""
        if isinstance(given, Budget):
            return given
        match = _AMOUNT.fullmatch(str(given).strip().lower())
        if not match or match[3] not in _UNITS:
            raise RecrawlError(f"{given!r} is not a budget: write requests as 500, bytes as 2GB, or 5000credits")
        if match[4] not in _PERIODS:
            raise RecrawlError(f"{given!r} is not an allowance: end it in /month or /week, or in nothing for one cycle")
        unit, size = _UNITS[match[3]]
        amount = float(re.sub(r"\D", "", match[1]) + (match[2] or "")) * size
        if not math.isfinite(amount) or (unit == "requests" and (match[2] or "0").strip(".0")):
            raise RecrawlError(f"{given!r} is not a whole number of requests")
        if unit == "requests" and match[2] == ".000":
            raise RecrawlError(f"{given!r} is ambiguous: write thousands without a dot")
        return cls(amount, unit, _PERIODS[match[4]])

    @classmethod
    def of_plan(cls, metadata: Mapping[str, str]) -> "Budget":
        return cls(float(metadata["budget"]), _UNITS[metadata.get("budget_unit", "requests")][0])

    def a_cycle(self, cycle: timedelta) -> float:
        """The amount for one cycle, if an allowance is spent evenly."""
        return self.amount * (cycle / PERIOD_LENGTHS[self.period]) if self.period else self.amount

    def share(self, amount: float) -> str:
        """`120 of 500 requests`, or `3 MB of 2 GB`."""
        return f"{describe(amount, self.unit) if self.unit == 'bytes' else _number(amount)} of {self}"

    def __str__(self) -> str:
        return describe(self.amount, self.unit) + (f" a {self.period}" if self.period else "")


def parse_target(given: object) -> float:
    """Read `95%` or `0.95`."""
    match = re.fullmatch(r"(\d*[.,]?\d+)\s*(%?)", str(given).strip())
    share = float(match[1].replace(",", ".")) / (100 if match[2] else 1) if match else 0
    if not 0 < share <= 1:
        raise RecrawlError(f"{given!r} is not a target: write a share of up to 100%, such as 95%")
    return share


def describe(amount: float, unit: Unit) -> str:
    """An amount as a person would write it."""
    if unit != "bytes":
        return f"{_number(amount)} {unit[:-1] if amount == 1 else unit}"
    power = min(int(math.log10(max(amount, 1)) // 3), 4)
    return f"{amount / 1000**power:,.4g} {('bytes', 'kB', 'MB', 'GB', 'TB')[power]}"


def _number(amount: float) -> str:
    return f"{round(amount, 1):,.12g}"
