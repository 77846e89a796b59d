"""The pauses that hosts have asked for, kept so that every later poll and fetch of a home keeps them too."""

import json
import time
from contextlib import suppress

from recrawl.storage.places import Place, save


class Pauses:
    """With no `home`, nothing is kept."""

    def __init__(self, home: Place | None = None) -> None:
        self._path = home and home / "fetching" / "pauses.json"
        self._until = self._load()

    def seconds_left(self, host: str) -> float:
        return max(self._until.get(host, 0) - time.time(), 0)

    def keep(self, host: str, seconds: float) -> None:
        if self._path is not None:
            save(self._path, json.dumps(self._load() | {host: time.time() + seconds}).encode())

    def _load(self) -> dict[str, float]:
        if self._path is not None:
            with suppress(FileNotFoundError, json.JSONDecodeError, UnicodeDecodeError):
                kept = json.loads(self._path.read_bytes())
                return {host: until for host, until in kept.items() if until > time.time()}
        return {}
