"""A read of a source competes with a visit: it is bought where it gains more than the price for what it costs.

A read does for each of its pages what a visit would, less the visit that a move then calls for. Its gain grows with
the square of the time since the last, so lively sources are read often and dead ones rarely.
"""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import polars as pl

from recrawl.budget import Unit
from recrawl.settings import Settings
from recrawl.tables import PLAN, complete
from recrawl.transforms import billing, tuning
from recrawl.transforms.history.arms import IN_CONTROL
from recrawl.transforms.history.pages import stated_credits
from recrawl.transforms.history.urls import host
from recrawl.transforms.hosts import prices
from recrawl.transforms.model.spans import DAY, Floats, Ints, sums
from recrawl.transforms.plan import costs, policies
from recrawl.transforms.plan.chances import worth
from recrawl.transforms.plan.scores import DIGITS, kept_fresh
from recrawl.transforms.schemas import READ_GAINS

IS_A_SOURCE = "it is read as a source"  # and so is held back from being visited as a page


def with_record(urls: pl.DataFrame, sources: pl.DataFrame, verdicts: pl.DataFrame) -> pl.DataFrame:
    """Add `on_record`: a listing keeps the copy, for as long as audits agree with it.

    `p_changed` is then about the time since the listing was read, and `p_found` is what a visit would find.
    """
    col = pl.col
    if (pages := sources.filter(col("matched") | col("in_plan"))["url"]).len():
        listing = pl.when(col("url").is_in(pages.implode())).then(pl.lit(IS_A_SOURCE))
        urls = urls.with_columns(held=pl.coalesce("held", listing))
    if not sources["record"].any():
        return urls.with_columns(on_record=False, p_found="p_changed")
    agreeing = sources.filter("record").join(verdicts.filter(misses_changes()), on="source", how="anti")["source"]
    copied = (col("visits") > 0) & ~col("in_doubt") & (col("recall") >= tuning.RECORD_RECALL)
    on_record = col("source").is_in(agreeing.implode()).fill_null(False) & copied
    stale = (1 - (-col("change_rate") * col("unread_days")).exp()).round_sig_figs(DIGITS)
    return urls.with_columns(
        on_record=on_record, p_found="p_changed", p_changed=pl.when(on_record).then(stale).otherwise("p_changed")
    )


def misses_changes() -> pl.Expr:
    tested = pl.col("verdict") != "untested"
    return pl.col("recall") < pl.when(tested).then(tuning.HONEST).otherwise(tuning.RECORD_RECALL)


def gains(scores: pl.DataFrame, cycle: timedelta) -> pl.DataFrame:
    """READ_GAINS, from a shard or from a sample that has a `weight`."""
    col = pl.col
    if scores["source"].null_count() == scores.height:
        return READ_GAINS.to_frame()
    urls = scores.filter(col("source").is_not_null(), kept_fresh(), ~IN_CONTROL)
    weight = urls["weight"].to_numpy() if "weight" in urls.columns else 1
    rate, pace, precision, unread_days, cost, value, shown, recorded, arrivals = (
        urls.select(
            "change_rate",
            "site_pace_ahead",
            col("precision").clip(1e-6),
            "unread_days",
            "expected_cost",
            (col("value") * col("health")).alias("worth"),
            # A page that is already known to be stale has nothing more to tell.
            pl.when("on_record").then(1).otherwise(col("recall") * (col("visits") > 0) * (-col("signal_hazard")).exp()),
            col("on_record").cast(pl.Float64),
            col("arrival_rate") * col("value"),
        )
        .to_numpy()
        .T
    )

    def gain(hazard: Floats, pace: Floats | float = pace) -> Floats:
        """A copy lasts longer after a site's busy day than before it."""
        for_freshness = (urls["objective"] == "freshness").to_numpy()
        return np.asarray(value * policies.gain_at(hazard, rate * pace, for_freshness, cycle))

    days, prompted = cycle / DAY, shown * -np.expm1(-rate * unread_days) / precision * cost * (1 - recorded)
    priority = np.where(
        recorded > 0, np.inf, 2 ** (np.round(2 * np.log2(gain(-np.log1p(-precision)) / cost + 1e-300)) / 2)
    )
    pages = {"gain": shown * gain(rate * unread_days), "growth": shown * gain(rate * days, 1), "visits": prompted}
    rows = pl.DataFrame({"source": urls["source"], "priority": priority, **{n: v * weight for n, v in pages.items()}})
    # New URLs are worth finding at any price. Their gain needs the source's age, so it has a row with no priority.
    new = pl.DataFrame({"source": urls["source"], "growth": arrivals * weight})
    return add_up([rows, new])


