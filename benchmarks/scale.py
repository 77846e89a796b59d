"""Time whole `recrawl` processes on large logs, as ratios to the floor: decoding every column of the logs once.

Usage: python benchmarks/scale.py FOLDER [month] [history] [wide]

The logs are kept in FOLDER for the next time. `history` and `wide` need about 35 GB there.
"""

import compileall
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from statistics import median, median_high

import duckdb
import logs

import recrawl

MILLION = 1_000_000


@dataclass(frozen=True, order=True)
class Usage:
    seconds: float
    cpu_seconds: float
    peak_gb: float

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.seconds + other.seconds, self.cpu_seconds + other.cpu_seconds, max(self.peak_gb, other.peak_gb)
        )

    def show(self, what: str, against: float | None = None, of: str = "the floor") -> "Usage":
        ratio = f"{self.seconds / against:6.2f} × {of}" if against else ""
        print(
            f"{what:44}{self.seconds:7.2f} s ({self.cpu_seconds:6.1f} of CPU) {self.peak_gb:5.2f} GB {ratio}",
            flush=True,
        )
        return self


def run(*args: object) -> Usage:
    # A forked child starts with its parent's peak memory on record, so a small process stands between.
    measure = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024e-9)"
    )
    command = [sys.executable, "-c", measure, sys.executable, "-m", "recrawl", *map(str, args)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return Usage(*map(float, result.stdout.split()))


def floor(files: list[Path]) -> float:
    def once() -> float:
        start = time.perf_counter()
        with duckdb.connect() as db:
            db.read_parquet([str(file) for file in files]).aggregate("bit_xor(hash(COLUMNS(*)))").fetchall()
        return time.perf_counter() - start

    return min(once(), once())


def new_home(folder: Path, settings: str = "", name: str = "home") -> Path:
    home = folder / name
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir(parents=True)
    (home / "recrawl.toml").write_text(settings)
    os.sync()
    return home


def night(home: Path, files: list[Path]) -> Usage:
    as_of = logs.START + timedelta(days=int(files[-1].stem) + 1)
    return run("ingest", *files, "--home", home) + run("plan", "--budget", 100_000, "--as-of", as_of, "--home", home)


def month(folder: Path) -> None:
    files, home = logs.write(folder, MILLION, 33), new_home(folder)
    thin = logs.write(folder, MILLION, 33, planned=True)[30:]
    floors, cold = [floor(files[:30])], night(home, files[:30])
    shutil.rmtree(twin := folder / "twin", ignore_errors=True)
    shutil.copytree(home, twin, symlinks=True)
    os.sync()
    # In turns, since a machine's speed drifts.
    turns = [
        (floor(files[:30]), night(home, [full]), night(twin, [some]))
        for full, some in zip(files[30:], thin, strict=True)
    ]
    times, full_nights, thin_nights = zip(*turns, strict=True)
    least = median(floors := [*floors, *times])
    print(f"the floor: {least:.2f} s (from {min(floors):.2f} to {max(floors):.2f})")
    cold.show("1,000,000 URLs × 30 days", least)
    median_high(full_nights).show("the next night (median of 3)", least)
    median_high(thin_nights).show("a tenth fetched, a tenth down (median of 3)", least)
    url = duckdb.read_parquet(str(files[0])).limit(1).fetchall()[0][0]
    run("explain", url, "--home", home).show("explain")
    for view in ("url_stats", "fetches"):
        run("query", f"FROM {view} WHERE url = '{url}'", "--home", home).show(f"one URL's {view}")
    run("report", "--home", home).show("report")
    run("--help").show("--help")


def history(folder: Path) -> None:
    files = logs.write(folder, MILLION, 303)
    young, old = new_home(folder), new_home(folder, name="old-home")
    first = night(young, files[:30]).show("1,000,000 URLs × 30 days")
    night(old, files[:300]).show("1,000,000 URLs × 300 days", first.seconds, "that")
    os.sync()
    # In turns, since a machine's speed drifts.
    turns = [(night(young, [files[30 + day]]), night(old, [files[300 + day]])) for day in range(3)]
    sooner, later = map(median_high, zip(*turns, strict=True))
    sooner.show("the night after 30 days (median of 3)")
    later.show("the night after 300 days (median of 3)", sooner.seconds, "that")


def wide(folder: Path) -> None:
    def five_days(urls: int, giant_host: float = 0.0) -> Usage:
        return night(new_home(folder, '[compute]\nmemory = "4GB"'), logs.write(folder, urls, 5, giant_host))

    small = five_days(MILLION).show("1,000,000 URLs × 5 days").seconds
    five_days(10 * MILLION).show("10,000,000 URLs × 5 days", small, "that")
    five_days(10 * MILLION, 0.9).show("the same, with 90% on one host", small, "that")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for package in ("", "transforms"):  # as an install does
        compileall.compile_dir(Path(recrawl.__file__).parent / package, quiet=1)
    for name in sys.argv[2:] or ["month"]:
        {"month": month, "history": history, "wide": wide}[name](Path(sys.argv[1]))
