"""Time a warm `observe` plus `plan` on 1,000 URLs, or as many as are named, as a replay calls them."""

import statistics
import sys
import time
from datetime import timedelta

import logs
import polars as pl

import recrawl

URLS = int(sys.argv[1]) if sys.argv[1:] else 1_000
BUDGET, WARM_UP_DAYS, DAYS = URLS // 10, 30, 90

planner, seconds = recrawl.Planner(), []
plan = None
for day, night in enumerate(logs.nights(URLS, DAYS)):
    # Most URLs are not fetched each day here, so the log's 304s would be untrue.
    night = night.filter(pl.col("status") != 304).drop("etag", "conditional")
    fetches = night if plan is None else night.join(plan, on="url", how="semi")
    start = time.perf_counter()
    planner.observe(fetches)
    if day >= WARM_UP_DAYS:
        plan = planner.plan(logs.START + timedelta(days=day + 1), BUDGET)
        seconds.append(time.perf_counter() - start)
print(f"observe + plan, {URLS:,} URLs: median {statistics.median(seconds):.3f} s over {len(seconds)} cycles")
