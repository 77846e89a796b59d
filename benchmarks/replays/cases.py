"""What is replayed, against whom, and how it is scored."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from statistics import geometric_mean
from typing import Any

from recrawl.backtest.replay import Crawler, Outcome
from recrawl.backtest.rules import ROUND_ROBIN, VARIANTS, WhenMoved
from recrawl.backtest.trial import Trial
from recrawl.backtest.world import World
from recrawl.budget import Unit
from recrawl.errors import RecrawlError
from recrawl.settings import Settings
from recrawl.settings.planning import Objective
from replays import simulated
from replays.calibration import Watched
from replays.history import SCHEMAS, History
from replays.logged import SHORT_LOG, OnTheLog, with_failures
from replays.rivals import (
    BackOff,
    ChoGarciaMolina,
    FreshDays,
    LambdaCrawl,
    MovedFirst,
    NewerFirst,
    SquareRoot,
    SquareRootBackOff,
)
from replays.worlds import recorded

SHARES = (0.03, 0.1)  # a day's budget, as a share of what all pages cost
PAGES_EACH, DAYS, SITE_DAYS, SHOP_DAYS = 2_500, 183, 365, 120
SHOPS = ("hk-groceries", "iceland-fuel", "scoop-extras")
DOCUMENTS = ("peps", "release-feeds", "terms")
RECRAWL = "recrawl"
USUAL_GAPS = (10, 30, 90)  # the days between changes that a square-root rule expects of a new page

# Each makes all the ways in which its rule can be held to a budget, of which the best counts.
Rival = Callable[[World], list[Crawler]]


def _of_the_backtest(name: str) -> Rival:
    return lambda world: [make(world.pages.height, world.cycle) for make in VARIANTS[name]]


BY_PRICE: dict[str, Rival] = {"square-root rule": lambda world: [SquareRoot(world, days) for days in USUAL_GAPS]}
BY_LOG: dict[str, Rival] = BY_PRICE | {
    "LambdaCrawl": lambda world: [LambdaCrawl(world)],
    "Cho and Garcia-Molina": lambda world: [ChoGarciaMolina(world)],
    "Nutch": _of_the_backtest("nutch"),
    "StormCrawler": _of_the_backtest("stormcrawler"),
    "fresh days": lambda world: [FreshDays(world, horizon) for horizon in (1, None)],
}
BY_LASTMOD: dict[str, Rival] = {
    "believe every lastmod": lambda world: [MovedFirst(world), NewerFirst(world)],
    "believe, quiet pages first": lambda world: [rule(world, quiet_first=True) for rule in (MovedFirst, NewerFirst)],
    **BY_PRICE,
}
BY_LISTING: dict[str, Rival] = {
    "read in turn": lambda world: [MovedFirst(world, True, share) for share in (0.1, 0.25, 0.5, 1)],
    **BY_PRICE,
}
BY_FAILURE: dict[str, Rival] = {"back-off": lambda world: [BackOff(world)], **BY_PRICE}
BY_REAL_LOG: dict[str, Rival] = {
    **BY_LOG,
    **BY_FAILURE,
    "square root and back-off": lambda world: [SquareRootBackOff(world, days) for days in USUAL_GAPS],
}
SITEMAPS = {"honest": ["honest"], "noisy": ["noisy"], "lying": ["build", "frozen"]}


@dataclass(frozen=True)
class Case:
    name: str
    histories: list[History]
    rivals: dict[str, Rival]
    days: int = DAYS
    terms: Callable[[World], World] = lambda world: world
    unit: Unit = "requests"
    objective: Objective = "freshness"
    calibrates: bool = False
    pages_each: int = PAGES_EACH
    shares: tuple[float, ...] = SHARES

    @property
    def policies(self) -> list[str]:
        return [ROUND_ROBIN, *self.rivals, RECRAWL]

    @property
    def inputs(self) -> str:
        """All but the code that a result depends on."""
        parts = [repr((self.pages_each, self.days, self.shares))]
        for history in self.histories:
            parts.append(f"{history.start} {history.end}")
            parts += (rows.write_csv() for name in SCHEMAS if (rows := getattr(history, name)) is not None)
        return "".join(parts)


def cases_of(histories: list[History]) -> dict[str, Case]:
    """Those that the histories allow. A site has a sitemap, and a trace has neither that nor a log."""
    sites = [each for each in histories if each.sitemap is not None]
    traces = [each for each in histories if each.sitemap is None and each.log is None]
    cases = [Case(each.name, [each], BY_LOG) for each in traces]
    for each in histories:
        if each.log is not None:
            short = replace(each, start=max(each.start, each.end - SHORT_LOG))
            days, terms = (each.end - each.start).days, partial(with_failures, log=each.log)
            cases.append(Case(each.name, [each], BY_REAL_LOG, days, terms))
            cases.append(Case(f"{each.name}-new", [short], BY_REAL_LOG, days, terms))
    if sites:
        cases.append(Case("real", sites, BY_LASTMOD, SITE_DAYS))
    if len(traces) > 1:
        cases += [
            Case("mix", traces, BY_LOG, calibrates=True),
            Case("changes", traces, BY_LOG, objective="changes"),
            Case("credits", traces, BY_PRICE, terms=simulated.credits, unit="credits"),
            Case("bytes", traces, BY_PRICE, terms=simulated.wire_bytes, unit="bytes"),
        ]
        for name, kinds in SITEMAPS.items():
            cases.append(Case(name, traces, BY_LASTMOD, terms=partial(simulated.sitemaps, kinds=kinds)))
    if shops := [each for each in traces if each.name in SHOPS]:
        cases.append(Case("listings", shops, BY_LISTING, SHOP_DAYS, simulated.listings))
    if documents := [each for each in traces if each.name in DOCUMENTS]:
        cases.append(Case("failures", documents, BY_FAILURE, terms=simulated.failures))
    if len(named := {case.name: case for case in cases}) < len(cases):
        raise RecrawlError("a history has the name of another, or of a case such as mix: rename its folder")
    return named


@dataclass(frozen=True)
class Contest:
    """A case's world and round robin's curve in it, which are made when the first policy needs them."""

    case: Case

    @cached_property
    def trial(self) -> Trial:
        case = self.case
        world = case.terms(recorded(case.histories, case.pages_each, case.days))
        return Trial(world, 1, case.unit, None, Settings(objective=case.objective))

    @cached_property
    def budgets(self) -> list[float]:
        world, shares = self.trial.world, self.case.shares
        whole = (world.prices[self.case.unit].page * world.watched)[world.warm_up :].sum(axis=1).mean()
        if whole * shares[0] <= self.trial.reading:
            raise RecrawlError(f"{self.case.name} has too few pages: {shares[0]:.0%} of them pay only for its sitemap")
        return [float(whole * share) for share in shares]

    @cached_property
    def yardstick(self) -> list[Outcome]:
        return self.trial.yardstick(self.trial.run(ROUND_ROBIN, budget) for budget in self.budgets)

    def result(self, policy: str) -> dict[str, Any]:
        trial = self.trial
        if policy == RECRAWL and self.case.calibrates:
            watched = [Watched(trial) for _ in self.budgets]
            outcomes = [trial.best([each], budget, True) for each, budget in zip(watched, self.budgets, strict=True)]
            return self._scored(outcomes) | {"decile_errors": [each.decile_errors() for each in watched]}
        return self._scored(self._outcome(policy, budget) for budget in self.budgets)

    def _outcome(self, policy: str, budget: float) -> Outcome:
        if policy == RECRAWL and (log := self.case.histories[0].log) is not None:
            return self.trial.best([OnTheLog(self.trial, log)], budget, listens=True)
        if policy not in self.case.rivals:
            return self.trial.run("auto" if policy == RECRAWL else policy, budget)
        crawlers = self.case.rivals[policy](self.trial.world)
        return self.trial.best(crawlers, budget, listens=isinstance(crawlers[0], WhenMoved))

    def _scored(self, outcomes: Iterable[Outcome]) -> dict[str, Any]:
        """The score is for the whole budget, or a rule could win by spending next to nothing."""
        pairs = list(zip(outcomes, self.budgets, strict=True))
        return {
            "score": geometric_mean(self.trial.matching(each, self.yardstick) / budget for each, budget in pairs),
            "freshness": [each.freshness for each, _ in pairs],
            "spent": [each.spend / budget for each, budget in pairs],
            "pages": self.trial.world.pages.height,
            "days": self.trial.world.cycles,
        }
