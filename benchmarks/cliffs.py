"""Inputs of an awkward shape, each against a plain input that holds as much, at its usual size and at ten times that.

python benchmarks/cliffs.py [NAME ...] [--scale 0.1]
"""

import argparse
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path

import duckdb
import logs
import polars as pl
from scale import Usage, run


@dataclass(frozen=True)
class Cliff:
    size: int
    unit: str
    # Sets an input of some size up in a folder, awkward or plain, and gives the command to time.
    prepare: Callable[[Path, int, bool], list[object]]


def small_logs(write: Callable[..., object], folder: Path, files: int, awkward: bool) -> list[object]:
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
    for number, some in enumerate(rows.iter_slices(20) if awkward else [rows]):
        write(some, folder / "logs" / f"{number:06}")
    return ["ingest", folder / "logs"]


def planning(folder: Path, log: pl.DataFrame, settings: str = "") -> list[object]:
    log.write_parquet(folder / "log")
    (folder / "home").mkdir()
    (folder / "home" / "recrawl.toml").write_text(settings)
    run("ingest", folder / "log", "--home", folder / "home")
    return ["plan", "--budget", 10_000, "--as-of", logs.START + timedelta(days=91)]


def many_rules(folder: Path, rules: int, awkward: bool) -> list[object]:
    """A plan for 300,000 URLs, with rules that each give one folder a value and a page type, or with none."""
    row = pl.int_range(300_000)
    url = pl.format("https://h{}.example/c{}/{}", row % rules % 50, row % rules, row)
    block = '[[rules]]\nmatch = "h{1}.example/c{0}/*"\nvalue = {1}.5\npage_type = "t{2}"\n'
    settings = "".join(block.format(n, n % 50, n % 7) for n in range(rules * awkward))
    return planning(folder, pl.select(url=url, fetched_at=logs.START, status=200, content_hash=url), settings)


def sorted_log(folder: Path, urls: int, awkward: bool) -> list[object]:
    """One file of 300 days, in the order of URLs or of time."""
    with duckdb.connect(config={"memory_limit": "4GB", "temp_directory": str(folder / "sorting")}) as db:
        rows = db.read_parquet([*map(str, logs.write(folder, urls, 300))])
        (rows.order("url, fetched_at") if awkward else rows).write_parquet(str(folder / "log"))
    return ["ingest", folder / "log"]


def future_row(folder: Path, urls: int, awkward: bool) -> list[object]:
    """A plan after 10 days, with one more row that is dated a century ahead."""
    log = pl.concat(logs.nights(urls, 10))
    ahead = log.head(int(awkward)).with_columns(pl.col("fetched_at").dt.offset_by("100y"))
    return planning(folder, pl.concat([log, ahead]))


def many_hosts(folder: Path, urls: int, awkward: bool) -> list[object]:
    """A plan after 90 days with `memory = "1GB"`, where each URL has a host to itself or some 500 share one."""
    log = pl.concat(logs.nights(urls, 90))
    if awkward:
        log = log.with_columns(pl.col("url").str.replace(r"store-\d+(.*-)(\d+)$", "store-${2}${1}${2}"))
    return planning(folder, log, '[compute]\nmemory = "1GB"')


def explained(folder: Path, urls: int, awkward: bool) -> list[object]:
    """One URL of a home that holds so many, or a thousand."""
    log = next(logs.nights(urls if awkward else 1000, 1))
    run(*planning(folder, log), "--home", folder / "home")
    return ["explain", log["url"][0]]


CLIFFS = {
    "rules": Cliff(1000, "rules", many_rules),
    "small-csv": Cliff(3000, "files", partial(small_logs, pl.DataFrame.write_csv)),
    "small-json": Cliff(3000, "files", partial(small_logs, pl.DataFrame.write_ndjson)),
    "small-parquet": Cliff(3000, "files", partial(small_logs, pl.DataFrame.write_parquet)),
    "sorted-log": Cliff(20_000, "URLs", sorted_log),
    "future-row": Cliff(100_000, "URLs", future_row),
    "hosts": Cliff(10_000, "hosts", many_hosts),
    "explain": Cliff(1_000_000, "URLs", explained),
}


def usage(cliff: Cliff, size: int, awkward: bool) -> Usage:
    with tempfile.TemporaryDirectory() as folder:
        return run(*cliff.prepare(Path(folder), size, awkward), "--home", Path(folder, "home"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(CLIFFS)}; by default all")
    parser.add_argument("--scale", type=float, default=1, help="of the usual sizes")
    options = parser.parse_args()
    print("| cliff | size | awkward | plain | ratio of times |\n|---|---|---|---|---|")
    for name in options.names or CLIFFS:
        cliff = CLIFFS[name]
        usual = max(round(cliff.size * options.scale), 1)
        for size in (usual, 10 * usual):
            awkward, plain = usage(cliff, size, True), usage(cliff, size, False)
            both = " | ".join(f"{each.seconds:.1f} s, {each.peak_gb:.1f} GB" for each in (awkward, plain))
            print(f"| {name} | {size:,} {cliff.unit} | {both} | {awkward.seconds / plain.seconds:.1f} |", flush=True)


if __name__ == "__main__":
    main()
