from datetime import UTC, datetime, timedelta

import pytest
import time_machine
from loopback import HTTP_TOML, Site

import recrawl


@pytest.fixture
def site():
    with Site() as site:
        yield site


class Watcher:
    """A home that polls, plans and fetches once a night."""

    def __init__(self, root, cli, site):
        self.root, self.cli, self.site, self.time = root, cli, site, datetime.now(UTC)

    def use(self, address="/", more="", settings=""):
        source = f'[[sources]]\nurl = "{self.site.url(address)}"\n{more}\n' if address else ""
        (self.root / "recrawl.toml").write_text(source + HTTP_TOML + settings)
        return self

    def night(self, budget=100, after=1):
        """Gives the paths that the fetcher asked for."""
        self.time += timedelta(days=after)
        with time_machine.travel(self.time):
            self.polled = self.cli("poll")
            self.planned = self.cli("plan", "--budget", budget)
            before = len(self.site.paths())
            self.cli("fetch")
        return self.site.paths()[before:]

    def query(self, sql):
        return recrawl.Home(self.root).query(sql)

    def states(self):
        rows = self.query("SELECT url, arg_max_null(state, seq) FROM changes GROUP BY url").rows()
        return {url.removeprefix(self.site.url("")): state for url, state in rows}


@pytest.fixture
def watcher(tmp_path, cli, site):
    return Watcher(tmp_path, cli, site)
