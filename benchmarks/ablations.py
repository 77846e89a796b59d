"""Score the planner on recorded change histories, whole and with each mechanism of the model taken out.

python benchmarks/ablations.py REPLAY_FOLDER [--cases sites mix] [--without clocks youth]
"""

import argparse
import importlib
import logging
import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean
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
    "nothing": nullcontext,
    "clocks": lambda: patch.object(tuning, "MAX_CLOCKS", 0),
    "type-clocks": lambda: patch.object(clock, "_busiest", lambda *given: busiest(*given) & (given[-1] > 1)),
    "weekdays": lambda: patch.object(tuning, "WEEK_DOUBT", 1e9),
    "youth": lambda: patch.object(tuning, "FIRST_CRAWL_DAYS", 1e9),
    "size": lambda: patch.object(tuning, "SIZE_DOUBT", np.inf),
    "recall": lambda: patch.object(checking, "refit", no_recall),
    "mass-moves": lambda: patch.object(tuning, "MASS_PAGES", np.inf),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("replay", type=Path, help="the folder of replay.py and its traces")
    parser.add_argument("--cases", nargs="+", default=["sites", "mix"])
    parser.add_argument("--without", nargs="+", choices=WITHOUT, default=list(WITHOUT))
    args = parser.parse_args()
    logging.disable()  # the planner's warnings about the replayed sites
    sys.path.insert(0, str(args.replay))
    replay = importlib.import_module("replay")

    print(f"{'without':16}", *(f"{name:>11}" for name in args.without))
    sites = []
    for case in replay.cases(args.replay / "traces", args.replay / "sites"):
        single = not case.name.startswith("mix")
        if case.name not in args.cases and not (single and "sites" in args.cases):
            continue
        score, scores = replay.scorer(case), []
        for name in args.without:
            with WITHOUT[name]():
                scores.append(score("recrawl"))
        sites += [scores] * single
        print(f"{case.name:16}", *(f"{each:11.3f}" for each in scores), flush=True)
    if "sites" in args.cases:
        print(f"{'sites':16}", *(f"{geometric_mean(column):11.3f}" for column in zip(*sites, strict=True)))


if __name__ == "__main__":
    main()
