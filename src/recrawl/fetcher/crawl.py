"""Carries out visits: each host's in rank order, and many hosts at once."""

import asyncio
import heapq
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from recrawl.fetcher.allowance import Allowance
from recrawl.fetcher.bodies import Bodies
from recrawl.fetcher.journal import Journal
from recrawl.fetcher.log_rows import log_rows
from recrawl.fetcher.needs import Needs
from recrawl.fetcher.summary import Reason, Summary
from recrawl.fetcher.turns import Shift, Slots
from recrawl.fetcher.visits import Visit
from recrawl.settings import Settings
from recrawl.web.client import Client, host_of, origin_of
from recrawl.web.headers import conditions
from recrawl.web.pacing import throttles
from recrawl.web.pauses import Pauses
from recrawl.web.reply import Reply
from recrawl.web.robots import Robots

# So many in a row, and a host is left for this run.
MAX_THROTTLES = 3
MAX_SILENCES = 10
# A host that throttles is not worth keeping an idle run alive for: the next plan gives its share to others.
_THROTTLE_PATIENCE_SECONDS = 30.0
_SECONDS_BETWEEN_REPORTS = 0.25


@dataclass
class _Queue:
    """One host's visits: those that are due by rank, and the rest by time."""

    host: str
    due: list[tuple[int, int, Visit]] = field(default_factory=list)
    later: list[tuple[float, int, Visit]] = field(default_factory=list)
    throttles: int = 0
    silences: int = 0
    stopped: Reason | None = None

    def __len__(self) -> int:
        return len(self.due) + len(self.later)

    def seconds_until_due(self) -> float:
        while self.later and self.later[0][0] <= time.time():
            _, position, visit = heapq.heappop(self.later)
            heapq.heappush(self.due, (visit.rank, position, visit))
        return 0.0 if self.due else max(self.later[0][0] - time.time(), 0.001)

    def note(self, reply: Reply) -> None:
        if reply.sent:
            self.throttles = self.throttles + 1 if throttles(reply) else 0
            self.silences = self.silences + 1 if reply.status is None else 0
        if self.throttles >= MAX_THROTTLES or self.silences >= MAX_SILENCES:
            self.stopped = "parked" if self.throttles else "unreachable"


