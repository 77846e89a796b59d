"""Published policies and simple rules, beside those that `recrawl backtest` has. All fetch new pages first."""

from datetime import timedelta

import numpy as np
import polars as pl

from recrawl.backtest.replay import FAILED, Answers, News
from recrawl.backtest.rules import RoundRobin, WhenMoved
from recrawl.backtest.world import World
from recrawl.budget import Budget
from recrawl.transforms.model.spans import Flags, Floats, Ints


class BackOff(RoundRobin):
    """Round robin, in which each failure in a row doubles a page's wait, up to 16 times."""

    def __init__(self, world: World) -> None:
        super().__init__(world.pages.height, world.cycle, by_due_time=False)

    def learn(self, answers: Answers) -> None:
        super().learn(answers)
        _back_off(self.wait, answers)


def _back_off(wait: Floats, answers: Answers) -> None:
    wait[answers.pages] = np.where(answers.version == FAILED, (2 * wait[answers.pages]).clip(max=16), 1)


class Ranked(RoundRobin):
    """Takes the pages that it has a copy of by their `worth`. Times are in days."""

    def __init__(self, world: World) -> None:
        super().__init__(world.pages.height, world.cycle)

    def choose(self, budget: Budget) -> tuple[Ints, Flags]:
        pages, conditional = super().choose(budget)
        age = self.now - self.visited_at[pages]
        new, old = pages[np.isinf(age)], pages[np.isfinite(age)]
        worth = self.worth(old, age[len(new) :], max(budget.amount, 1))
        return np.r_[new, old[np.argsort(-worth, kind="stable")]], conditional

    def worth(self, pages: Ints, age: Floats, budget: float) -> Floats:
        raise NotImplementedError


class OwnRate(Ranked):
    """Each page has the Poisson rate that makes its own visits most likely.

    Two imagined visits, of which one found a change, keep that rate finite and above zero.
    """

    RATES, IMAGINED_DAYS = np.geomspace(1e-3, 20, 200), 0.5

    def __init__(self, world: World) -> None:
        super().__init__(world)
        imagined = self._slopes(np.full(2, self.IMAGINED_DAYS), np.array([True, False])).sum(axis=0, keepdims=True)
        self.slope = imagined.repeat(world.pages.height, axis=0)
        self.rate = self._peak(self.slope)

    def adapt(self, pages: Ints, changed: Flags) -> None:
        self.slope[pages] += self._slopes(self.now - self.visited_at[pages], changed)
        self.rate[pages] = self._peak(self.slope[pages])

    def _slopes(self, gaps: Floats, changed: Flags) -> Floats:
        """What each visit adds to the slope of the log-likelihood, at each rate."""
        slopes, gaps = -gaps[:, None].repeat(len(self.RATES), axis=1), gaps[changed, None]
        slopes[changed] = gaps / np.expm1((gaps * self.RATES).clip(max=700))
        return slopes

    def _peak(self, slope: Floats) -> Floats:
        return self.RATES[(slope[:, :-1] > 0).sum(axis=1)]


class ChoGarciaMolina(OwnRate):
    """Freshness is greatest when one more visit a day would add as much of it on every page.

    At an interval t, a page is fresh for (1 - exp(-rate t)) / (rate t) of the time. This ranks by the slope of that
    against visits a day, with the copy's age for t.
    """

    def worth(self, pages: Ints, age: Floats, budget: float) -> Floats:
        changes = self.rate[pages] * age
        return (1 - (1 + changes) * np.exp(-changes)) / self.rate[pages]


class LambdaCrawl(OwnRate):
    """Visits a day v minimise harmonic staleness where v (v + rate) / rate is the same for all pages.

    The level is the one that spends the budget. The paper visits at random times, and even spacing does better.
    """

    def worth(self, pages: Ints, age: Floats, budget: float) -> Floats:
        rates, which, counts = np.unique(self.rate[pages], return_inverse=True, return_counts=True)

        def visits(level: Floats) -> Floats:
            return np.sqrt(rates * (rates / 4 + level)) - rates / 2

        levels = np.geomspace(1e-7, 1e4, 300)
        return age * visits(np.interp(budget, visits(levels[:, None]) @ counts, levels))[which]


