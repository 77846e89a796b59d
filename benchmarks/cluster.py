"""The coordinator's share of a night on a cluster, and the bytes that the night moves, with a home in a bucket.

Usage: python benchmarks/cluster.py FOLDER [URLS] [DAYS] [WORKERS]

It needs `minio`, which it starts on loopback. Each worker is a process with a cache of its own, and is given the works
that the flow would give it. They run one at a time, and are timed apart from the rest. So the share does not depend on
this machine's cores, and leaves out Dask's own work. With no workers, one process does it all.
"""

import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from datetime import timedelta
from multiprocessing import get_context
from pathlib import Path

import logs
import polars as pl

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from buckets import Proxy, new_bucket, reaching

from recrawl.ingest.inputs import ingest
from recrawl.report.page import write_report
from recrawl.runner import Runner, placed
from recrawl.steps.plan import Request, make_plan
from recrawl.storage.cache import cache_for
from recrawl.storage.places import Place, listing
from recrawl.store.home import Home
from recrawl.store.tables import FOLDED, RECORD, RESULTS

FILES_A_DAY = 4
_held = []


def new_cache(root: Place, room_bytes: int) -> None:
    """A night starts with an empty one."""
    _held.clear()
    _held.append(cache_for(root, room_bytes))


def timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


class Timed(Runner):
    """Notes the CPU time and the bytes of each pass."""

    def __init__(self, home: Home, workers: list[ProcessPoolExecutor], proxy: Proxy) -> None:
        super().__init__(home.settings.compute)
        self.workers, self.proxy, self.has_workers = workers, proxy, bool(workers)
        self.seconds, self.waited = Counter[str](), 0.0
        self.moved: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.requests = 0

    def can_keep(self, shards):
        return not self.workers and super().can_keep(shards)

    def over(self, name, works, noun):
        self.note_traffic("coordinator")
        start = time.process_time()
        if self.workers:
            threads = dict.fromkeys(self.workers, 1)
            done = [placed(n, threads)[0].submit(timed, work).result() for n, work in enumerate(works)]
        else:
            done = [timed(work) for work in works]
        self.waited += time.process_time() - start
        self.seconds[name] += sum(seconds for _, seconds in done)
        self.note_traffic(name)
        return [result for result, _ in done]

    def note_traffic(self, name: str) -> None:
        while self.proxy.traffic:
            kind, path, size = self.proxy.traffic.pop()
            self.moved[name][f"{kind} {path.partition('?')[0].split('/')[-2]}"] += size
            self.requests += 1

    def own_seconds(self) -> float:
        """The proxy is a thread of this process, and its time during a pass is left out."""
        return time.process_time() - self.waited


def night(home: Home, files: list[Path], workers: list[ProcessPoolExecutor], proxy: Proxy) -> None:
    new_bytes = 0
    for file in files:
        rows = pl.read_parquet(file)
        for number, some in enumerate(rows.iter_slices(-(-rows.height // FILES_A_DAY))):
            some.write_parquet(draft := file.with_suffix(".draft"))
            (home.root / f"logs/{file.stem}-{number}.parquet").write_bytes(draft)
            new_bytes += draft.stat().st_size
    proxy.traffic.clear()
    runner = Timed(home, workers, proxy)
    for worker in workers:
        worker.submit(new_cache, home.root, home.settings.compute.cache_bytes).result()
    start = runner.own_seconds()
    with home.lock():
        ingest(home, ["logs"], runner=runner, nightly=True)
        make_plan(home, Request(10_000, logs.START + timedelta(days=int(files[-1].stem) + 1)), runner)
        own = runner.own_seconds() - start
        write_report(home, runner=runner)
    report = runner.own_seconds() - start - own
    whole = own + report + runner.seconds.total()
    runner.note_traffic("coordinator")
    shares = ", ".join(f"{name} {seconds / whole:.0%}" for name, seconds in runner.seconds.items())
    print(f"  {whole:.1f} s of CPU, in {home.manifest.shards} shards. Workers: {shares}")
    print(f"  coordinator: {own / whole:.0%}, and the report {report / whole:.0%}")

    sizes, parts = listing(home.root), home.parts
    state, results, record = (
        sum(sizes[parts.path(part)].st_size for part in parts.of(*of)) for of in (FOLDED, RESULTS, RECORD)
    )
    held = {"new logs": new_bytes, "state": state, "results": results, "record": record}
    print("  " + ", ".join(f"{what} {size / 1e6:.0f} MB" for what, size in held.items()))
    print(f"  moved {sum(map(Counter.total, runner.moved.values())) / 1e6:.0f} MB in {runner.requests} requests")
    for name, moved in runner.moved.items():
        most = ", ".join(f"{what} {size / 1e6:.1f}" for what, size in moved.most_common(6) if size >= 100_000)
        print(f"    {name:14}{moved.total() / 1e6:6.1f}  {most}", flush=True)


def main(folder: Path, urls: int = 1_000_000, days: int = 10, workers: int = 4) -> None:
    files = logs.write(folder, urls, days + 1)
    with Proxy() as proxy, reaching(proxy.server_port), ExitStack() as started:
        pools = [started.enter_context(ProcessPoolExecutor(1, get_context("spawn"))) for _ in range(workers)]
        home = Home.open(new_bucket(), create=True)
        print(f"{urls:,} URLs × {days} days")
        night(home, files[:days], pools, proxy)
        print("the next night")
        night(home, files[days:], pools, proxy)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
