"""Changes that are not: a page that flips between versions it has shown before, as under an A/B test.

A price that returns after a sale is a return too. What sets flapping apart is that the page goes both ways quickly.
"""

import numpy as np
import polars as pl

from recrawl.transforms import tuning


def flips(versions: pl.DataFrame) -> np.ndarray:
    """Whether each version is a flip, by it and the eleven before it alone."""
    key, content = versions["key"].to_numpy(), versions["content"].fill_null(0).to_numpy()
    returned, quick = np.zeros((2, len(key)), dtype=bool)
    for back in range(2, tuning.FLAP_VERSIONS + 2):
        rows = np.flatnonzero(content[back:] == content[:-back]) + back
        rows = rows[(key[rows] == key[rows - back]) & (content[rows] != 0)]
        if len(rows):
            left = rows - back + 1
            visits = (versions["visit"][rows] - versions["visit"][left]).to_numpy()
            away = versions["first_at"][rows] - versions["first_at"][left]
            returned[rows] = True
            quick[rows] |= (visits <= tuning.FLAP_VISITS) & (away <= tuning.FLAP_SPAN).to_numpy()
    # A URL's first two versions are no returns, so no pair spans two URLs.
    pairs = np.flatnonzero(quick[1:] & quick[:-1]) + 1
    flapping = np.zeros(len(key), dtype=bool)
    for ahead in range(tuning.FLAP_VERSIONS + 1):
        rows = np.minimum(pairs + ahead, len(key) - 1)
        flapping[rows[key[rows] == key[pairs]]] = True
    return np.asarray(returned & flapping & versions["changed"].fill_null(False).to_numpy())
