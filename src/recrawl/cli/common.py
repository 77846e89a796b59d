"""The options and output that commands share. Heavy libraries are imported inside commands, to keep `--help` quick."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.text import Text

from recrawl.cli.damage import naming_damage
from recrawl.errors import RecrawlError
from recrawl.secrets import hidden
from recrawl.storage.places import Place, locate
from recrawl.words import printable

if TYPE_CHECKING:
    import polars as pl


if TYPE_CHECKING:
    Location = Place
else:
    Location = object  # Typer takes no unions


def place(name: Place | str) -> Place:
    """The parser of every option that may be in a bucket."""
    try:
        return locate(name)
    except RecrawlError as error:  # a ValueError, of which Typer would show only the value
        raise OSError(str(error)) from None


def _watched(context: typer.Context, home: Place) -> Place:
    """Have a failure name any damaged file. As the callback of `--home`, this covers every command that has one."""
    context.with_resource(naming_damage(home))
    return home


HomeOption = Annotated[
    Location,
    typer.Option(
        "--home",
        envvar="RECRAWL_HOME",
        parser=place,
        metavar="PATH",
        callback=_watched,
        help="The home: a folder, or an address such as s3://bucket/home.",
        show_default="the current folder",
    ),
]
PlanArgument = Annotated[
    Location | None, typer.Argument(parser=place, help="A plan file.", show_default="the latest plan")
]
AllowPrivateOption = Annotated[
    bool, typer.Option("--allow-private", help="Allow requests to private and loopback addresses.")
]

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

QUIET_SECONDS = 10
_MOST_FOLDED_ROWS = 1000  # Rich takes minutes over a large table
_WIDEST_COLUMN = 200  # so that one long cell does not pad every row


def file_place(name: str) -> Place:
    if isinstance(file := place(name), Path) and file.is_dir():
        raise typer.BadParameter(f"{file} is a directory: name a file")
    if not isinstance(file, Path) and (name.endswith("/") or not file.key):
        raise typer.BadParameter(f"{name} is a folder: name a file")
    return file


def say(text: object = "", style: str | None = None) -> None:
    out.print(printable(text), style=style)


def warn(text: object) -> None:
    err.print(f"warning: {printable(hidden(str(text)))}", style="yellow")


class Warnings(logging.Handler):
    """Shows what the library logs as the commands show their own warnings."""

    def emit(self, record: logging.LogRecord) -> None:
        warn(record.getMessage())


@contextmanager
def working(what: str) -> Iterator[Callable[[str], None]]:
    """A spinner on a terminal while the block runs, and a function that says what it is doing now.

    Elsewhere, such as in a scheduler's log, long work gets a line every so often.
    """
    last_line = time.monotonic()

    def tell(doing: str) -> None:
        nonlocal last_line
        status.update(Text(printable(doing)))
        if not err.is_terminal and time.monotonic() - last_line > QUIET_SECONDS:
            last_line = time.monotonic()
            err.print(printable(doing))

    with err.status(Text(printable(what))) as status:
        yield tell


def show_table(rows: "pl.DataFrame") -> None:
    """Cells are folded to fit a terminal, but not in a pipe, where a folded URL would be hard to search for."""
    if not out.is_terminal or rows.height > _MOST_FOLDED_ROWS:
        sys.stdout.writelines(_aligned(rows))
        return
    from rich import box
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name, dtype in rows.schema.items():
        table.add_column(printable(name), justify="right" if dtype.is_numeric() else "left", overflow="fold")
    for row in rows.iter_rows():
        table.add_row(*map(_cell, row))
    out.print(table)


def _aligned(rows: "pl.DataFrame") -> Iterator[str]:
    columns = []
    for column in rows:
        cells = [_cell(value).replace("\n", "\\n").replace("\t", "\\t") for value in (column.name, *column.to_list())]
        pad, width = str.rjust if column.dtype.is_numeric() else str.ljust, min(max(map(len, cells)), _WIDEST_COLUMN)
        columns.append([pad(cell, width) for cell in (cells[0], "-" * width, *cells[1:])])
    return ("   ".join(line).rstrip() + "\n" for line in zip(*columns, strict=True))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return "" if value is None else printable(value)
