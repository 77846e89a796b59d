"""What the parts share during one crawl: the options, the place that rows go to, and what is to be told at the end."""

import json
import logging
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from scrapy import signals
from scrapy.crawler import Crawler

from recrawl.checks import Check
from recrawl.content.unmatched import Unmatched
from recrawl.fetcher.journal import open_journal
from recrawl.fetcher.log_rows import Row
from recrawl.fetcher.needs import Needs
from recrawl.ingest.bodies import outdated
from recrawl.scrapy.options import Options, ignored
from recrawl.scrapy.records import Records
from recrawl.settings import Settings
from recrawl.store import check_log
from recrawl.store.home import Home
from recrawl.transforms.site.scope import Scope

log = logging.getLogger("recrawl")


class Run:
    """One crawl's shared state. Rows go to the home's journal with the add-on, unless `RECRAWL_LOG` names a file."""

    def __init__(self, crawler: Crawler, home: Home | None = None) -> None:
        given = crawler.settings
        self.home, self.settings = home, home.settings if home else Settings()
        self.options = Options.read(given, self.settings.fetch, home is not None)
        self.unmatched = Unmatched("RECRAWL_EXTRACT" if given.get("RECRAWL_EXTRACT") else "fetch.extract")
        self.records = Records(self.options, self.unmatched, self.write)
        self.needs = Needs()
        if home and not self.options.fields:
            self.needs = Needs(outdated(home.parts), Scope.watched(home.settings.sources))
        self._warnings: list[str] = []
        self._downloads = self._charges = 0
        for warning in ignored(given, home is not None):
            self.warn(warning)
        self._opened, path = ExitStack(), given.get("RECRAWL_LOG")
        if home and not path:
            journal = self._opened.enter_context(open_journal(home))
            self._append: Callable[[list[Row]], None] = lambda rows: journal.append(rows, {})
        else:
            (path := Path(path or "fetches.jsonl")).parent.mkdir(parents=True, exist_ok=True)
            file = self._opened.enter_context(path.open("a", buffering=1, encoding="ascii"))
            self._append = lambda rows: file.writelines(json.dumps(row) + "\n" for row in rows)
        crawler.signals.connect(self._close, signals.engine_stopped)

    def write(self, rows: list[Row]) -> None:
        self._downloads += rows[-1]["status"] == 200
        self._charges += rows[-1]["credits"] is not None
        self._append(rows)

    def warn(self, warning: str) -> None:
        log.warning(warning)
        self._warnings.append(warning)

    def _close(self) -> None:
        options = self.options
        with self._opened:
            self.records.close()
        for warning in (
            *self.unmatched.warnings(options.fetch),
            *self.unmatched.unused_types("RECRAWL_CALLBACK", options.callbacks),
            *self.records.warnings(),
        ):
            self.warn(warning)
        if (header := options.fetch.credits_header) and self._downloads and not self._charges:
            self.warn(f"no response gave a number in {header}, so no charge is logged")
        if self.home:
            check_log.tell(self.home, [Check("odd_fetch", warning) for warning in self._warnings])
