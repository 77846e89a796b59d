"""Work that reads only some tables and columns of each shard."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from recrawl.runner import Runner
from recrawl.store.parts import Keys, Parts
from recrawl.transforms.history.state import Scan

T = TypeVar("T")


def over(state: Parts, shards: list[Keys], runner: Runner, name: str, work: Callable[[Scan], T]) -> list[T]:
    return runner.over_shards(name, partial(_scanning, state, work), shards)


def _scanning(state: Parts, work: Callable[[Scan], T], keys: Keys) -> T:
    return work(partial(state.scan, keys=keys))
