"""Give each change that a log saw a time in its gap, as the report's freshness does."""

from datetime import datetime
from functools import partial

import numpy as np
import polars as pl

from recrawl.runner import Runner
from recrawl.settings import Settings
from recrawl.state import activity, verdicts
from recrawl.state.shards import HomeShards
from recrawl.store.parts import Keys, Parts
from recrawl.store.tables import STATE
from recrawl.tables import TIME, schema_of
from recrawl.transforms import pipeline
from recrawl.transforms.cycle import Cycle
from recrawl.transforms.history.urls import draw
from recrawl.transforms.model.estimating import estimate
from recrawl.transforms.model.evidence import Evidence
from recrawl.transforms.model.spans import DAY, Floats, Spans, days, rows_of
from recrawl.transforms.model.timing import Timing
from recrawl.transforms.schemas import SOURCES, VISITS

# One row: a change, with the fetch that ended its gap, and the share of that gap that was `left` after it.
PLACED = schema_of({"key": pl.UInt64, "fetched_at": TIME, "left": pl.Float64})
_GAPS_AT_ONCE, _MOST_IN_A_GAP = 50_000, 12


def place_changes(
    fetches: pl.DataFrame, reads: pl.DataFrame, parts: Parts, keys: Keys, settings: Settings, newest: datetime
) -> pl.DataFrame:
    """When each change happened between two visits, as PLACED. The fetches are judged, and in order of key and time."""
    col, cycle, runner = pl.col, Cycle(newest, settings.cycle), Runner(settings.compute)
    visits = fetches.filter(col("outcome").is_in(VISITS)).with_columns(since=col("fetched_at").shift().over("key"))
    gaps = visits.filter(col("outcome") == "changed", col("since") < col("fetched_at"))
    if gaps.is_empty():
        return PLACED.to_frame()
    # A pilot's control group is as good a guide to the past as any.
    settings = settings.model_copy(update={"pilot": Settings().pilot})
    shards = HomeShards(parts.only(parts.of(*STATE)), [keys], settings, runner)
    recent, ever = activity.recent(parts, runner, newest), activity.between(parts, runner)
    fit, sample = pipeline.fit(
        shards, settings, cycle, recent, ever, verdicts.stored(parts), reads, lambda _: SOURCES.to_frame()
    )
    fit = pipeline.in_hindsight(fit, sample, cycle)
    ((history, evidence),) = shards.map(
        "place", partial(pipeline.evidence, keys=gaps["key"].unique(), fit=fit, cycle=cycle)
    )
    rate = estimate(history, fit.model, newest, cycle.length)["change_rate"].to_numpy()
    return pl.concat(_placed(some, history.urls, evidence, rate, cycle) for some in gaps.iter_slices(_GAPS_AT_ONCE))


def _placed(gaps: pl.DataFrame, urls: pl.DataFrame, evidence: Evidence, rate: Floats, cycle: Cycle) -> pl.DataFrame:
    """Draw a time for each gap's change. A gap of several cycles may get further changes, at the page's rate."""
    spans = Spans(rows_of(gaps["key"], urls), *(days(gaps[name], cycle.as_of) for name in ("since", "fetched_at")))
    timing, length = Timing.of(evidence, rate, spans), spans.end - spans.start
    luck = partial(draw, gaps["key"].to_numpy() + gaps["fetched_at"].dt.epoch("us").to_numpy().astype(np.uint64))
    times = [timing.when(timing.given_a_change(evidence), luck(0))]
    hazard = np.where(length > 1.5 * (cycle.length / DAY), timing.hazard_at(times[0]), np.inf)
    while len(times) < _MOST_IN_A_GAP and (hazard < timing.hazard[:, -1]).any():
        hazard = hazard - np.log1p(-luck(len(times)))
        times.append(timing.when(timing.hazard, hazard))
    rows = (gaps.select("key", "fetched_at", left=pl.Series((spans.end - time) / length)) for time in times)
    return pl.concat(rows).filter(pl.col("left").is_finite()).with_columns(pl.col("left").clip(1e-6, 1 - 1e-6))
