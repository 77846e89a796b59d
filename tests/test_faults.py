"""After any fault the next run gives the plan of a clean one, and meanwhile no reader sees anything half done."""

import random
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from threading import Event
from types import SimpleNamespace
from unittest import mock

import duckdb
import polars as pl
import pytest
from nights import (
    AS_OF,
    BUDGET,
    RECRAWL,
    SMALL_SHARDS,
    START,
    api,  # noqa: F401
    latest,
    new_home,
    night,
    started,
    write_logs,
)
from polars.testing import assert_frame_equal

from recrawl.ingest.inputs import ingest
from recrawl.state.compaction import TOLERATED_PARTS
from recrawl.steps.plan import Request, make_plan
from recrawl.store.home import Home
from recrawl.store.parts import NAME
from recrawl.store.views import query

URLS = 1200
OLD_DAYS, NEW_DAYS = range(TOLERATED_PARTS - 1), range(TOLERATED_PARTS - 1, TOLERATED_PARTS + 1)
# Runs a night, and prints the stage of each moment at which it touches a file of the home. At the given moment it is
# killed, after a delay that lets the blow fall inside a write too.
VICTIM = """
import itertools, os, signal, sys, threading
from pathlib import Path
from nights import night

root, fatal, delay = Path(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
moments = itertools.count()

def stage():
    frame, names = sys._current_frames()[threading.main_thread().ident], []
    while frame:
        names, frame = [*names, frame.f_code.co_name], frame.f_back
    return next((name for name in names if name in ("compact", "ingest", "make_plan")), "other")

def watch(event, args):
    changes = event in ("os.rename", "os.remove") or event == "open" and args[2] & (os.O_RDWR | os.O_WRONLY)
    if changes and str(root) in str(args[0]):
        os.write(1, f"{stage()}\\n".encode())
        if next(moments) == fatal:
            if delay:
                threading.Timer(delay, os.kill, (os.getpid(), signal.SIGKILL)).start()
            else:
                os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(watch)
night(root)
"""
# A limit on the size of files fails a write half-way, as a full disk does.
CRAMPED = """
import resource, sys
from recrawl.cli import main
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv.pop(1)),) * 2)
main()
"""


def python(script, *arguments):
    command = [sys.executable, "-B", "-c", script, *map(str, arguments)]
    return subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)


def fetches(root):
    return Home.open(root).scan("fetches").drop("row_id").sort("url", "fetched_at").collect()


@pytest.fixture(scope="module")
def evening(tmp_path_factory):
    """A home with a plan, whose new logs will tip it into compaction; and what a clean night makes of it."""
    folder = tmp_path_factory.mktemp("evening")
    root = new_home(folder / "home", OLD_DAYS, SMALL_SHARDS, URLS)
    with mock.patch("recrawl.ingest.small_logs._FEW_FILES", len(OLD_DAYS)):  # a part for each, as nights would leave
        ingest(Home.open(root), ["logs"], nightly=True)
    make_plan(Home.open(root), Request(as_of=START.replace(day=len(OLD_DAYS) + 1)))
    write_logs(root / "logs", NEW_DAYS, URLS)
    shutil.copytree(root, folder / "saved")
    before = SimpleNamespace(plan=latest(root), fetches=fetches(root))

    def restore():
        shutil.rmtree(root)
        return shutil.copytree(folder / "saved", root)

    stages = python(VICTIM, root, -1, 0).stdout.split()
    after = SimpleNamespace(plan=latest(root), fetches=fetches(root))
    assert after.fetches.height > before.fetches.height and len(Home.open(root).parts.of("fetches")) == 1
    return SimpleNamespace(restore=restore, stages=stages, before=before, after=after)


