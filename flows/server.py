"""A Prefect server for the length of a command: the configured one, or one of our own on loopback.

Prefect's own temporary server shares the terminal, where it often leaves a traceback as it stops. It also outlives a
parent that is killed, and schedules nothing.
"""

import os
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
from filelock import FileLock
from prefect.client.orchestration import get_client
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import get_current_settings, temporary_settings

from recrawl.errors import RecrawlError

START_SECONDS, STOP_SECONDS = 300, 15


@contextmanager
def prefect_server(*, schedules: bool = False, guarded: bool = True) -> Iterator[str | None]:
    """Yields the address of the UI. A server of our own has one, and a scheduler, only if `schedules` is set.

    Whoever reaches a server can have it run code, so a `guarded` one asks for a password.
    """
    settings = get_current_settings()
    if not (file := password_file()):
        with get_client(sync_client=True) as client:
            if error := client.api_healthcheck():
                raise RecrawlError(f"the Prefect server in PREFECT_API_URL does not answer: {error}")
        yield settings.ui_url
        return

    settings.home.mkdir(parents=True, exist_ok=True)
    password = _password(file) if guarded else None
    with _own_server(settings.home, schedules, password) as address:
        # Crawlers often have a proxy set, which must not be asked for this server.
        unproxied = [os.getenv("no_proxy") or os.getenv("NO_PROXY"), address.removeprefix("http://")]
        os.environ["no_proxy"] = ",".join(filter(None, unproxied))
        with temporary_settings({"api.url": f"{address}/api", "ui_url": address, "api.auth_string": password}):
            try:
                yield address if schedules else None
            finally:
                APILogWorker.drain_all(timeout=STOP_SECONDS)
                EventsWorker.drain_all(timeout=STOP_SECONDS)


def password_file() -> Path | None:
    """Where the password is, if the server is to be our own."""
    settings = get_current_settings()
    return None if settings.api.url else settings.home / "recrawl-password"


def _password(file: Path) -> str:
    """It is made once, in a file that only its owner can read."""
    with FileLock(file.with_suffix(".lock")):
        file.touch(0o600)
        if not file.read_text().strip():
            file.write_text(f"recrawl:{secrets.token_urlsafe()}\n")
        return file.read_text().strip()


@contextmanager
def _own_server(prefect_home: Path, schedules: bool, password: str | None) -> Iterator[str]:
    env = os.environ | ({"PREFECT_SERVER_API_AUTH_STRING": password} if password else {})
    log = prefect_home / "recrawl-server.log"
    command = [sys.executable, "-P", "-m", "recrawl.flows.server_process", *["--schedules"] * schedules]
    with ExitStack() as cleanup:
        # Two servers must not migrate one database at once.
        with FileLock(log.with_suffix(".lock")), log.open("wb") as errors:
            # In a session of its own, it is still there after a Ctrl-C to hear how the run ended.
            server = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                env=env,
                start_new_session=True,
            )
            cleanup.callback(_stop, server)
            address = server.stdout.readline().strip() if server.stdout else ""
            try:
                # It listens from the start, and answers once it is ready.
                httpx.get(f"{address}/api/health", timeout=START_SECONDS, trust_env=False).raise_for_status()
            except httpx.HTTPError:
                raise RecrawlError(f"Prefect's server did not start: see {log}") from None
        yield address


def _stop(server: subprocess.Popen[str]) -> None:
    try:
        server.communicate(timeout=STOP_SECONDS)  # closes its input, which is the word to stop
    except subprocess.TimeoutExpired:
        server.kill()
        server.wait()
