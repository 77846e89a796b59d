"""The planner with one mechanism, floor or special case taken out."""

import inspect
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import polars as pl

from recrawl.transforms import tuning
from recrawl.transforms.hosts import health, missing_hashes, outages, returns
from recrawl.transforms.model import checking, clock, dates, estimating, hours, trust
from recrawl.transforms.model.evidence import Evidence
from recrawl.transforms.plan import chances, scores
from recrawl.transforms.schemas import OUTAGES

busiest, refit_trust, yields = clock._busiest, checking.refit, chances.yields


def no_recall(*arguments: object) -> trust.Trust:
    """Misses are not learned: a source that is silent vouches for nothing."""
    fitted = refit_trust(*arguments)
    return replace(fitted, recall=np.full_like(fitted.recall, 1e-6))


def setting(name: str, value: object) -> Callable[[], Any]:
    return partial(patch.object, tuning, name, value)


def edited(function: Callable[..., Any], old: str, new: str) -> Callable[[], Any]:
    """For a special case that is only part of a function."""

    @contextmanager
    def altered() -> Iterator[None]:
        source, made = textwrap.dedent(inspect.getsource(function)), {}
        if old not in source:
            raise ValueError(f"{function.__qualname__} no longer has {old!r}")
        exec(source.replace(old, new), function.__globals__, made)
        code, function.__code__ = function.__code__, made[function.__name__].__code__
        try:
            yield
        finally:
            function.__code__ = code

    return altered


WITHOUT = {
    # Rates
    "clocks": setting("MAX_CLOCKS", 0),
    "small-hosts": edited(clock.fit, "if not kept.any()", "kept[0] = False\n    if not kept.any()"),
    "type-clocks": lambda: patch.object(clock, "_busiest", lambda *given: busiest(*given) & (given[-1] > 1)),
    "damping": setting("CLOCK_DAMPING", 1e-6),
    "weekdays": setting("WEEK_DOUBT", 1e9),
    "day-limit": setting("DAY_WORTH", np.inf),
    "one-release": edited(clock._Days.week, "np.minimum(excess, most)", "excess"),
    "chance-rhythm": edited(clock._Days.week, "1 - 6 / spread.clip(6)", "1"),
    "pace-ahead": setting("AHEAD_DAYS", 1e9),
    "hours": lambda: patch.object(hours, "BELIEFS", np.zeros(1)),
    "cycle-paces": edited(clock.fit, "round(DAY / cycle)", "1"),
    "youth": setting("FIRST_CRAWL_DAYS", 1e9),
    "fading": setting("RATE_HALF_LIFE_DAYS", 1e9),
    "dates": lambda: patch.object(dates, "variety", lambda _owner, _dated, size: np.zeros(size)),
    "source-dates": lambda: patch.object(dates, "borne_out", lambda _entries, _visits, size: np.zeros(size)),
    "blind": edited(estimating._estimate, "np.where(blind,", "np.where(False,"),
    "bare-hints": lambda: patch.object(missing_hashes, "are_usual", lambda _: False),
    # Sources
    "recall": lambda: patch.object(checking, "refit", no_recall),
    "families": lambda: patch.object(checking, "STEPS", 0),
    "moves-teach": edited(Evidence.log_likelihood, "+= self._of_moves()", "+= 0"),
    "source-timing": edited(Evidence.best_timed, "not trusted.any()", "True"),
    "mass-moves": setting("MASS_SHARE", np.inf),
    "build-clock": edited(Evidence.move_hazard, "kind == MASS", "False"),
    "punctual": edited(trust.Trust.shown_by, "self.punctual[source]", "0"),
    "dated-ahead": edited(trust.Trust.shown_by, "self.ahead[source]", "False"),
    "seen-moves": edited(trust._shares, "prior / (1 + real * earlier)", "prior"),
    "caches": setting("CACHE_CHANCE", 0),
    "watched": lambda: patch.object(scores, "_watched_days", lambda: pl.lit(0.0)),
    "usual-arrivals": setting("USUAL_ARRIVALS", 1e-9),
    # Answers
    "learned-returns": lambda: patch.object(returns, "STEPS", 0),
    "peers-back": lambda: patch.object(
        returns.Returns, "with_peers", lambda _, urls: urls.with_columns(peers_back=0.0)
    ),
    "outages": lambda: patch.object(outages, "find", lambda *_: OUTAGES.to_frame()),
    "waiting": lambda: patch.object(chances, "worth", lambda chance, _: chance),
    "least-chance": setting("LEAST_CHANCE", 0),
    "longest-wait": setting("LONGEST_WAIT", timedelta(days=36_500)),
    "unconfirmed": edited(chances.with_chance, "unconfirmed=(~dead", "unconfirmed=(pl.lit(False)"),
    "yields": lambda: patch.object(chances, "yields", lambda sample: yields(sample.filter(pl.lit(False)))),
    "flood-share": setting("STEADY_SHARE", 0),
    "host-chance": edited(health.assess, "tuning.FIRST_PEERS", "1e9"),
    "slowness": edited(health.assess, "* briskness", "* 1"),
}
