"""What a page's peers say about its rate: a prior per host and page type, shrunk toward the host's and the crawl's."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from recrawl.transforms import tuning
from recrawl.transforms.model import grid
from recrawl.transforms.model.spans import Flags, Floats, Ints


def lookup(names: pl.Series, known: pl.Series) -> Ints:
    """Each name's position in `known`, or one past the end."""
    positions = names.cast(pl.String).cast(pl.Enum(known), strict=False).to_physical().to_numpy()
    return np.asarray(np.fmin(positions, len(known), dtype=np.float64), dtype=np.int64)


@dataclass(frozen=True)
class Groups:
    """The hosts and page types of the sample. Each list of hosts or groups has one more place, for strangers."""

    hosts: pl.Series
    page_types: pl.Series
    codes: Ints  # sorted; a group is a host and a page type, or a host and any other page type

    @classmethod
    def of(cls, urls: pl.DataFrame) -> tuple["Groups", Ints]:
        """The groups, and each URL's."""
        hosts, page_types = (urls[name].unique().cast(pl.String).sort() for name in ("host", "page_type"))
        width = len(page_types) + 1
        seen = lookup(urls["host"], hosts) * width + lookup(urls["page_type"], page_types)
        others = np.arange(1, len(hosts) + 2) * width - 1
        codes, group = np.unique(np.concatenate([seen, others]), return_inverse=True)
        return cls(hosts, page_types, codes), group[: len(seen)]

    @property
    def host(self) -> Ints:
        """Each group's host."""
        return self.codes // (len(self.page_types) + 1)

    def find(self, urls: pl.DataFrame) -> Ints:
        """Each URL's group."""
        width = len(self.page_types) + 1
        first = lookup(urls["host"], self.hosts) * width
        code = first + lookup(urls["page_type"], self.page_types)
        place = np.searchsorted(self.codes, code)
        strangers = np.flatnonzero(self.codes[place] != code)
        place[strangers] = np.searchsorted(self.codes, first[strangers] + width - 1)
        return place


def refit(
    priors: Floats, likelihood: Floats, seen: Flags, group: Ints, groups: Groups, start: Floats, steps: int
) -> Floats:
    """Steps of EM on the priors, a column per group, from the URLs that have been `seen` twice."""
    order = np.flatnonzero(seen)
    order = order[np.argsort(group[order], kind="stable")]
    likelihood, group, host = likelihood.take(order, axis=1), group[order], groups.host
    sizes = np.bincount(group, minlength=len(host))
    for step in range(steps):
        belief = grid.normalised(likelihood * priors.repeat(sizes, axis=1))
        by_group = grid.column_sums(belief, group, len(host))
        by_host = grid.column_sums(by_group, host, len(groups.hosts) + 1)
        crawl = grid.normalised(by_host.sum(axis=1, keepdims=True) + tuning.FIRST_PEERS * start)
        hosts = grid.normalised(by_host + tuning.HOST_PEERS * crawl)
        better = grid.normalised(by_group + tuning.GROUP_PEERS * hosts.take(host, axis=1))
        # EM creeps where visits are few, so each step but the last goes on as far again.
        priors = grid.normalised(better * (better / priors).clip(0.5, 2)) if step < steps - 1 else better
    return priors