def add_up(rows: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(rows, how="diagonal").group_by("source", "priority").sum()


@dataclass(frozen=True)
class Market:
    """The listings that could be read, each with all its pages. Arrays have an item per listing."""

    sources: pl.DataFrame  # SOURCES, with `cost` and the `number` of each one's listing
    cost: Floats
    due: np.ndarray  # it is for this plan to buy
    forced: np.ndarray  # never read, or read at an interval that the user has set
    payoff: Floats  # the share of its gain that a read is worth, if the last ones showed nothing
    arrivals: Floats  # the gain in new URLs: now, and after one cycle
    number: Ints  # the listing of each row of gains
    gains: pl.DataFrame

    @classmethod
    def of(cls, sources: pl.DataFrame, gains: pl.DataFrame, as_of: pl.Expr, settings: Settings) -> "Market":
        """`sources` have their `cost`. Gains are in the unit of the default policy, so under another all are read."""
        col, days = pl.col, settings.cycle / DAY
        sources = sources.with_columns(number=col("listing").rank("dense").cast(pl.Int64) - 1)
        waiting = col("waits").is_not_null()
        # Its first read may have been lost, but not two.
        unread = col("read_at").is_null() & col("tried_at").eq_missing(col("failing_since"))
        age, waited = (as_of - each for each in (pl.coalesce("read_at", "failing_since"), col("tried_at")))
        listings = sources.group_by("number").agg(
            cost=pl.when(waiting.all()).then(col("cost").sum()).otherwise(col("cost").filter(~waiting).sum()),
            due=(col("in_plan") & ~waiting).any(),
            forced=(col("every").is_not_null() | unread & ~waiting).any() | (settings.policy != "auto"),
            payoff=worth(col("chance"), (waited / age).fill_nan(None).fill_null(1).clip(0, 1)).max(),
            cycles=(age.max() / settings.cycle).fill_null(1),
        )
        cost, due, forced, payoff, cycles = (each.to_numpy() for each in listings.sort("number").drop("number"))
        rows = gains.join(sources.select("source", "number"), on="source").sort("number", "source", "priority")
        rows = rows.with_columns(col("gain", "growth", "visits").round_sig_figs(DIGITS))
        new, rows = rows.filter(col("priority").is_null()), rows.drop_nulls("priority")
        per_day = sums(new["number"].to_numpy(), new["growth"].to_numpy(), len(cost)) + tuning.USUAL_ARRIVALS
        arrivals = per_day * days**3 * np.stack([cycles**2, np.ones(len(cost))])
        return cls(sources, cost, due, forced, payoff, arrivals, rows["number"].to_numpy(), rows)

    def _total(self, name: str, price: float) -> Floats:
        """Only the pages whose visit would be bought count, and only for what it would gain beyond its price."""
        margin = (1 - price / self.gains["priority"].to_numpy()).clip(0)
        return sums(
            self.number, self.gains[name].to_numpy() * (margin > 0 if name == "visits" else margin), len(self.cost)
        )

    def priority(self, price: float) -> Floats:
        return np.asarray((self._total("gain", price) + self.arrivals[0]) * self.payoff / self.cost)

    def bought(self, price: float) -> np.ndarray:
        return np.asarray(self.due & (self.forced | (self.priority(price) >= price)))

    def cycles_between(self, price: float) -> Floats:
        cycles = np.sqrt(price * self.cost / (self._total("growth", price) + self.arrivals[1]))
        return np.where(self.forced, 1, cycles.clip(1))

    def spend_now(self, price: float) -> float:
        """On the reads that this plan buys, and on the visits that they will prompt."""
        return float((self.cost + self._total("visits", price) * self.payoff)[self.bought(price)].sum())

    def steady_spend(self, price: float) -> float:
        """But for the listings that are the record, whose cost is their items'."""
        is_record = sums(self.sources["number"].to_numpy(), self.sources["record"].to_numpy(), len(self.cost)) > 0
        return float((self.cost / self.cycles_between(price))[~is_record].sum())

    def as_visits(self, sample: pl.DataFrame) -> pl.DataFrame:
        """The sample, with each page on record taken for one whose visit costs its share of a read."""
        if not sample["on_record"].any():
            return sample
        col, sources = pl.col, self.sources
        read = col("source").replace_strict(sources["source"], sources["cost"], default=None)
        share = read / (col("weight") * col("on_record")).sum().over("source")
        instead: dict[str, pl.Expr | int | None] = {
            "expected_cost": share,
            "full_cost": share,
            "recall": 0,
            "priority": 0,
            "last_pace": 0,
            "deadline": None,
        }
        return sample.with_columns(
            pl.when("on_record").then(new).otherwise(name).alias(name) for name, new in instead.items()
        )


def priced(sources: pl.DataFrame, groups: pl.DataFrame, unit: Unit, settings: Settings) -> pl.DataFrame:
    """Add `cost`. The user's own fetcher pays as much for a listing page as for any other of its host."""
    cost = billing.source_spend(unit, settings)
    sources = sources.with_columns(host=host(pl.col("url")), page_type=pl.lit(""))
    if unit == "credits":
        stated = stated_credits(pl.col("host"), pl.lit(False), settings)
        each = costs.page_credits(stated, pl.lit(False), prices.usual(sources, groups, unit), settings.costs)
        cost = pl.when("in_plan").then(pl.col("requests") * each).otherwise(cost)
    return sources.with_columns(cost=cost.clip(1e-6)).drop("page_type")


def clearing_price(market: Market, candidates: pl.DataFrame, amount: float) -> float:
    """The price at which the reads and the visits that are worth it just fill the amount.

    The last read is bought even if not all the visits that it prompts can be.
    """
    pages = candidates.filter(~pl.col("on_record")).sort("priority", descending=True)
    priority, total = -pages["priority"].to_numpy(), np.r_[0, pages["set_aside"].cum_sum()]

    def fits(price: float) -> bool:
        return bool(total[np.searchsorted(priority, -price, "right")] + market.spend_now(price) <= amount)

    if fits(0):
        return 0.0
    low, high = -60.0, 60.0
    while high - low > 0.01:
        middle = (low + high) / 2
        low, high = (low, middle) if fits(np.exp(middle)) else (middle, high)
    return float(np.exp(low))


def buy(market: Market, price: float, amount: float) -> pl.DataFrame:
    """The plan's rows for sources."""
    col, number = pl.col, market.sources["number"].to_numpy()
    facts = {"bought": market.bought(price), "forced": market.forced, "priority": market.priority(price)}
    sources = market.sources.with_columns(pl.Series(name, values[number]) for name, values in facts.items())
    rows = (
        sources.filter("bought", "in_plan", col("waits").is_null()).drop_nulls("url").unique("url", maintain_order=True)
    )
    rows = rows.sort(~col("forced"), pl.when(~col("forced")).then(-col("priority")), maintain_order=True).with_columns(
        col("priority").round_sig_figs(DIGITS),
        lane=pl.lit("source"),
        reason=col("read_at").dt.strftime("source last read on %Y-%m-%d").fill_null("source never read"),
        expected_cost="cost",
        value=1.0,
        render=False,
    )
    return complete(rows.filter(col("cost").cum_sum() <= amount), PLAN)


def revisits(market: Market, price: float) -> pl.DataFrame:
    """The `cycles` between reads that the price affords each source."""
    cycles = market.cycles_between(price)[market.sources["number"].to_numpy()]
    return market.sources.select("source", cycles=pl.Series(cycles))