class Counting(Ranked):
    """Counts the changes that it found on each page, and the days over which it looked."""

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self.changes, self.days = np.zeros((2, world.pages.height))

    def adapt(self, pages: Ints, changed: Flags) -> None:
        self.changes[pages] += changed
        self.days[pages] += self.now - self.visited_at[pages]


class FreshDays(Counting):
    """The chance that a copy is stale, times the days that a new one would stay fresh, up to a horizon.

    A page's rate starts as that of its type, with the weight of one change. The horizon is by default
    round robin's interval.
    """

    def __init__(self, world: World, horizon: float | None) -> None:
        super().__init__(world)
        self.horizon, self.type = horizon, world.pages["page_type"].rank("dense").fill_null(0).to_numpy()

    def worth(self, pages: Ints, age: Floats, budget: float) -> Floats:
        usual_gap = (np.bincount(self.type, self.days) + 1) / (np.bincount(self.type, self.changes) + 1)
        rate = ((self.changes + 1) / (self.days + usual_gap[self.type]))[pages]
        return (1 - np.exp(-rate * age)) * (1 - np.exp(-rate * (self.horizon or len(pages) / budget))) / rate


class SquareRoot(Counting):
    """Visits a page as often as the square root of its rate over its price, which is what it has lately cost."""

    LAST_BILL_WEIGHT = 0.3

    def __init__(self, world: World, usual_gap: float) -> None:
        super().__init__(world)
        self.usual_gap, self.price = usual_gap, np.zeros(world.pages.height)

    def learn(self, answers: Answers) -> None:
        weight = np.where(answers.revisit, self.LAST_BILL_WEIGHT, 1)
        self.price[answers.pages] += weight * (answers.billed - self.price[answers.pages])
        super().learn(answers)

    def worth(self, pages: Ints, age: Floats, budget: float) -> Floats:
        rate = (self.changes[pages] + 0.5) / (self.days[pages] + self.usual_gap / 2)
        return age * np.sqrt(rate / self.price[pages])


class SquareRootBackOff(SquareRoot):
    """The square-root rule, with the waits of `BackOff`."""

    def learn(self, answers: Answers) -> None:
        super().learn(answers)
        _back_off(self.wait, answers)

    def worth(self, pages: Ints, age: Floats, budget: float) -> Floats:
        return super().worth(pages, age, budget) / self.wait[pages]


class MovedFirst(WhenMoved):
    """Fetches what a source shows to have moved, and goes round all pages with the rest.

    Listings are read in turn, with a share of the budget. `quiet_first` favours the pages that move least often.
    """

    def __init__(self, world: World, quiet_first: bool = False, read_share: float = 0) -> None:
        super().__init__(world.pages.height, world.cycle)
        self.quiet_first, self.read_share = quiet_first, read_share
        self.moves, self.prices, self.turns = np.zeros(world.pages.height), world.listings, list(world.listings)

    def read(self, budget: Budget) -> list[str]:
        count = (np.cumsum([self.prices[each] for each in self.turns]) <= budget.amount * self.read_share).sum()
        due, self.turns = self.turns[:count], self.turns[count:] + self.turns[:count]
        return due

    def note(self, moved: Ints) -> None:
        super().note(moved)
        self.moves[moved] += 1

    def choose(self, budget: Budget) -> tuple[Ints, Flags]:
        pages, conditional = RoundRobin.choose(self, budget)
        place = np.where(self.moved, self.moves * self.quiet_first, np.inf)
        place[np.isinf(self.visited_at)] = -1
        return pages[np.argsort(place[pages], kind="stable")], conditional


class NewerFirst(MovedFirst):
    """Takes a page to have moved only if its lastmod is later than its copy."""

    def hear(self, news: News) -> None:
        super().hear(news)
        self.at = news.at

    def see(self, signals: pl.DataFrame) -> None:
        since = (self.at - pl.col("lastmod")).dt.total_seconds() / timedelta(days=1).total_seconds()
        rows = self.known.join(signals, on="url").select("page", since=since)
        pages = rows["page"].to_numpy()
        self.note(pages[(rows["since"].to_numpy() < self.now - self.visited_at[pages]) & ~self.moved[pages]])
