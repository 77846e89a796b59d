"""Score every URL of a shard: priority = value × gain × host health / expected cost."""

from datetime import timedelta

import numpy as np
import polars as pl

from recrawl.settings.planning import Objective
from recrawl.transforms import census, model
from recrawl.transforms.census import GROUP, Crawl, Shard
from recrawl.transforms.history import followup
from recrawl.transforms.plan import costs, life, policies

_HOST_FACTS = (
    "host",
    "crawled",
    "vanished",
    "host_chance",
    "health",
    "held_until",
    "cap",
    "max_cache_age",
    "trusts_etag",
    "trusts_last_modified",
    "honour_rate",
    "not_modified_bytes",
    "failure_bytes",
)
# Enough to tell pages apart, and few enough that the order of floating-point sums does not show.
DIGITS = 6
LONGEST_REVISIT = timedelta(days=365)


def score(shard: Shard, crawl: Crawl) -> pl.DataFrame:
    """A row per URL, in the order of keys, with each factor of its priority."""
    col, occasion = pl.col, crawl.occasion
    history = census.history(shard, crawl.stand_ins, crawl.hosts, occasion)
    estimate = model.estimate(history, crawl.model, occasion.as_of, occasion.cycle)
    urls = history.urls.with_columns(
        *estimate.with_columns(
            col("change_rate", "rate_low", "rate_high", "p_changed").cast(pl.Float64).round_sig_figs(DIGITS)
        ),
        age_days=_days(occasion.now - col("visited_at")),
        last_gap_days=_days(col("visited_at") - col("previous_visit_at")).clip(0),
        ratio_304=costs.ratio_304(),
    )
    urls = urls.join(crawl.hosts.select(_HOST_FACTS), on="host", how="left", maintain_order="left")
    urls = life.with_state(urls, history.recent_signals, crawl)
    urls = life.with_holds(followup.unreported(shard.planned, urls, crawl.followup), history.versions, occasion)
    urls = costs.with_costs(costs.with_validators(urls, crawl), crawl)

    gain = np.zeros(urls.height)
    for objective, rows in by_objective(urls):
        gain[rows] = policies.gain(urls.filter(rows), occasion.settings.policy, objective, occasion.cycle)
    urls = urls.with_columns(gain=pl.Series(gain) * col("chance"))
    return urls.with_columns(
        priority=priority(col("expected_cost")),
        deadline=occasion.cycles_since(col("visited_at") + col("max_age"))
        .neg()
        .fill_null(pl.when(col("max_age").is_not_null()).then(0.0)),
    )


def priority(cost: pl.Expr) -> pl.Expr:
    return (pl.col("value") * pl.col("gain") * pl.col("health") / cost).round_sig_figs(DIGITS)


def by_objective(urls: pl.DataFrame) -> list[tuple[Objective, np.ndarray]]:
    return [(objective, (urls["objective"] == objective).to_numpy()) for objective in urls["objective"].unique().sort()]


def kept_fresh() -> pl.Expr:
    """The URLs that the budget is for, in the long run."""
    wanted = pl.col("active") & ~pl.col("excluded") & (pl.col("named") | pl.col("crawled")) & (pl.col("value") > 0)
    return wanted & pl.col("state").is_in(["new", "live"])


def weighted(sample: Shard, crawl: Crawl) -> pl.DataFrame:
    """The sample's scores, each with the `weight` of the URLs that it stands for."""
    urls = score(sample, crawl).filter(kept_fresh())
    shares = crawl.groups.select(*GROUP, weight=1 / pl.col("sampled"))
    return urls.join(shares, on=GROUP, how="left", maintain_order="left")


def clearing_prices(sample: pl.DataFrame, crawl: Crawl, amount: float) -> dict[str, float]:
    """For each objective, the priority at which a page is visited once so much a cycle has been spent for long."""
    occasion = crawl.occasion
    worth = (sample["value"] * sample["weight"]).to_numpy()
    prices = {}
    for objective, rows in by_objective(sample):
        urls = sample.filter(rows)
        daily = amount * worth[rows].sum() / worth.sum() / (occasion.cycle / timedelta(days=1))
        cost, weight = urls["expected_cost"].to_numpy(), urls["weight"].to_numpy()
        prices[str(objective)] = policies.clearing_price(
            urls, occasion.settings.policy, objective, occasion.cycle, _worth(urls), cost, weight, daily
        )
    return prices


def with_revisits(urls: pl.DataFrame, crawl: Crawl, prices: dict[str, float]) -> pl.DataFrame:
    """Add `revisit_hours`: the interval that those prices afford each URL."""
    occasion = crawl.occasion
    days = np.full(urls.height, np.nan)
    for objective, rows in by_objective(urls):
        if objective in prices:
            some = urls.filter(rows)
            days[rows] = policies.revisit_days(
                some, occasion.settings.policy, objective, occasion.cycle, _worth(some), prices[objective]
            )
    afforded = pl.lit(pl.Series(days, nan_to_null=True))
    longest = pl.min_horizontal(_days(pl.col("max_age")), LONGEST_REVISIT.days)
    hours = (24 * afforded.clip(0, longest)).clip(occasion.cycle / timedelta(hours=1)).round_sig_figs(4)
    return urls.with_columns(revisit_hours=pl.when(kept_fresh()).then(hours))


def _worth(urls: pl.DataFrame) -> np.ndarray:
    return (
        urls.select(pl.col("value") * pl.col("chance") * pl.col("health") / pl.col("expected_cost"))
        .to_series()
        .to_numpy()
    )


def _days(span: pl.Expr) -> pl.Expr:
    return span.dt.total_microseconds() / 86_400e6
