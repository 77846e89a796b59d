"""The Dask cluster that `compute.dask` names."""

import logging
import socket
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from dask.base import annotate
from distributed import Client, Future, KilledWorker
from distributed.comm.core import CommClosedError
from prefect import Task
from prefect.settings import get_current_settings
from prefect_dask.task_runners import DaskTaskRunner

from recrawl.errors import RecrawlError, TransientError
from recrawl.runner import placed, threads
from recrawl.storage.cache import cache_for
from recrawl.storage.places import Place
from recrawl.store.home import Home

CONNECT_SECONDS, WORKER_SECONDS = 10, 300
_ANY_LOOPBACK_PORT = "127.0.0.1:0"


class Cluster:
    """Connects when it is first needed, and anew after it has failed."""

    def __init__(self, home: Home) -> None:
        self._root, self._compute = home.root, home.settings.compute
        self._connection = ExitStack()
        self._runner: DaskTaskRunner | None = None
        self._caches: dict[str, Future[Any]] = {}

    @contextmanager
    def submitted(self, task: Task[..., Any], parameters: Sequence[dict[str, Any]]) -> Iterator[list[Any]]:
        """The futures of a task's runs. Each goes to its own worker, unless that is lost or another falls idle."""
        try:
            runner = self._runner = self._runner or self._connect()
            workers, futures = self._workers(runner.client), []
            for number, each in enumerate(parameters):
                with annotate(workers=placed(number, workers), allow_other_workers=True):
                    futures.append(runner.submit(task, each))
            yield futures
        except (KilledWorker, CommClosedError, CancelledError) as error:
            self.close()
            raise TransientError(f"the Dask cluster {self._compute.dask} failed: {error}") from None
        except BaseException:
            self.close()  # which calls off the shards that are still waiting
            raise

    def _workers(self, client: Client) -> dict[str, int]:
        """Give each worker a cache, and return their threads. Dask frees the caches when this client ends or dies."""
        workers = dict(sorted(client.nthreads().items()))  # type: ignore[no-untyped-call]
        start = partial(client.submit, cache_for, self._root, self._compute.cache_bytes, pure=False)
        self._caches = {worker: self._caches.get(worker) or start(workers=worker) for worker in workers}
        return workers

    def drop_caches(self) -> None:
        self._caches = {}

    def close(self) -> None:
        self._runner = None
        self.drop_caches()
        self._connection.close()

    def _connect(self) -> DaskTaskRunner:
        runner = self._local() if self._compute.cluster() == "local" else self._remote()
        self._connection.enter_context(runner)
        try:
            # An adaptive cluster starts a worker only for a task that waits.
            demand = runner.client.submit(int, pure=False)  # type: ignore[no-untyped-call]
            runner.client.wait_for_workers(1, timeout=WORKER_SECONDS)
            demand.release()
        except (OSError, RuntimeError) as error:
            raise TransientError(f"no Dask worker answers at {self._compute.dask}: {error}") from None
        self._check(runner.client)
        return runner

    def _local(self) -> DaskTaskRunner:
        return DaskTaskRunner(
            cluster_kwargs={
                "n_workers": threads(self._compute),
                "threads_per_worker": 1,
                "memory_limit": 0,  # shards are sized to fit, and a worker holds nothing that it could spill
                "host": "127.0.0.1",
                "dashboard_address": None,
                "scheduler_kwargs": {"dashboard_address": _ANY_LOOPBACK_PORT},
                "worker_dashboard_address": _ANY_LOOPBACK_PORT,
                "silence_logs": logging.CRITICAL,
            }
        )

    def _remote(self) -> DaskTaskRunner:
        return DaskTaskRunner(address=self._compute.cluster(), client_kwargs={"timeout": CONNECT_SECONDS})

    def _check(self, client: Client) -> None:
        """Fail early and clearly if a worker lacks recrawl, the home or a way to reach Prefect."""
        own_server = urlsplit(get_current_settings().api.url or "http://localhost").hostname in (
            "127.0.0.1",
            "localhost",
        )
        for worker, seen in client.run(_look_around, self._root, on_error="return").items():
            if isinstance(seen, Exception):
                raise RecrawlError(f"the Dask worker {worker} needs the same recrawl[dask] installed: {seen}")
            machine, trouble = seen
            if trouble:
                raise type(trouble)(f"the Dask worker {worker} cannot see {self._root}: {trouble}")
            if own_server and machine != socket.gethostname():
                raise RecrawlError(
                    f"the Dask worker {worker} is on another machine: set PREFECT_API_URL to a server that it can reach"
                )


def _look_around(root: Place) -> tuple[str, RecrawlError | None]:
    """Runs on a worker. Returns its machine's name, and an error if it cannot see the home with its own credentials."""
    remedy = "mount it there at the same path" if isinstance(root, Path) else "give it the same endpoint"
    try:
        return socket.gethostname(), None if (root / "record").is_dir() else RecrawlError(remedy)
    except RecrawlError as error:
        return socket.gethostname(), error
