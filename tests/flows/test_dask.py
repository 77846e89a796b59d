import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import polars as pl
import pytest
from buckets import Proxy, minio, new_bucket, reaching, upload
from distributed import Client, LocalCluster
from nights import (
    AS_OF,
    RECRAWL,
    SETTINGS,
    SMALL_SHARDS,
    eventually,
    is_gone,
    latest,
    listening,
    new_home,
    night,
    started,
    write_logs,
)
from polars.testing import assert_frame_equal

from recrawl.store.home import Home
from recrawl.store.views import query

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
# A worker notes each shard's file that it finishes. One that finds the file `die` is killed there, in mid-task.
PRELOAD = """
import os, signal, sys
from pathlib import Path

here = Path(__file__).parent

def watch(event, args):
    if event == "os.rename" and "part-" in str(args[1]):
        with open(here / "written", "a") as notes:
            print(os.getpid(), Path(args[1]).parent.name, file=notes)
        if "scores" in str(args[1]):
            try:
                (here / "die").unlink()
            except FileNotFoundError:
                return
            os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(watch)
"""
# The same in a bucket, where the first worker to upload a part of the state is killed.
IN_A_BUCKET = """
import os, signal
from contextlib import suppress
from pathlib import Path
from recrawl.storage.remote import Remote

here = Path(__file__).parent

def watched(self, data, write=Remote.write_bytes):
    write(self, data)
    with open(here / "written", "a") as notes:
        print(self.name, file=notes)
    if self.parent.name == "urls":
        with suppress(FileExistsError):
            (here / "died").mkdir()
            os.kill(os.getpid(), signal.SIGKILL)

if Remote.write_bytes.__name__ != "watched":  # Dask loads this more than once
    Remote.write_bytes = watched
"""


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return night(new_home(tmp_path_factory.mktemp("clean")))


@contextmanager
def dask_cluster(folder, preload):
    """Two workers, each in a folder of its own."""
    dask, file = Path(sys.executable).with_name("dask"), folder / "scheduler.json"
    (folder / "watch.py").write_text(preload.replace("Path(__file__).parent", f"Path({str(folder)!r})"))
    with ExitStack() as stack:
        stack.enter_context(started(dask, "scheduler", *LOOPBACK, "--port", 0, "--scheduler-file", file, cwd=folder))
        options = ["--scheduler-file", file, "--nthreads", 1, "--no-nanny", "--preload", folder / "watch.py"]
        workers = []
        for own in (folder / "one", folder / "two"):
            own.mkdir()
            env = os.environ | {"TMPDIR": str(own)}
            workers.append(stack.enter_context(started(dask, "worker", *LOOPBACK, *options, cwd=own, env=env)))
        with Client(scheduler_file=str(file), timeout=240, set_as_default=False) as client:
            client.wait_for_workers(2)
        address = json.loads(file.read_text())["address"]
        settings = f'{SMALL_SHARDS}dask = "{address}"\n'
        yield SimpleNamespace(folder=folder, workers=workers, settings=settings, address=address)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with dask_cluster(tmp_path_factory.mktemp("dask"), PRELOAD) as cluster:
        yield cluster


def test_two_workers_give_the_plan_of_one_process(api, cli, cluster, clean, tmp_path):
    new_home(tmp_path, more=cluster.settings)
    cli("run", "--as-of", AS_OF)
    assert_frame_equal(latest(tmp_path), clean)

    written = [line.split() for line in (cluster.folder / "written").read_text().splitlines()]
    assert {int(pid) for pid, _ in written} == {worker.pid for worker in cluster.workers}
    assert {table for _, table in written} >= {"urls", "versions", "changes", "scores"}


def test_a_killed_worker_changes_nothing(api, cli, cluster, clean, tmp_path):
    new_home(tmp_path, more=cluster.settings)
    (cluster.folder / "die").touch()
    cli("run", "--as-of", AS_OF)
    assert sum(map(is_gone, cluster.workers)) == 1
    assert_frame_equal(latest(tmp_path), clean)


