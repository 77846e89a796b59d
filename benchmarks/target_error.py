"""How near a `target` is held on recorded histories: `python benchmarks/target_error.py FOLDER`.

FOLDER holds histories, as in replays/history.py. Each is crawled daily for two weeks, and by plan for twelve more
with no cap on the spend. The targets are what round robin reaches on 3% and 10% of the pages a day, so that each is
within reach and takes some work. The truth is from the recorded times of change.
"""

import logging
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl
from replays.cases import SHARES
from replays.history import History, read_all
from replays.worlds import recorded

from recrawl.backtest.rules import ROUND_ROBIN
from recrawl.backtest.trial import Trial
from recrawl.cli.common import say, show_table
from recrawl.settings import Settings

PAGES, DAYS = 500, 98


def held(history: History) -> Iterator[dict[str, str | float]]:
    world = recorded([history], PAGES, DAYS)
    trial, pages = Trial(world, 1, "requests", None, Settings()), world.watched[world.warm_up :].sum(axis=1).mean()
    for share in SHARES:
        fixed = trial.run(ROUND_ROBIN, share * pages)
        target = round(fixed.freshness, 3)
        planned = replace(trial, settings=Settings(target=target)).run("auto", trial.everything())
        found = {"target": 100 * target, "reached": 100 * planned.freshness}
        yield {"history": history.name, **found, "spend": planned.spend, "round_robin": fixed.spend}


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    logging.getLogger("recrawl").setLevel(logging.ERROR)
    rows = pl.DataFrame([row for history in read_all(Path(sys.argv[1])) for row in held(history)])
    rows = rows.with_columns(error=(error := pl.col("reached") - pl.col("target")))
    show_table(rows.with_columns(pl.col(pl.Float64).round(1)))
    say()
    show_table(rows.select(mean=error.abs().mean().round(1), within_3=(error.abs() <= 3).sum(), of=pl.len()))


if __name__ == "__main__":
    main()
