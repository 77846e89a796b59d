"""Set `p_changed` beside the truth, in the course of a replay."""

import numpy as np
import polars as pl

from recrawl.backtest.planned import Planned
from recrawl.backtest.replay import NO_COPY, Answers
from recrawl.backtest.trial import Trial

EVERY_DAYS = 10  # not a week, so that all weekdays count


class Watched(Planned):
    """Notes each copy's predicted and true staleness before a day's visits. The planner is told none of it."""

    def __init__(self, trial: Trial) -> None:
        super().__init__(trial.settings, "auto", trial.unit)
        self.world, self.day, self.noted = trial.world, 0, []
        self.held = np.full(trial.world.pages.height, NO_COPY)

    def learn(self, answers: Answers) -> None:
        world, day = self.world, self.day
        if day >= world.warm_up and (day - world.warm_up) % EVERY_DAYS == 0:
            truth = world.pages.select("url", stale=world.version[day] != self.held)
            copies = truth.filter(world.watched[day] & (self.held != NO_COPY))
            self.noted.append(copies.join(self.planner.stats(world.starts[day]).select("url", "p_changed"), on="url"))
        self.held[answers.pages], self.day = answers.version, day + 1
        super().learn(answers)

    def decile_errors(self) -> list[float]:
        """In each decile of `p_changed`, its mean less the share of copies that were stale."""
        rows = pl.concat(self.noted).sort("p_changed", "url", "stale")
        deciles = rows.group_by(decile=pl.int_range(pl.len()) * 10 // pl.len(), maintain_order=True)
        return deciles.agg(error=(pl.col("p_changed") - pl.col("stale")).mean())["error"].to_list()
