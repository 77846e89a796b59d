"""The curves that turn a hazard into a gain."""

from datetime import timedelta

import numpy as np

from recrawl.transforms.model.spans import DAY, Floats


def keep_days(rate: Floats, cycle: timedelta) -> Floats:
    """The time within a cycle that a new copy stays right."""
    return np.asarray(-np.expm1(-rate * (cycle / DAY)) / rate)


def one_or_more(hazard: Floats) -> Floats:
    """1 − e^(−H). `tanh` is as exact as `expm1` for a small H, and NumPy takes a third of the time over it."""
    half = np.asarray(hazard * 0.5)
    np.tanh(half, out=half)
    half /= 1 + half
    half += half
    return np.asarray(half)


def harmonic(hazard: Floats) -> Floats:
    return np.asarray(hazard * hazard / (1 + hazard))


def two_or_more(hazard: Floats) -> Floats:
    """1 − (1 + H)e^(−H): the chance that a change has already been overwritten by the next."""
    return np.asarray(np.maximum(one_or_more(hazard) - hazard * np.exp(-hazard), 0))
