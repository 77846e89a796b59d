"""The quick ways to sort and to group give what the plain ones do."""

import numpy as np
import polars as pl
import pytest

from recrawl.transforms.history.state import key_order
from recrawl.transforms.runs import Runs, grouped


@pytest.mark.parametrize("highest", [2**64 - 1, 2**12, 5])
def test_keys_are_ordered_stably_however_close_they_lie(highest):
    rng = np.random.default_rng(0)
    keys = rng.choice(rng.integers(highest, size=900, dtype=np.uint64), 3000)
    assert (key_order(keys) == np.argsort(keys, kind="stable")).all()


@pytest.mark.parametrize("seed", range(8))
def test_rows_are_grouped_with_their_equals_alone(seed):
    rng, size = np.random.default_rng(seed), 4**seed
    numbers = {f"n{power}": rng.integers(-2, 7**power, size) for power in rng.choice(7, 4, replace=False)}
    rows = pl.DataFrame(numbers | {"flag": rng.random(size) < 0.5}).select(
        pl.when(pl.Series(rng.random(size) < 0.8)).then(name) for name in [*numbers, "flag"]
    )
    distinct, group = grouped(rows)
    assert distinct[group].equals(rows) and distinct.height == rows.n_unique()


def test_a_value_is_carried_to_the_later_rows_of_its_run():
    runs, mask = Runs(pl.Series([1, 1, 1, 2, 2, 3])), np.array([0, 1, 1, 1, 0, 1], bool)
    assert runs.carried(np.arange(6), mask, np.array([10, 20, 30])).tolist() == [10, 10, 1, 20, 3, 30]
