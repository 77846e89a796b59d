"""The planner with one mechanism of its model taken out."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np

from recrawl.transforms import tuning
from recrawl.transforms.model import checking, clock, trust

busiest, refit_trust = clock._busiest, checking.refit


def no_recall(*arguments: object) -> trust.Trust:
    """Misses are not learned: a source that is silent vouches for nothing."""
    fitted = refit_trust(*arguments)
    return replace(fitted, recall=np.full_like(fitted.recall, 1e-6))


WITHOUT = {
    "clocks": lambda: patch.object(tuning, "MAX_CLOCKS", 0),
    "type-clocks": lambda: patch.object(clock, "_busiest", lambda *given: busiest(*given) & (given[-1] > 1)),
    "weekdays": lambda: patch.object(tuning, "WEEK_DOUBT", 1e9),
    "youth": lambda: patch.object(tuning, "FIRST_CRAWL_DAYS", 1e9),
    "size": lambda: patch.object(tuning, "SIZE_DOUBT", np.inf),
    "recall": lambda: patch.object(checking, "refit", no_recall),
    "mass-moves": lambda: patch.object(tuning, "MASS_PAGES", np.inf),
}
