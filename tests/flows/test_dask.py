import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
from distributed import Client
from nights import AS_OF, RECRAWL, SMALL_SHARDS, eventually, is_gone, latest, listening, new_home, night, started
from polars.testing import assert_frame_equal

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


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return night(new_home(tmp_path_factory.mktemp("clean")))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder, dask = tmp_path_factory.mktemp("dask"), Path(sys.executable).with_name("dask")
    (folder / "watch.py").write_text(PRELOAD.replace("Path(__file__).parent", f"Path({str(folder)!r})"))
    file = folder / "scheduler.json"
    with ExitStack() as stack:
        stack.enter_context(started(dask, "scheduler", *LOOPBACK, "--port", 0, "--scheduler-file", file, cwd=folder))
        options = ["--scheduler-file", file, "--nthreads", 1, "--no-nanny", "--preload", folder / "watch.py"]
        workers = [stack.enter_context(started(dask, "worker", *LOOPBACK, *options, cwd=folder)) for _ in range(2)]
        with Client(scheduler_file=str(file), timeout=240, set_as_default=False) as client:
            client.wait_for_workers(2)
        settings = f'{SMALL_SHARDS}dask = "{json.loads(file.read_text())["address"]}"\n'
        yield SimpleNamespace(folder=folder, workers=workers, settings=settings)


def test_two_workers_give_the_plan_of_one_process(api, cli, cluster, clean, tmp_path):
    new_home(tmp_path, more=cluster.settings)
    cli("run", "--as-of", AS_OF)
    assert_frame_equal(latest(tmp_path), clean)

    written = [line.split() for line in (cluster.folder / "written").read_text().splitlines()]
    assert {int(pid) for pid, _ in written} == {worker.pid for worker in cluster.workers}
    assert {table for _, table in written} == {"urls", "versions", "scores"}


def test_a_killed_worker_changes_nothing(api, cli, cluster, clean, tmp_path):
    new_home(tmp_path, more=cluster.settings)
    (cluster.folder / "die").touch()
    cli("run", "--as-of", AS_OF)
    assert sum(map(is_gone, cluster.workers)) == 1
    assert_frame_equal(latest(tmp_path), clean)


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
