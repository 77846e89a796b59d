"""`export`: the plan for another fetcher."""

import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

from recrawl.cli.common import HomeOption, Location, PlanArgument, err, place, warn
from recrawl.errors import RecrawlError
from recrawl.storage.places import Place, write_whole
from recrawl.words import counted, printable

app = typer.Typer()

Format = Literal["urls", "jsonl", "csv", "curl", "aria2", "crawlee"]
MAX_WORKERS = 1000


@app.command()
def export(
    format: Annotated[Format, typer.Option(help="What the fetcher reads.", case_sensitive=False)],
    plan: PlanArgument = None,
    out: Annotated[
        Location | None,
        typer.Option(
            parser=place,
            metavar="PATH",
            help="The file to write; with --split, the folder.",
            show_default="standard output",
        ),
    ] = None,
    split: Annotated[
        int | None, typer.Option(min=1, max=MAX_WORKERS, help="Write a file for each of N workers; no host is in two.")
    ] = None,
    home: HomeOption = Path(),
) -> None:
    """Write the plan in another fetcher's input format."""
    from recrawl import export as formats
    from recrawl.fetcher.visits import PlanFile
    from recrawl.home.folder import Home

    if split and out is None:
        raise RecrawlError("--split writes several files: name their folder with --out")
    plan = plan or Home.open(home).latest_plan
    if out is not None and out.resolve() == plan.resolve():
        raise RecrawlError(f"{out} is the plan itself: give --out another name")
    rows = PlanFile.read(plan).rows
    for caveat in formats.caveats(rows, format, datetime.now(UTC)):
        warn(caveat)
    if out is None:
        sys.stdout.buffer.write(formats.export(rows, format).encode())
    elif not split:
        _save(out, formats.export(rows, format), rows.height)
    else:
        for worker, part in enumerate(formats.split_by_host(rows, split), 1):
            name = f"worker-{worker}-of-{split}.{formats.FORMATS[format].suffix}"
            _save(out / name, formats.export(part, format), part.height)


def _save(path: Place, text: str, visits: int) -> None:
    if path.is_dir():
        raise RecrawlError(f"{path} is a folder: name a file, or add --split")
    if path.exists() and not path.is_file():  # a pipe or a device, which must not be replaced
        path.write_bytes(text.encode())
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path.resolve(), lambda partial: partial.write_bytes(text.encode()))
    err.print(printable(f"{path}: {counted(visits, 'visit')}"))