@contextmanager
def readers(root, evening, views=True):
    """A fetcher reads the plan, and a user's DuckDB connection queries, again and again while the block runs."""
    done, states = Event(), (evening.before, evening.after)

    def read():
        with duckdb.connect(config={"threads": 1}) as db:
            if views:
                db.execute((root / "views.sql").read_text()).fetchall()
            while True:
                plan = pl.read_parquet((root / "plans" / "latest.parquet").read_bytes())
                assert any(plan.equals(state.plan) for state in states)
                if views:
                    assert db.sql("SELECT count(*) FROM plan").fetchall() == [(BUDGET,)]
                    ((rows,),) = db.sql("SELECT count(url) FROM fetches").fetchall()
                    assert rows in [state.fetches.height for state in states]
                    assert db.sql("SELECT count(url) FROM url_stats").fetchall() == [(URLS,)]
                if done.wait(0.05):
                    return

    with ThreadPoolExecutor() as pool:
        reading = pool.submit(read)
        try:
            yield
        finally:
            done.set()
        reading.result()


def assert_recovers(root, evening):
    assert_frame_equal(night(root), evening.after.plan)
    assert_frame_equal(fetches(root), evening.after.fetches)


def assert_tidy(root):
    """Once no query can be under way, the next writer leaves only the files that the home holds."""
    home = Home.open(root)
    with mock.patch("recrawl.store.manifest.LONGEST_QUERY", timedelta(0)), home.lock():
        assert {file.name for file in root.rglob("*") if NAME.match(file.name)} == {
            part.name for part in home.manifest.parts
        }
        assert not list(root.rglob("*.partial"))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("stage", ["ingest", "compact", "make_plan"])
def test_a_kill_at_any_moment(evening, stage, seed):
    root, rng = evening.restore(), random.Random(f"{stage} {seed}")
    moment = rng.choice([number for number, name in enumerate(evening.stages) if name == stage])
    with readers(root, evening):
        killed = python(VICTIM, root, moment, seed % 2 * rng.uniform(0, 0.003))
        assert killed.returncode == -signal.SIGKILL, killed.stderr
        assert_recovers(root, evening)
    assert_tidy(root)


@pytest.mark.parametrize(
    ("command", "room"), [("ingest", 20), ("ingest", 5_000), ("ingest", 40_000), ("ingest", 120_000), ("plan", 20_000)]
)
def test_a_full_disk(evening, command, room):
    root = evening.restore()
    arguments = ["ingest", root / "logs"] if command == "ingest" else ["plan", "--as-of", AS_OF]
    with readers(root, evening):
        failed = python(CRAMPED, room, *arguments, "--home", root)
        assert failed.returncode == 1
        assert failed.stderr.startswith("error: ") and "too large" in failed.stderr, failed.stderr
        assert len(failed.stderr.splitlines()) == 1, failed.stderr
        assert_recovers(root, evening)
    assert_tidy(root)


def test_two_runs_at_once(evening, api):  # noqa: F811
    root = evening.restore()
    command = [*RECRAWL, "run", "--as-of", AS_OF, "--home", root]
    piped = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with readers(root, evening), started(*command, **piped) as one, started(*command, **piped) as other:
        outputs = [run.communicate()[0] for run in (one, other)]
    assert (one.returncode, other.returncode) == (0, 0), outputs
    assert sorted("Ingested" in output for output in outputs) == [False, True]
    assert_frame_equal(latest(root), evening.after.plan)
    assert_recovers(root, evening)


def test_a_query_opens_no_file_that_the_next_writer_may_delete(evening):
    root = evening.restore()
    for table in ("record/fetches", "record/signals", "derived/scores", "derived/plan"):
        for digit in "08f":
            (root / table / f"part-{digit * 20}.parquet").write_text("this would fail any query that opened it")
    sizes = [query(root, f"FROM {view}").height for view in ("fetches", "signals", "url_stats", "plan")]
    assert sizes == [evening.before.fetches.height, 0, URLS, BUDGET]


def cut(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 3] ^= 1
    file.write_bytes(content)


@pytest.mark.parametrize(
    ("damage", "tables"), [(flip_a_bit, "urls"), (cut, "versions"), (Path.unlink, "activity"), (cut, "*")]
)
def test_damaged_derived_state(evening, damage, tables):
    root = evening.restore()
    files = list(root.glob(f"derived/{tables}/*"))
    assert len(files) > 1
    for file in files:
        damage(file)
    with readers(root, evening, views=False):
        assert_recovers(root, evening)
    with readers(root, evening):
        assert_tidy(root)


def test_derived_state_can_be_thrown_away(evening):
    root = evening.restore()
    shutil.rmtree(root / "derived")
    assert_recovers(root, evening)
