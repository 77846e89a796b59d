"""Run the nightly flow on a schedule."""

import asyncio
import os
import signal
import zlib
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from prefect.client.orchestration import get_client
from prefect.client.schemas.schedules import CronSchedule
from prefect.runner import Runner
from prefect.types.entrypoint import EntrypointType

from recrawl.errors import RecrawlError
from recrawl.flows.nightly import nightly
from recrawl.storage.places import Place

POLL_SECONDS = 5


def parse_cron(expression: str) -> CronSchedule:
    try:
        return CronSchedule(cron=expression.strip(), timezone="UTC")
    except ValueError:
        raise RecrawlError(f'{expression!r} is not a cron expression such as "0 2 * * *" (02:00 UTC daily)') from None


async def serve(home: Place, schedule: CronSchedule, options: dict[str, Any], on_ready: Callable[[], object]) -> None:
    """Start each run as it falls due, one at a time, until SIGTERM or Ctrl-C."""
    # Homes that share a server must not share a deployment.
    name = f"home-{zlib.crc32(os.fsencode(str(home))):08x}"
    runner = Runner(name, query_seconds=POLL_SECONDS, prefetch_seconds=0, limit=1)
    deployment = await runner.aadd_flow(
        nightly,
        name,
        cron=schedule.cron,
        paused=False,  # as the last `serve` left it paused
        parameters={"home": str(home), **options},
        description=f"The nightly run of {home}",
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    await _drop_backlog(deployment)
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, runner.handle_sigterm)
    serving = asyncio.create_task(runner.start())
    # Until it has started, a signal would end the runner without pausing the schedule.
    while not (runner.started or serving.done()):
        await asyncio.sleep(0.05)
    if runner.started:
        on_ready()
    await serving


async def _drop_backlog(deployment: UUID) -> None:
    """Of the runs that were missed while nothing was serving, only the last is worth making."""
    async with get_client() as client:
        missed = await client.get_scheduled_flow_runs_for_deployments([deployment], datetime.now(UTC))
        missed.sort(key=lambda run: run.expected_start_time or datetime.now(UTC))
        await asyncio.gather(*(client.delete_flow_run(run.id) for run in missed[:-1]))
