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
    said, skipped = fetches["robots_noindex"], judged.is_among(["skipped"])
    noindex, turned, latest = said.alias("noindex"), np.zeros(len(said), dtype=bool), {}
    if said.count() or before["noindex"].count():
        given = said.is_not_null().to_numpy() & judged.download
        was = pick(said, runs.previous(given), before["noindex"][runs.number])
        noindex = said.zip_with(pl.Series(given), was).alias("noindex")
        turned = (noindex.fill_null(False) != was.fill_null(False)).to_numpy()
        latest["noindex"] = noindex[runs.last]
        latest["indexable"] = pick(~said, runs.last_of(given & ~said.fill_null(True).to_numpy()), before["indexable"])
    if skipped.any() or before["forbidden"].any():
        told, refused = judged.visit | judged.miss | skipped, pl.Series(skipped)
        was = pick(refused, runs.previous(told), before["forbidden"][runs.number])
        turned = turned | (judged.visit & was.fill_null(False).to_numpy())
        latest["forbidden"] = pick(refused, runs.last_of(told), before["forbidden"]).replace(False, None)
    return Leave(noindex, turned, dict(latest))
