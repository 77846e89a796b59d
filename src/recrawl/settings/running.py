"""Settings for where the work runs and what is kept."""

import re
from datetime import timedelta

from pydantic import field_validator

from recrawl.settings.base import Duration, Section, Size
from recrawl.settings.variables import VARIABLE, revealed
from recrawl.storage.places import Place, locate

# Below this, the figure is far likelier a number of gigabytes with its unit left off.
_LEAST_MEMORY = 1_000_000


class Compute(Section):
    """`[compute]`: the resources that a run may use."""

    memory: Size = 3_000_000_000
    dask: str | None = None

    @field_validator("memory")
    @classmethod
    def _has_a_unit(cls, memory: int) -> int:
        if memory < _LEAST_MEMORY:
            raise ValueError(f'{memory} bytes is too little: give a size such as "4GB"')
        return memory

    @field_validator("dask")
    @classmethod
    def _local_or_an_address(cls, dask: str | None) -> str | None:
        if dask is None or VARIABLE.search(dask):
            return dask
        if not re.fullmatch(r"local|((tcp|tls|wss?)://)?[^\s/]+:\d{1,5}", given := dask.strip().lower().rstrip("/")):
            raise ValueError(f'{dask!r} is neither "local" nor a scheduler\'s address, such as "tcp://10.0.0.5:8786"')
        return given

    @property
    def cache_bytes(self) -> int:
        """The room in each process for the files that a run has written to a bucket."""
        return self.memory // 10

    def cluster(self) -> str | None:
        return self._local_or_an_address(self.dask and revealed(self.dask, "compute.dask"))


class Storage(Section):
    """`[storage]`: where plans go, and for how long they and fetches are kept."""

    keep_plans: Duration = timedelta(days=30)
    keep_fetches: Duration | None = None
    keep_text: bool = True
    publish_to: str | None = None

    @field_validator("publish_to")
    @classmethod
    def _a_folder_or_a_bucket(cls, destination: str | None) -> str | None:
        if not VARIABLE.search(destination or ""):
            locate(destination or "")
        return destination

    def destination(self, home: Place) -> Place | None:
        return locate(revealed(self.publish_to, "storage.publish_to"), home) if self.publish_to else None
