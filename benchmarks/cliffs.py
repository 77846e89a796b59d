"""Inputs of an awkward shape, each against a plain input that holds as much, at its usual size and at ten times that.

python benchmarks/cliffs.py [NAME ...] [--scale 0.1]
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl

from recrawl.home.folder import Home
from recrawl.steps.ingest import ingest
from recrawl.steps.planning import Request, make_plan

# Sets an input of some size up in a folder, and gives the work to time.
Case = Callable[[Path, int], Callable[[], object]]


@dataclass(frozen=True)
class Cliff:
    size: int
    unit: str
    awkward: Case
    plain: Case


def small_logs(write: Callable[..., object], folder: Path, files: int, joined: bool = False) -> Callable[[], object]:
    """Logs of 20 rows each, or all of their rows in one."""
    row = pl.int_range(20 * files)
    rows = pl.select(
        url=pl.format("https://h{}.example/item/{}", row % 7, row % 1000),
        fetched_at=1_700_000_000 + row,
        status=200,
        content_hash=(row // 3000).cast(pl.String).str.zfill(16),
        bytes=900,
    )
    (folder / "logs").mkdir()
    for number, some in enumerate([rows] if joined else rows.iter_slices(20)):
        write(some, folder / "logs" / f"{number:06}")
    return partial(ingest, Home.open(folder / "home", create=True), [folder / "logs"])


def small_files(write: Callable[..., object]) -> Cliff:
    return Cliff(3000, "file", partial(small_logs, write), partial(small_logs, write, joined=True))


def many_rules(folder: Path, rules: int, ruled: bool = True) -> Callable[[], object]:
    """A plan for 300,000 URLs, with rules that each give one folder a value and a page type, or with none."""
    row = pl.int_range(300_000)
    url = pl.format("https://h{}.example/c{}/{}", row % rules % 50, row % rules, row)
    pl.select(url=url, fetched_at=1_700_000_000 + row, status=200, content_hash=url).write_parquet(folder / "log")
    block = '[[rules]]\nmatch = "h{1}.example/c{0}/*"\nvalue = {1}.5\npage_type = "t{2}"\n'
    (folder / "recrawl.toml").write_text("".join(block.format(n, n % 50, n % 7) for n in range(rules * ruled)))
    ingest(home := Home.open(folder), [folder / "log"])
    return partial(make_plan, home, Request(10_000))


CLIFFS = {
    "rules": Cliff(1000, "rule", many_rules, partial(many_rules, ruled=False)),
    "small-files": small_files(pl.DataFrame.write_csv),
    "small-json": small_files(pl.DataFrame.write_ndjson),
    "small-parquet": small_files(pl.DataFrame.write_parquet),
}


def cpu_seconds(case: Case, size: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        work = case(Path(folder), size)
        started = time.process_time()
        work()
        return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(CLIFFS)}; by default all")
    parser.add_argument("--scale", type=float, default=1, help="of the usual sizes")
    options = parser.parse_args()
    print("| cliff | size | CPU time | against the plain input | against the usual size |\n|---|---|---|---|---|")
    for name in options.names or CLIFFS:
        cliff = CLIFFS[name]
        usual, times = max(round(cliff.size * options.scale), 1), []
        cpu_seconds(cliff.plain, 1)  # imports and first calls
        for size in (usual, 10 * usual):
            times.append(seconds := cpu_seconds(cliff.awkward, size))
            each = f"{seconds:.1f} s, {1000 * seconds / size:.2g} ms a {cliff.unit}"
            ratios = f"{seconds / cpu_seconds(cliff.plain, size):.1f} | {seconds / times[0]:.1f}"
            print(f"| {name} | {size:,} | {each} | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
