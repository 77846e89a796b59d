"""When an index's lastmod may answer for a child sitemap. Many lag their children, so each index must earn that."""

from dataclasses import replace
from datetime import UTC, datetime, time, timedelta

from recrawl.sources.cache import Cache, Outline

# A lastmod may be only a day, in any zone, and a cache may serve the old file for a while after it.
SETTLING = timedelta(hours=36)
TRUSTED_READS = 3  # in which the index announced every change of its children
MISS_READS = 20  # that one unannounced change outweighs


class Stamps:
    """The lastmods of one read, against those under which each child was last asked for."""

    def __init__(self, cache: Cache) -> None:
        self._cache, self._before = cache, cache.load_outline()
        self._stamps = dict(self._before.stamps)
        self._met: set[str] = set()
        self._announced = self._missed = False

    def vouch_for(self, url: str, lastmod: datetime | None) -> bool:
        name = self._name(url)
        trusted = self._before.credit >= TRUSTED_READS and not self._missed
        return trusted and lastmod is not None and self._stamps.get(name) == [lastmod.isoformat(), True]

    def check(self, url: str, lastmod: datetime | None, changed: bool | None) -> None:
        """Take in what asking for a child showed. `changed` is None if it could not be read in full."""
        before = self._stamps.pop(name := self._name(url), None)
        if lastmod is None or changed is None:
            return
        self._stamps[name] = [lastmod.isoformat(), datetime.now(UTC) > lastmod + SETTLING]
        if changed and before is not None:
            stamp, settled = before
            if stamp != lastmod.isoformat():
                self._announced = True
            elif settled or lastmod.time() != time():  # a day cannot move twice
                self._missed = True

    def noted(self, outline: Outline, whole: bool) -> Outline:
        credit = -MISS_READS if self._missed else min(self._before.credit + self._announced, TRUSTED_READS)
        stamps = {name: stamp for name, stamp in self._stamps.items() if name in self._met or not whole}
        return replace(outline, credit=credit, stamps=stamps)

    def _name(self, url: str) -> str:
        """Not the URL itself, which a takedown may forbid the home to keep."""
        self._met.add(name := self._cache.path(url).name)
        return name
