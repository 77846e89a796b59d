"""A home's shards, as the pipeline maps over them."""

import pickle
from collections.abc import Callable
from functools import partial
from typing import ParamSpec, TypeVar, cast

from recrawl.runner import Runner
from recrawl.settings import Settings
from recrawl.storage.cache import keep
from recrawl.store.parts import Keys, Parts
from recrawl.transforms.history.followup import awaited
from recrawl.transforms.pipeline import Shard
from recrawl.transforms.site.outline import Outline

P = ParamSpec("P")
T = TypeVar("T")

_SMALL_PLAN_ROWS = 100_000  # up to here, one download of a plan costs less than a shard's part of it in each pass


class HomeShards:
    """`parts` are the state, and the earlier plans that bear on this one."""

    def __init__(
        self, parts: Parts, keys: list[Keys], settings: Settings, runner: Runner, outline: Outline | None = None
    ) -> None:
        self.count, self._keys, self._runner = len(keys), keys, runner
        self._kept: dict[Keys, Shard] | None = {} if runner.can_keep(self.count) else None
        self._load = partial(_load, parts, settings, outline or Outline())

    def map(self, name: str, work: Callable[[Shard], T], /, last: bool = False) -> list[T]:
        return self._runner.over_shards(name, partial(_work_on, self._load, work, self._kept, last), self._keys)

    def once(self, name: str, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._runner.step(name, work, *args, **kwargs)


def _work_on(
    load: Callable[[Keys], Shard], work: Callable[[Shard], T], kept: dict[Keys, Shard] | None, last: bool, keys: Keys
) -> T:
    """Where there is room, shards are `kept` until the last pass."""
    if kept is None:
        # A few rows picked from a shard would hold all its text in memory, so they are copied.
        return cast(T, pickle.loads(pickle.dumps(work(load(keys)))))
    if keys not in kept:
        kept[keys] = load(keys)
    return work(kept.pop(keys) if last else kept[keys])


def _load(parts: Parts, settings: Settings, outline: Outline, keys: Keys) -> Shard:
    state = parts.state(keys)
    for part in parts.of("planned"):
        if part.rows <= _SMALL_PLAN_ROWS:
            keep(parts.path(part))
    planned = awaited(parts.scan("planned", keys), settings.lease).collect()
    return Shard.of(state, planned, keys, outline, settings)
