"""What this cycle must spend on visits to hold a target of freshness.

It follows from the copies as they are now, and not from the budget curve, so an error is made good in the next cycle
and does not add up.
"""

from datetime import timedelta

import numpy as np
import polars as pl

from recrawl.transforms import tuning
from recrawl.transforms.model.curves import keep_days
from recrawl.transforms.model.spans import DAY


def spend_to_hold(sample: pl.DataFrame, target: float, cycle: timedelta) -> float:
    """Visits are taken in the plan's order, until the copies would be that fresh over a cycle of the usual pace.

    The coming cycle's own pace would call for the most visits just before a busy day, which then undoes them.
    """
    col = pl.col
    for_sale = col("held").is_null() & ~col("on_record")
    overdue = (col("deadline") < 1).fill_null(False)
    # The others are not visited more often to make up for pages that no visit can renew, as on a host that is down.
    stale = pl.when("in_flight").then(0).when(for_sale).then("p_stale").otherwise(col("p_stale").clip(0, 1 - target))
    pages = sample.sort(overdue, "priority", descending=True, maintain_order=True).select(
        fresh=1 - stale,
        gain=stale * for_sale,
        rate=col("change_rate") * col("pace"),
        value=col("value") * col("weight") * col("chance"),
        urls=col("weight") * for_sale,
        cost=col("expected_cost") * col("weight") * for_sale,
        overdue=overdue,
    )
    fresh, gain, rate, value, urls, cost, due = pages.cast(pl.Float64).to_numpy().T
    if not urls.any():
        return 0.0
    lasting = value * keep_days(rate, cycle) / (cycle / DAY)
    reached, spend = lasting @ fresh + np.r_[0, (lasting * gain).cumsum()], np.r_[0, cost.cumsum()]
    enough = min(int(np.searchsorted(reached, target * value.sum())), len(cost))
    # With no visits, a model that has seen no change would never learn of one.
    looks = np.clip(urls.sum() * (cycle / tuning.USUAL_DAYS), 1, tuning.TELLING_AUDITS / tuning.PLANS_FOLLOWED)
    return float(max(spend[enough], cost @ due, looks * spend[-1] / urls.sum()))
