"""How steps are run. The steps order themselves; a runner decides where each one executes, and who is told."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from operator import call
from typing import ParamSpec, TypeVar

from recrawl.settings.running import Compute
from recrawl.transforms.history.urls import shard_range

P = ParamSpec("P")
T = TypeVar("T")

# What a process needs before it holds any rows, and what a thread needs to read and write a chunk of a log.
BASE_BYTES, THREAD_BYTES = 500_000_000, 1_200_000_000
SHARD_BYTES = 600_000_000  # a larger one is slower for each URL
BYTES_A_ROW, BYTES_A_URL = 1_200, 4_500


def threads(compute: Compute) -> int:
    return max(1, min(os.cpu_count() or 1, (compute.memory - BASE_BYTES) // THREAD_BYTES))


def at_once(compute: Compute, bytes_each: int) -> int:
    """How many rows or URLs one thread can hold."""
    return max(min(compute.memory - BASE_BYTES, SHARD_BYTES) // bytes_each, 1000)


def ranges(compute: Compute, rows: float, least: int = 1) -> list[tuple[int, int]]:
    """Ranges of keys, so many that a thread can hold each one's share of the rows."""
    count = max(least, 1 << int(rows // at_once(compute, BYTES_A_ROW)).bit_length())
    return [shard_range(number, count) for number in range(count)]


def placed(number: int, threads: Mapping[T, int]) -> list[T]:
    """The worker, if there is any, for the work of that number. So a shard goes in each pass to where its files are."""
    slots = [worker for n in range(max(threads.values(), default=0)) for worker in threads if n < threads[worker]]
    return [slots[number % len(slots)]] if slots else []


class Runner:
    """Runs steps in this process, and shards on as many threads as memory allows."""

    has_workers = False

    def __init__(self, compute: Compute, tell: Callable[[str], object] = lambda _: None) -> None:
        self.compute, self.tell = compute, tell

    def can_keep(self, shards: int) -> bool:
        """Whether so many shards may stay in memory between passes. One at rest takes a sixth of one at work."""
        needed = BASE_BYTES + (threads(self.compute) + shards / 6) * SHARD_BYTES
        return not self.compute.dask and needed <= self.compute.memory

    def step(self, name: str, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        self.tell(name)
        return work(*args, **kwargs)

    def over(self, name: str, works: Sequence[Callable[[], T]], noun: str) -> list[T]:
        """Each work can be pickled, and takes and gives only places and small summaries."""
        results: list[T] = []
        self.tell(name)
        with self._doing(name, works) as done:
            for result in done:
                results.append(result)
                if len(works) > 1:
                    self.tell(f"{name}: {len(results)} of {len(works)} {noun}")
        return results

    def over_shards(
        self, name: str, work: Callable[[tuple[int, int]], T], shards: Sequence[tuple[int, int]]
    ) -> list[T]:
        """Each shard is a range of keys."""
        return self.over(name, [partial(work, keys) for keys in shards], "shards")

    @contextmanager
    def _doing(self, name: str, works: Sequence[Callable[[], T]]) -> Iterator[Iterator[T]]:
        with pool(threads(self.compute)) as workers:
            yield workers.map(call, works)


@contextmanager
def pool(size: int) -> Iterator[ThreadPoolExecutor]:
    """Threads that start no more work once some has failed."""
    workers = ThreadPoolExecutor(size)
    try:
        yield workers
    finally:
        workers.shutdown(cancel_futures=True)
