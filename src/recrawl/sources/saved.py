"""Sitemaps, feeds and listing pages that the user's own fetcher saved: which source they are of, and when."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from recrawl.errors import RecrawlError
from recrawl.readers.files import LogFile
from recrawl.settings import Settings
from recrawl.settings.sources import Source
from recrawl.sources.cache import Cache
from recrawl.sources.local import open_file, read_files
from recrawl.sources.reading import Reading
from recrawl.tables import Batch
from recrawl.transforms.history.thinning import FEEDS
from recrawl.transforms.history.urls import canonical
from recrawl.web.client import origin_of

log = logging.getLogger("recrawl")

_DATE_IN_NAME = re.compile(r"[-_.]?20\d\d-?\d\d-?\d\d(?:[T_-]?\d\d[-:]?\d\d(?:[-:]?\d\d)?Z?)?[-_]?")


def read_saved(
    files: list[LogFile], name: str | None, seen_at: datetime | None, settings: Settings, scratch: Path
) -> Iterator[Batch]:
    """With the name of a source, the files are one read of it. With none, those of each site in each folder are."""
    reads = [(_named(name, settings), files)] if name else _sorted_out(files, settings)
    for number, (source, its_files) in enumerate(reads):
        reading = Reading(source, Cache(scratch / str(number)))
        read_files(reading, its_files)
        if reading.error and not reading.entries:
            raise RecrawlError(reading.error)
        for complaint in reading.complaints():
            log.warning(complaint)
        times = sorted(map(_modified_at, its_files))
        if seen_at is None and times[-1] - times[0] > settings.cycle:
            log.warning(f"{source.url}: files saved more than a cycle apart are taken as one read, at the last time")
        yield from reading.batches(seen_at or times[-1])


def _named(name: str, settings: Settings) -> Source:
    """The configured source, with its selectors, that has this name or this first page."""
    for source in settings.sources:
        if name == source.url or (canonical(name) or name) == canonical(source.page_url()):
            return source
    return Settings(sources=[name]).sources[0]


def _sorted_out(files: list[LogFile], settings: Settings) -> list[tuple[Source, list[LogFile]]]:
    groups: defaultdict[tuple[PurePosixPath, str, bool], list[LogFile]] = defaultdict(list)
    for file in files:
        groups[PurePosixPath(file.name).parent, *_origin(file, settings)].append(file)
    reads = []
    for (_, origin, _), its_files in groups.items():
        name = origin
        if not any(origin == source.url for source in settings.sources if _is_saved_by_user(source)):
            # The shortest name is most often the index's, and a date in it is that of the saving.
            stem = min((_DATE_IN_NAME.sub("", Path(file.name).name) for file in its_files), key=len)
            name = f"{origin}/{stem}"
            log.warning(f"{its_files[0].name} is taken to be the source {name}; --source names another")
        reads.append((_named(name, settings), its_files))
    return reads


def _origin(file: LogFile, settings: Settings) -> tuple[str, bool]:
    """The configured source that a file is of, or else the site that it lists; and whether it is a feed."""
    plain = open_file(file, Source(url=file.name))
    site = origin_of(plain.entries["url"][0]) if len(plain.entries) else None
    fitting = [
        source
        for source in filter(_is_saved_by_user, settings.sources)
        if (_selectors_fit(file, source) if source.items else f"{source.url}/".startswith(f"{site}/"))
    ]
    fitting = [each for each in fitting if urlsplit(each.url).path.endswith(f"/{Path(file.name).name}")] or fitting
    if len(fitting) > 1:
        raise RecrawlError(f"{file.name} could be of {fitting[0].url} or {fitting[1].url}: say which with --source")
    if fitting:
        return fitting[0].url, plain.kind in FEEDS
    if site is None:
        raise RecrawlError(f"{file.name}: {plain.problem or 'it lists no URL'}; --source says which source it is of")
    return site, plain.kind in FEEDS


def _is_saved_by_user(source: Source) -> bool:
    return source.in_plan or source.items is not None


def _selectors_fit(file: LogFile, source: Source) -> bool:
    return open_file(file, source).items > 0


def _modified_at(file: LogFile) -> datetime:
    seconds = int(file.stamp.rpartition("-")[2]) if file.in_s3 else Path(file.name).stat().st_mtime
    return datetime.fromtimestamp(seconds, UTC)
