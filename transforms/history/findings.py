"""What a fold hands to the feed and the views: the few fetches that found anything but the same page again."""

import numpy as np
import polars as pl

from recrawl.transforms.history.judge import Judged, where
from recrawl.transforms.history.robots import Leave
from recrawl.transforms.runs import Rows, Runs, either, pick
from recrawl.transforms.schemas import FINDINGS


def findings(
    fetches: pl.DataFrame, runs: Runs, judged: Judged, before: pl.DataFrame, flips: pl.DataFrame, leave: Leave
) -> pl.DataFrame:
    """FINDINGS. `flips` has the key and `first_at` of each version that is one."""
    previous, at = runs.previous(judged.visit | judged.miss), fetches["fetched_at"]
    wanted, was_away = ~judged.same | leave.turned, before["misses"].to_numpy() > 0
    if judged.miss.any() or was_away.any():
        wanted |= judged.visit & np.where(previous >= 0, judged.miss[previous], runs.spread(was_away))
    if judged.fielded.any():  # the log of a known page has begun to carry fields
        lacked = ~before["fielded"].fill_null(False).to_numpy()
        wanted |= judged.fielded & (runs.previous(judged.fielded) < 0) & runs.spread(lacked)
    rows = np.flatnonzero(wanted).astype(np.int32)
    if not len(rows):
        return FINDINGS.to_frame()

    url = runs.number[rows]
    held = judged.old_content[rows]
    content = np.where(judged.hashed[rows], judged.content[rows], held * judged.same[rows])
    found = fetches.select("key", "row_id", "fields", "final_url", seen_at="fetched_at", answer="status")[
        rows
    ].with_columns(
        *_absence(fetches, runs, judged, before, rows, url),
        since=pick(at, previous[rows], before["answered_at"][url]),
        outcome=judged.outcome[rows],
        hint=judged.hint[rows],
        content=where(content != 0, content),
        old_content=where(held != 0, held),
        flapping=False,
        noindex=leave.noindex[rows],
    )
    if flips.height:
        marks = flips.select("key", seen_at="first_at", flapping=True).unique()
        found = found.update(marks, on=["key", "seen_at"], maintain_order="left")
    return found.select(FINDINGS.names()).cast(FINDINGS)


def _absence(
    fetches: pl.DataFrame, runs: Runs, judged: Judged, before: pl.DataFrame, rows: Rows, url: np.ndarray
) -> list[pl.Series | pl.Expr]:
    """What the URL's state said of its being away, just after each of the rows."""
    miss = judged.miss[rows]
    if not miss.any():
        return [pl.lit(0).alias("misses"), pl.lit(None).alias("turned_at"), pl.lit(None).alias("moved_to")]
    at, visit, earlier = fetches["fetched_at"], runs.previous(judged.visit)[rows], runs.count_before(judged.miss)
    misses = earlier[rows] + 1 - np.where(visit >= 0, earlier[visit], -before["misses"].to_numpy()[url])
    turned_at = pick(at, np.where(miss, np.maximum(visit + 1, runs.first[url]), -1).astype(np.int32))
    led_on = np.where(judged.outcome[rows].is_in(["moved", "redirected"]).to_numpy(), rows, -1)
    return [
        pl.Series("misses", misses * miss),
        either(~miss | (visit >= 0), turned_at, before["turned_at"][url].fill_null(turned_at)).alias("turned_at"),
        pick(fetches["location"], led_on).fill_null(pick(fetches["final_url"], led_on)).alias("moved_to"),
    ]
