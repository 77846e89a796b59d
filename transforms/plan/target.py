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
    col, overdue = pl.col, (pl.col("deadline") < 1).fill_null(False)
    pages = sample.sort(overdue, "priority", descending=True, maintain_order=True).select(
        stale=col("p_stale") * ~col("in_flight"),
        rate=col("change_rate") * col("pace"),
        value=col("value") * col("weight") * col("chance"),
        cost="expected_cost",
        for_sale=col("weight") * (col("held").is_null() & ~col("on_record")),
        due=overdue,
    )
    stale, rate, value, cost, for_sale, due = pages.cast(pl.Float64).to_numpy().T
    if not (urls := for_sale.sum()):
        return 0.0
    visited = keep_days(rate, cycle) / (cycle / DAY)
    # The others are not visited more often to make up for pages that no visit can renew, as on a host that is down.
    left = np.maximum(visited * (1 - stale), target * (for_sale == 0))
    reached = value @ left + np.r_[0, (value * (visited - left) * (for_sale > 0)).cumsum()]
    spend = np.r_[0, (cost * for_sale).cumsum()]
    enough = min(int(np.searchsorted(reached, target * value.sum())), len(cost))
    # With no visits, a model that has seen no change would never learn of one.
    looks = np.clip(urls * (cycle / tuning.USUAL_DAYS), 1, tuning.TELLING_AUDITS / tuning.PLANS_FOLLOWED)
    return float(max(spend[enough], (cost * for_sale) @ due, looks * spend[-1] / urls))
