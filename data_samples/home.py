"""Lay the samples out as a home, with every time moved so that the crawl has just ended."""

import re
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl

from recrawl.errors import RecrawlError
from recrawl.home.folder import SETTINGS_FILE, Home
from recrawl.home.manifest import Manifest
from recrawl.storage.places import Place, locate

CRAWL, EDITS = Path(__file__).with_name("crawl"), Path(__file__).with_name("edits")
ENDS = datetime(2025, 3, 31, tzinfo=UTC)  # the samples' own "now"
HTTP_DATE = "%a, %d %b %Y %H:%M:%S GMT"

_MARK = ".demo"  # holds the time that the samples were moved to
_LASTMOD = re.compile(r"(?<=<lastmod>)[^<]+")


def make_home(folder: Path | str, now: datetime | None = None) -> Home:
    """A home with the samples' settings, logs and sources, none of them ingested yet. An earlier demo starts anew."""
    root, now = _on_disk(folder), (now or datetime.now(UTC)).replace(microsecond=0)
    _refuse_unless_ours(root)
    root.mkdir(parents=True, exist_ok=True)
    (root / _MARK).touch()
    settings, ours = root / SETTINGS_FILE, (CRAWL / SETTINGS_FILE).read_bytes()
    if settings.exists() and settings.read_bytes() != ours:
        settings.replace(root / "recrawl.edited.toml")
    settings.write_bytes(ours)

    home = Home.open(root)
    with home.lock():
        with home.changing() as change:
            change.manifest = Manifest()
        for plan in (root / "plans").glob("*.parquet"):
            plan.unlink()
        shutil.rmtree(root / "cache", ignore_errors=True)
        (root / _MARK).write_text(now.isoformat(), encoding="utf-8")
        _copy(CRAWL, root)
    return home


def edit_sites(home: Home) -> None:
    """Let the sites change: a few documentation pages are edited, a few prices move, and each site gains a page."""
    _copy(EDITS, _on_disk(home.root))


def _on_disk(folder: Place | str) -> Path:
    if not isinstance(root := locate(folder), Path):
        raise RecrawlError(f"{root}: the demo needs a folder on this machine")
    return root


def _refuse_unless_ours(root: Path) -> None:
    if not (root / _MARK).is_file():
        if root.is_file() or (root.exists() and any(root.iterdir())):
            raise RecrawlError(f"{root} is not a demo, and was left as it is: name a new or empty folder")
    elif (manifest := root / "record" / "manifest.json").exists():
        ours = {"poll", *(file.name for file in CRAWL.rglob("*"))}
        if theirs := [each.name for each in Manifest.read(manifest).ingests if Path(each.name).name not in ours]:
            raise RecrawlError(f"{root} holds rows of your own ({theirs[0]}), and was left as it is: name a new folder")


def _copy(samples: Path, root: Path) -> None:
    shift = datetime.fromisoformat((root / _MARK).read_text(encoding="utf-8")) - ENDS
    for sample in filter(Path.is_file, samples.rglob("*")):
        target = root / sample.relative_to(samples)
        target.parent.mkdir(exist_ok=True)
        if sample.suffix == ".parquet":
            _moved(pl.read_parquet(sample, glob=False), shift).write_parquet(target)
        else:
            text = sample.read_text(encoding="utf-8")
            text = _LASTMOD.sub(lambda time: (datetime.fromisoformat(time[0]) + shift).isoformat(), text)
            target.write_text(text, encoding="utf-8")


def _moved(rows: pl.DataFrame, shift: timedelta) -> pl.DataFrame:
    header = pl.selectors.by_name("last_modified", require_all=False).as_expr()
    return rows.with_columns(
        pl.col(pl.Datetime("us", "UTC")) + shift, (header.str.to_datetime(HTTP_DATE) + shift).dt.to_string(HTTP_DATE)
    )
