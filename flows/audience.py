"""Where a run's messages go: always to Prefect's log, and to the terminal if a command started it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass

from prefect import get_run_logger

Tell = Callable[[str], object]


def _ignore(_: str) -> None:
    pass


@dataclass(frozen=True)
class Audience:
    working: Callable[[str], AbstractContextManager[Tell]] = lambda _: nullcontext(_ignore)
    say: Tell = _ignore
    warn: Tell = _ignore


# A flow's parameters are stored as JSON, so they cannot carry this.
_current = ContextVar("audience", default=Audience())  # noqa: B039


@contextmanager
def before(audience: Audience) -> Iterator[None]:
    token = _current.set(audience)
    try:
        yield
    finally:
        _current.reset(token)


def working(what: str) -> AbstractContextManager[Tell]:
    return _current.get().working(what)


def announce(lines: Iterable[str] = (), warnings: Iterable[str] = ()) -> None:
    for line in lines:
        get_run_logger().info(line)
        _current.get().say(line)
    for warning in warnings:
        get_run_logger().warning(warning)
        _current.get().warn(warning)
