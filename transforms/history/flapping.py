"""Changes that are not: a page that flips between versions it has shown before, as under an A/B test.

A price that returns after a sale is a return too, so a return counts unless the page shows that chance is at work: it
goes both ways quickly, stays for uneven times, and keeps to no daily or weekly schedule. Pages that flip together are
for hosts/sales.py to find.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recrawl.transforms import tuning
from recrawl.transforms.runs import Mask

HOUR_US = 3_600_000_000
DAY_US = 24 * HOUR_US
WEEK_US = 7 * DAY_US
SHOWN = pl.coalesce("counted", "content").alias("content")  # noise gives a page a new hash even when it returns


def flips(versions: pl.DataFrame) -> Mask:
    """Whether each version that is not yet judged is a flip, by it and the eleven before it alone."""
    versions = versions.with_columns(SHOWN)
    key, content = versions["key"].to_numpy(), versions["content"].fill_null(0).to_numpy()
    visit = versions["visit"].to_numpy()
    returned, quick = np.zeros((2, len(key)), dtype=bool)
    for back in range(2, tuning.FLAP_VERSIONS + 2):
        rows = np.flatnonzero(content[back:] == content[:-back]) + back
        rows = rows[(key[rows] == key[rows - back]) & (content[rows] != 0)]
        returned[rows] = True
        quick[rows] |= visit[rows] - visit[rows - back + 1] <= tuning.FLAP_VERSIONS
    # A URL's first two versions are no returns, so no pair spans two URLs.
    pairs = np.flatnonzero(quick[1:] & quick[:-1]) + 1
    flapping = np.zeros(len(key), dtype=bool)
    if not len(pairs):
        return flapping
    for ahead in range(tuning.FLAP_VERSIONS + 1):
        rows = np.minimum(pairs + ahead, len(key) - 1)
        flapping[rows[key[rows] == key[pairs]]] = True
    flapping &= returned & (versions["changed"].fill_null(False) & versions["flip"].is_null()).to_numpy()
    if len(rows := np.flatnonzero(flapping)):
        flapping[rows] = _by_chance(versions, rows)
    return flapping


def _by_chance(versions: pl.DataFrame, rows: NDArray[np.intp]) -> Mask:
    """Whether the versions up to each row follow no schedule. Arrays have a row for each, and a column per version."""
    window = rows[:, None] + np.arange(1 - tuning.MAX_VERSIONS, 1)
    key, content, visit, first, last = (
        versions[name].to_physical().fill_null(0).to_numpy()[window.clip(0)]
        for name in ("key", "content", "visit", "first_at", "last_at")
    )
    own = (window >= 0) & (key == key[:, -1:])
    # Only the versions that the page has shown twice take part: a new one breaks any schedule.
    again = own & (((content[:, :, None] == content[:, None, :]) & own[:, None, :]).sum(axis=2) > 1)
    stays = np.diff(visit)
    uneven = ((stays[:, 2:] != stays[:, :-2]) & again[:, :-3] & again[:, 2:-1]).sum(axis=1) > 1

    # Of each version only the first and the last visit are known, and the newest has had just one.
    at, shown = np.hstack([first, last[:, :-1]]), np.hstack([content, content[:, :-1]])
    known = np.hstack([again, (again & (last > first))[:, :-1]])
    # A page that soon runs through all its kept versions has no weekly schedule, and one that is quicker no daily one.
    took = np.where(own[:, :1], first[:, -1:] - first[:, :1], np.inf)
    daily, weekly = (took >= tuning.SCHEDULE_PERIODS * each for each in (DAY_US, WEEK_US))
    period = np.where(weekly, WEEK_US, DAY_US)
    clashes = np.zeros(len(rows), dtype=np.int64)
    for one in range(at.shape[1]):
        apart = at[:, [one]] - at + HOUR_US
        same_hour = (apart >= period) & (apart % period < 2 * HOUR_US)
        clashes += (same_hour & known & (shown != shown[:, [one]])).any(axis=1) & known[:, one]
    return np.asarray(uneven & ((clashes > 1) | ~daily[:, 0]))
