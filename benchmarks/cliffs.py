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

from recrawl.home.folder import Home
from recrawl.steps.ingest import ingest

# Sets an input of some size up in a folder, and gives the work to time.
Case = Callable[[Path, int], Callable[[], object]]


@dataclass(frozen=True)
class Cliff:
    size: int
    unit: str
    awkward: Case
    plain: Case


def csv_logs(folder: Path, files: int, joined: bool = False) -> Callable[[], object]:
    """Logs of 20 rows each, or all of their rows in one."""
    texts = [
        "".join(
            f"https://h{row % 7}.example/item/{row % 1000},{1_700_000_000 + row},200,{row // 3000:016x},900\n"
            for row in range(20 * file, 20 * file + 20)
        )
        for file in range(files)
    ]
    (folder / "logs").mkdir()
    for number, text in enumerate(["".join(texts)] if joined else texts):
        (folder / "logs" / f"{number:06}.csv").write_text("url,fetched_at,status,content_hash,bytes\n" + text)
    return partial(ingest, Home.open(folder / "home", create=True), [folder / "logs"])


CLIFFS = {
    "small-files": Cliff(3000, "file", csv_logs, partial(csv_logs, joined=True)),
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
