"""What the tests of whole runs share: a Prefect server, a crawl of several shards, and processes to start and watch."""

import atexit
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import cache

import numpy as np
import polars as pl
import psutil
import pytest

from recrawl.ingest.inputs import ingest
from recrawl.steps.plan import Request, make_plan
from recrawl.store.home import Home

RECRAWL = [sys.executable, "-m", "recrawl"]
START, AS_OF, BUDGET = datetime(2024, 3, 1, tzinfo=UTC), datetime(2024, 4, 1, tzinfo=UTC), 300
SETTINGS = f'budget = {BUDGET}\n[ingest]\nfetches = ["logs"]\n'
SMALL_SHARDS = '[compute]\nmemory = "100MB"\n'
_SERVE = """
import sys
from recrawl.flows.server import prefect_server
with prefect_server(schedules=True, guarded=False) as address:
    print(address, flush=True)
    sys.stdin.read()
"""


@cache
def _server_address():
    process = subprocess.Popen([sys.executable, "-c", _SERVE], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    atexit.register(process.communicate)
    return process.stdout.readline().strip()


@pytest.fixture
def api(monkeypatch):
    """The URL of one Prefect server for all tests of this process, which commands are configured to use."""
    url = f"{_server_address()}/api"
    monkeypatch.setenv("PREFECT_API_URL", url)
    return url


def write_logs(folder, days, urls=2500):
    """A file a day, in which most URLs are fetched. The same day always gives the same file."""
    folder.mkdir(parents=True, exist_ok=True)
    number = pl.int_range(urls)
    for day in days:
        log = pl.select(
            url=pl.format("https://h{}.example/item/{}", number % 7, number),
            fetched_at=START + timedelta(days=day) + pl.duration(seconds=number),
            status=200,
            content_hash=pl.format("{}-{}", number, (day + number) // (1 + number % 23)),
        )
        log.filter(np.random.default_rng(day).random(urls) < 0.8).write_parquet(folder / f"day-{day:02}.parquet")


def new_home(root, days=range(4), more="", urls=2500):
    write_logs(root / "logs", days, urls)
    (root / "recrawl.toml").write_text(SETTINGS + more)
    return root


def night(root):
    """The flow's ingest and plan, in this process and with no Prefect."""
    home = Home.open(root)
    assert not ingest(home, ["logs"], nightly=True).failures
    make_plan(home, Request(as_of=AS_OF))
    return latest(root)


def latest(root):
    return pl.read_parquet((root / "plans" / "latest.parquet").read_bytes())


@contextmanager
def started(*command, **options):
    """A process that is gone after the block, with its children."""
    process = psutil.Popen([*map(str, command)], text=True, **options)
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for each in [*process.children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
        process.wait()


def eventually(look, seconds=240):
    """The first thing that `look` finds."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def listening(process):
    """The addresses on which a process and its children take connections."""
    found = set()
    for each in [process, *process.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            found |= {link.laddr for link in each.net_connections() if link.status == psutil.CONN_LISTEN}
    return found


@contextmanager
def closed_port():
    """A port of our own that refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]