@dataclass
class Crawl:
    settings: Settings
    journal: Journal
    pauses: Pauses
    allowance: Allowance
    bodies: Bodies | None
    summary: Summary
    on_progress: Callable[[Summary], None]
    shared_hosts: dict[str, int]
    bars: Callable[[str], bool]
    needs: Needs
    robots: dict[str, Robots]
    _next_report: float = 0.0
    _reached: set[str] = field(default_factory=set)
    _closed_origins: dict[str, Reason] = field(default_factory=dict)

    async def run(self, visits: Iterable[Visit]) -> None:
        queues, fetch = _queues(visits), self.settings.fetch
        workers = [queue for queue in queues for _ in range(min(self.settings.http.host_connections, len(queue)))]
        slots, shift = Slots(fetch.concurrency), Shift(len(workers))
        client = Client(
            self.settings.http,
            self.settings.for_host,
            self.pauses,
            fetch.credits_header,
            self.shared_hosts,
            self.bars,
            self.robots,
        )
        async with client:
            try:
                async with asyncio.TaskGroup() as group:
                    for queue in workers:
                        group.create_task(self._work(queue, client, slots, shift))
            except* OSError as errors:  # such as a full disk
                raise errors.exceptions[0] from None
        for queue in queues:
            waiting: Reason = "parked" if queue.due else "not due"
            self.summary.left[queue.stopped or waiting] += len(queue)

    async def _work(self, queue: _Queue, client: Client, slots: Slots, shift: Shift) -> None:
        pace = client.pace(queue.host)
        max_wait = self.settings.fetch.max_wait.total_seconds()
        delay = (self.settings.for_host(queue.host).delay or self.settings.http.delay).total_seconds()
        delay *= self.shared_hosts.get(queue.host, 1)
        while queue and not queue.stopped:
            if seconds := max(queue.seconds_until_due(), pace.wait_seconds if pace.parked else pace.held_seconds):
                throttled = pace.held_seconds > 0
                patience = min(max_wait, _THROTTLE_PATIENCE_SECONDS) if throttled else max_wait + delay
                if not await shift.wait(seconds, patience):
                    break
            elif seconds := pace.wait_seconds:
                await asyncio.sleep(seconds)  # while holding no slot
            else:
                entry = heapq.heappop(queue.due)
                async with slots.take(entry[0]):
                    if queue.stopped or not await self._visit(entry[2], queue, client):
                        heapq.heappush(queue.due, entry)
                self._report()
        shift.leave()

    def _report(self) -> None:
        if time.monotonic() >= self._next_report:
            self._next_report = time.monotonic() + _SECONDS_BETWEEN_REPORTS
            self.on_progress(self.summary)

    async def _visit(self, visit: Visit, queue: _Queue, client: Client) -> bool:
        """Make a visit, or count why it is left. Gives False if it is to stay in the queue."""
        origin = origin_of(visit.target)
        if reason := "done" if visit.url in self._reached else self._closed_origins.get(origin):
            self.summary.left[reason] += 1
            return True
        reply, conditional = await self._request(visit, client)
        if reply is None:
            queue.stopped = "budget"
            return False

        first = (*reply.redirects, reply)[0]
        queue.note(first)
        if first.failure == "parked":
            if not client.pace(queue.host).parked:  # It is the robots.txt that has to wait, perhaps on another host.
                queue.stopped = "parked"
            return False
        if first.failure == "private":
            self._closed_origins[origin] = "private"
            self.summary.left["private"] += 1
            return True
        if first.failure == "robots":
            self._closed_origins[origin] = "unreachable"
        await self._log(visit, reply, conditional)
        return True

    async def _request(self, visit: Visit, client: Client) -> tuple[Reply | None, bool]:
        """The reply, unless the budget forbids the request, and whether the request was conditional."""
        allowance, set_aside = self.allowance, [self.allowance.estimate(visit)]
        if not allowance.take(set_aside[0]):
            return None, False

        def may_follow(target: str) -> bool:
            if not (visit.fetch_url or self.needs.allows(visit.url, target)):
                return False
            if affordable := allowance.take(price := allowance.per_redirect(visit)):
                set_aside.append(price)
            return affordable

        has_copy = visit.url not in self.needs.unread and (self.bodies is None or self.bodies.has(visit))
        headers = conditions(visit.if_none_match, visit.if_modified_since) if has_copy else {}
        reply = await client.get(visit.target, headers, self.settings.fetch.max_body, may_follow)
        allowance.give_back(sum(set_aside) - allowance.billed(visit, reply))
        for hop in (*reply.redirects, reply):
            allowance.learn(host_of(visit.target), visit.page_type, hop.own_credits)
        self.summary.requests, self.summary.bytes = client.requests, client.bytes
        return reply, bool(headers)

    async def _log(self, visit: Visit, reply: Reply, conditional: bool) -> None:
        fields = self.settings.fetch.fields_for(visit.page_type)
        if reply.ok:  # Parsing a large page would otherwise eat into the deadlines of other requests.
            rows = await asyncio.to_thread(log_rows, visit, reply, conditional, fields, self.needs)
        else:
            rows = log_rows(visit, reply, conditional, fields)
        self.summary.unmatched.note(self.settings.fetch, visit.page_type, rows[-1])
        if self.bodies and rows[-1].get("content_hash"):
            self.bodies.keep(rows[-1], reply)
        billed = self.allowance.billed(visit, reply)
        self.journal.append(rows, {visit.plan_id or "": billed})
        self._reached.update(row["url"] for row in rows[1:])
        self.summary.spent += billed
        self.summary.count(rows)


def _queues(visits: Iterable[Visit]) -> list[_Queue]:
    queues: dict[str, _Queue] = {}
    for position, visit in enumerate(visits):
        host = host_of(visit.target)
        if host not in queues:
            queues[host] = _Queue(host)
        if visit.not_before is None:
            heapq.heappush(queues[host].due, (visit.rank, position, visit))
        else:
            heapq.heappush(queues[host].later, (visit.not_before.timestamp(), position, visit))
    return list(queues.values())
