"""A plan's share for each of several workers.

Nothing is remembered. A host goes to the worker that draws the highest number for its name, so it stays there whatever
the plan holds, and one more worker takes only the hosts that it wins.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from recrawl.fetcher.visits import SHARED_BY, PlanFile
from recrawl.transforms.history.urls import draw, host, identify
from recrawl.words import counted

LOPSIDED = 1.5  # times an even share, past which a worker's load is worth a word
_TARGET = pl.coalesce("fetch_url", "url")
_NAME = host(_TARGET).str.replace(r":[0-9]+$", "")  # its ports are one machine


def slices(plan: PlanFile, workers: int, divided: Sequence[str] = ()) -> list[PlanFile]:
    """A plan for each worker, with its part of the budget. The `divided` hosts, or with `*` all, go page by page."""
    rows = plan.rows
    if divided:
        rows = rows.with_columns(pl.when(_is_among(divided)).then(workers).otherwise(1).cast(pl.Int64).alias(SHARED_BY))
    units = rows.select(pl.when(_is_among(divided)).then(_TARGET).otherwise("http://" + _NAME + "/")).to_series()
    keys, places = np.unique(identify(units)["key"].to_numpy(), return_inverse=True)
    best, chosen = np.full(len(keys), -1.0), np.zeros(len(keys), dtype=np.int32)
    for worker in range(workers):
        drawn = draw(keys, worker)
        chosen[drawn > best] = worker
        best = np.maximum(best, drawn)
    return [_slice(plan, rows.filter(chosen[places] == each), f"{each + 1} of {workers}") for each in range(workers)]


def _is_among(hosts: Sequence[str]) -> pl.Expr:
    named = pl.Series(hosts, dtype=pl.String).str.replace(r":[0-9]+$", "")
    return _NAME.is_in(named.implode()) | pl.lit("*" in hosts)


def _slice(plan: PlanFile, rows: pl.DataFrame, worker: str) -> PlanFile:
    spend, whole = (float(each["expected_cost"].sum()) for each in (rows, plan.rows))
    budget = plan.budget and replace(plan.budget, amount=plan.budget.amount * (spend / whole if whole else 1))
    metadata = {**plan.metadata, "plan_id": plan.plan_id, "worker": worker, "expected_spend": f"{spend:.15g}"}
    if budget:
        metadata |= {"budget": f"{budget.amount:.15g}", "already_spent": "0"}
    return PlanFile(rows, plan.plan_id, budget, metadata)


def caveats(parts: Sequence[PlanFile], divided: Sequence[str]) -> list[str]:
    """A divided host that is not in the plan may be a slip, and a worker with far too much may not finish."""
    names = pl.concat(part.rows for part in parts)
    absent = [name for name in divided if names.height and names.filter(_is_among([name])).is_empty()]
    told = [f"the plan has no visit to {name}, which was to be divided" for name in absent]
    fullest = max(parts, key=lambda part: part.rows.height)
    whole = fullest.rows.filter(~_is_among(divided)).select(_NAME.alias("host")).to_series().value_counts()
    if fullest.rows.height > LOPSIDED * names.height / len(parts) and whole.height:
        name, visits = whole.sort("count", "host", descending=[True, False]).row(0)
        told.append(
            f"worker {fullest.metadata['worker']} has {fullest.rows.height:,} of {counted(names.height, 'visit')},"
            f" {visits:,} of them to {name}: `--divide {name}` shares those out"
        )
    return told
