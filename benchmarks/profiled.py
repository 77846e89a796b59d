"""Run one `recrawl` command on one thread, and show the functions in which its CPU time goes.

Usage: python benchmarks/profiled.py ingest LOGS --home HOME

The time of native code and of Polars' own threads counts for the function that called it. Set LINES=1 to see lines.
"""

import concurrent.futures
import os
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any

LEAST_SHARE = float(os.environ.get("LEAST_SHARE", "0.015"))
Stack = tuple[str, ...]
spent: Counter[Stack] = Counter()
sampled_at = [0.0]


class InTurn(concurrent.futures.ThreadPoolExecutor):
    """Signals reach only the main thread, so all work is done there."""

    def submit(self, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> concurrent.futures.Future[Any]:
        future: concurrent.futures.Future[Any] = concurrent.futures.Future()
        future.set_result(work(*args, **kwargs))
        return future


def stack_of(frame: FrameType | None) -> Stack:
    names: list[str] = []
    while frame:
        code, module = frame.f_code, frame.f_globals.get("__name__", "")
        if module.startswith("importlib"):
            return ("imports",)
        if module.startswith("recrawl") and not module.startswith("recrawl.cli") and "<" not in code.co_qualname:
            line = f":{frame.f_lineno}" if os.environ.get("LINES") == "1" else ""
            names.append(f"{Path(code.co_filename).stem}.{code.co_name}{line}")
        frame = frame.f_back
    return tuple(reversed(names)) or ("other",)


def sample(_: int, frame: FrameType | None) -> None:
    now = time.process_time()
    spent[stack_of(frame)] += now - sampled_at[0]
    sampled_at[0] = now


def show(stacks: dict[Stack, float], depth: int = 0) -> None:
    """A function that only calls one other is shown as that one."""
    totals: Counter[str] = Counter()
    for stack, seconds in stacks.items():
        totals[stack[0]] += seconds
    for name, total in totals.most_common():
        if total >= LEAST_SHARE * spent.total():
            below = {stack[1:]: seconds for stack, seconds in stacks.items() if stack[0] == name and stack[1:]}
            callees = Counter[str]()
            for stack, seconds in below.items():
                callees[stack[0]] += seconds
            passes_on = max(callees.values(), default=0) > 0.95 * total
            if not passes_on:
                print(f"{total:6.2f} s {'  ' * depth}{name}")
            show(below, depth + (not passes_on))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    os.environ["POLARS_MAX_THREADS"] = "1"
    concurrent.futures.ThreadPoolExecutor = InTurn
    signal.signal(signal.SIGPROF, sample)
    signal.setitimer(signal.ITIMER_PROF, 0.005, 0.005)
    from recrawl.cli import main

    with suppress(SystemExit):
        main()
    signal.setitimer(signal.ITIMER_PROF, 0)
    print(f"{spent.total():6.2f} s in all")
    show(spent)
