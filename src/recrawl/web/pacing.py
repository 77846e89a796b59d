"""How soon one host may be asked again."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import monotonic

from recrawl.web.headers import retry_after_seconds
from recrawl.web.reply import Reply

# A host is parked while it wants a longer pause than these: after it throttled, and between any two requests.
_PATIENCE_SECONDS = 10.0
_MAX_DELAY_SECONDS = 300.0
_UNSTATED_HOLD_SECONDS = 60.0
_MAX_HOLD_SECONDS = 24 * 3600.0


def throttles(reply: Reply) -> bool:
    return reply.status == 429 or (reply.status == 503 and "retry-after" in reply.headers)


def pause_seconds(throttled: Reply) -> float:
    asked = retry_after_seconds(throttled.headers)
    return _UNSTATED_HOLD_SECONDS if asked is None else asked


class Pace:
    def __init__(self, delay_seconds: float, connections: int, workers: int = 1) -> None:
        """Where several `workers` visit the host, each keeps to its share of the pace."""
        self.delay_seconds, self._workers = delay_seconds, workers
        self._slots = asyncio.Semaphore(max(connections // workers, 1))
        self._last_used = self._held_until = float("-inf")

    @property
    def held_seconds(self) -> float:
        """What is left of the pause that the host asked for when it throttled."""
        return max(self._held_until - monotonic(), 0.0)

    @property
    def wait_seconds(self) -> float:
        return max(self._last_used + self.delay_seconds * self._workers - monotonic(), self.held_seconds)

    @property
    def parked(self) -> bool:
        return self.held_seconds > _PATIENCE_SECONDS or self.wait_seconds > _MAX_DELAY_SECONDS * self._workers

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[bool]:
        """Wait for the host's next turn. Gives False at once if the host is parked."""
        async with self._slots:
            while not self.parked and (seconds := self.wait_seconds):
                await asyncio.sleep(seconds)
            if self.parked:
                yield False
                return
            self._last_used = monotonic()
            yield True
            self._last_used = monotonic()

    def hold(self, seconds: float) -> None:
        self._held_until = max(self._held_until, monotonic() + min(seconds, _MAX_HOLD_SECONDS))
