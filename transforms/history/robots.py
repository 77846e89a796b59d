"""What a site lets a crawler do with each page: whether robots.txt forbids it, and whether it may be indexed."""

from typing import NamedTuple

import numpy as np
import polars as pl

from recrawl.transforms.history.judge import Judged
from recrawl.transforms.runs import Mask, Runs, pick


class Leave(NamedTuple):
    """The first two are aligned with the fetches. The `latest` have an item for each URL."""

    noindex: pl.Series
    turned: Mask  # the visits that follow a refusal by robots.txt, or at which `noindex` came or went
    latest: dict[str, pl.Series | np.ndarray]


def leave(fetches: pl.DataFrame, runs: Runs, judged: Judged, before: pl.DataFrame) -> Leave:
    """`noindex` counts once a page has been seen without it. A private site has it on every page, and is wanted."""
    said, skipped = fetches["robots_noindex"], judged.is_among(["skipped"])
    noindex, turned, latest = said.alias("noindex"), np.zeros(len(said), dtype=bool), {}
    if said.count() or before["noindex"].count():
        given = said.is_not_null().to_numpy() & judged.download
        counts = given & ~said.fill_null(True).to_numpy()
        counts |= given & ((runs.previous(counts) >= 0) | runs.spread(before["noindex"].is_not_null().to_numpy()))
        was = pick(said, runs.previous(counts), before["noindex"][runs.number])
        noindex = said.zip_with(pl.Series(counts), was).alias("noindex")
        turned = (noindex.fill_null(False) != was.fill_null(False)).to_numpy()
        latest["noindex"] = noindex[runs.last]
    if skipped.any() or before["forbidden"].any():
        told, refused = judged.visit | judged.miss | skipped, pl.Series(skipped)
        was = pick(refused, runs.previous(told), before["forbidden"][runs.number])
        turned = turned | (judged.visit & was.fill_null(False).to_numpy())
        latest["forbidden"] = pick(refused, runs.last_of(told), before["forbidden"]).replace(False, None)
    return Leave(noindex, turned, dict(latest))