def test_an_adaptive_cluster_with_no_workers_starts_one(api, cli, clean, tmp_path):
    ports = {"scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}, "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, **ports) as cluster:
        cluster.adapt(minimum=0, maximum=1, wait_count=60)
        new_home(tmp_path, more=f'{SMALL_SHARDS}dask = "{cluster.scheduler_address}"\n')
        cli("run", "--as-of", AS_OF)
    assert_frame_equal(latest(tmp_path), clean)


def test_workers_that_share_only_a_bucket_read_fold_and_score(api, cli, tmp_path):
    local = new_home(tmp_path / "local", urls=4000)
    for file in sorted((local / "logs").iterdir()):
        pl.read_parquet(file).write_csv(log := file.with_suffix(".csv"))
        file.unlink()
    log.with_stem("day-03-copy").write_bytes(log.read_bytes())
    log.with_stem("a-cut-short").write_bytes(log.read_bytes()[:-3])
    clean = night(local)

    with reaching(minio()), dask_cluster(tmp_path, IN_A_BUCKET) as cluster:
        upload(local / "logs", (home := new_bucket()) / "logs")
        (home / "logs/no-log.csv").write_bytes(b"a,b\n" * 99_000)
        (home / "recrawl.toml").write_bytes((SETTINGS + cluster.settings).encode())
        assert "not ingested: s3://" in cli("run", "--as-of", AS_OF, "--home", home).stderr
        assert sum(map(is_gone, cluster.workers)) == 1
        assert_frame_equal(latest(home), clean)
        assert_frame_equal(*(query(root, "FROM fetches ORDER BY ALL") for root in (home, local)))
        parts, written = Home.open(home).parts, set((tmp_path / "written").read_text().split())
        assert {part.name for part in parts.of("urls", "scores")} <= written
        # All but the file whose cut line the coordinator took back.
        assert sum(part.name not in written for part in parts.of("fetches")) == 1
        assert (home / "report.html").exists()


def caches_of(client):
    def count():
        from recrawl.storage import cache

        return len(cache._caches)

    return list(client.run(count).values())


def test_a_shard_stays_with_the_worker_that_has_its_files_until_the_run_ends(api, cli, clean, tmp_path):
    # Dask would hand an idle worker another's shard, which is right but makes the bytes vary.
    steady = {"DASK_DISTRIBUTED__SCHEDULER__WORK_STEALING": "False"}
    with Proxy() as proxy, reaching(proxy.server_port), mock.patch.dict(os.environ, steady):
        home = upload(new_home(tmp_path / "local"), new_bucket())
        with dask_cluster(tmp_path, "") as cluster, Client(cluster.address, set_as_default=False) as client:
            (home / "recrawl.toml").write_bytes((SETTINGS + cluster.settings).encode())
            cli("run", "--as-of", AS_OF, "--home", home)
            assert_frame_equal(latest(home), clean)
            read = {path.split("/")[-2] for kind, path, _ in proxy.traffic if kind == "GET"}
            assert "fetches" in read and not read & {"urls", "versions", "findings", "events", "scores"}
            eventually(lambda: caches_of(client) == [0, 0], seconds=20)

            write_logs(tmp_path / "more", [4])
            upload(tmp_path / "more", home / "logs")
            with started(*RECRAWL, "run", "--as-of", AS_OF, "--home", home):  # and then killed
                eventually(lambda: caches_of(client) == [1, 1])
            eventually(lambda: caches_of(client) == [0, 0], seconds=20)


def test_a_local_cluster_keeps_to_loopback_and_goes_with_the_run(api, clean, tmp_path):
    new_home(tmp_path, more=f'{SMALL_SHARDS}dask = "local"\n')
    with started(*RECRAWL, "run", "--as-of", AS_OF, "--home", tmp_path, stderr=subprocess.PIPE) as run:
        eventually(lambda: is_gone(run) or any(tmp_path.glob("derived/urls/part-*")))
        children, addresses = run.children(recursive=True), listening(run)
        errors = run.communicate()[1]
    assert run.returncode == 0 and "Traceback" not in errors and "distributed" not in errors, errors
    assert children and {address.ip for address in addresses} == {"127.0.0.1"}
    eventually(lambda: all(map(is_gone, children)), seconds=10)
    assert_frame_equal(latest(tmp_path), clean)
