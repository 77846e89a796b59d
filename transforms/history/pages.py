"""What the user says of each URL, through the pages table and the rules in the settings."""

import polars as pl

from recrawl.settings import Settings
from recrawl.tables import looked_up
from recrawl.transforms.history import rules
from recrawl.transforms.history.arms import arm
from recrawl.transforms.history.state import State, among, merged
from recrawl.transforms.schemas import FACTS, INHERITED


def describe(state: State, settings: Settings, redirects: pl.DataFrame | None = None) -> pl.DataFrame:
    """The state's URLs with their type, tier, value and the like, and whether the pages table has `listed` them."""
    facts = state.facts.with_columns(listed=True)
    urls = looked_up(state.urls, facts, "key")
    inherited: dict[str, pl.Expr] = {name: pl.lit(None, FACTS[name]) for name in INHERITED}
    named = pl.col("listed").is_not_null() | (pl.col("fetches") > 0)
    if redirects is not None and not redirects.is_empty():
        bequest = redirects.select("key", bequest=pl.struct(INHERITED))
        urls = urls.join(bequest, on="key", how="left", maintain_order="left")
        inherited = {name: pl.col("bequest").struct.field(name) for name in INHERITED}
        named |= pl.col("bequest").is_not_null()

    given = rules.ruled(urls["url"], settings.rules)

    def ruled(name: str) -> list[pl.Series]:
        return [given[name]] if name in given else []

    def of_tier(tier: pl.Expr, name: str, dtype: pl.DataType) -> pl.Expr:
        values = {key: getattr(each, name) for key, each in settings.tiers.items() if getattr(each, name) is not None}
        if not values:
            return pl.lit(None, dtype)
        return tier.str.to_lowercase().replace_strict(values, default=None, return_dtype=dtype)

    tier = pl.coalesce("tier", *ruled("tier"), inherited["tier"])
    own_tier_value, tier_value = (of_tier(each, "value", pl.Float64()) for each in (pl.col("tier"), tier))
    render = pl.coalesce("render", *ruled("render"), inherited["render"], "rendered", False)
    urls = urls.with_columns(
        arm(settings.pilot.control),
        named=named,
        listed=pl.col("listed").is_not_null(),
        stated_credits=stated_credits(pl.col("host"), render, settings),
        id=pl.coalesce("id", inherited["id"]),
        page_type=pl.coalesce("page_type", *ruled("page_type"), "logged_type", inherited["page_type"], "shape"),
        tier=tier,
        value=pl.coalesce("value", own_tier_value, *ruled("value"), inherited["value"], tier_value, 1.0),
        objective=of_tier(tier, "objective", pl.String()).fill_null(settings.objective),
        max_age=of_tier(tier, "max_age", pl.Duration("us")),
        render=render,
        fetch_url=pl.coalesce("fetch_url", *ruled("fetch_url")),
        active=pl.col("active").fill_null(True),
        excluded=pl.coalesce(*ruled("exclude"), pl.lit(False)),
    ).drop("bequest", strict=False)
    return urls if urls.height == state.urls.height else _for_all_owners(urls)


def wanted() -> pl.Expr:
    """Whether the user lets a URL be planned."""
    return pl.col("active") & ~pl.col("excluded") & (pl.col("value") > 0)


def _for_all_owners(urls: pl.DataFrame) -> pl.DataFrame:
    """A URL with several ids goes by the most valuable that is active, and meets the maximum age of each."""
    col = pl.col
    shared = urls.filter(col("key").is_duplicated()).sort("key", ~col("active"), -col("value"), "id", nulls_last=True)
    shared = shared.with_columns(col("max_age").filter("active").min().over("key"))
    return merged(urls.filter(~among(shared["key"])), shared.unique("key", keep="first", maintain_order=True))


def host_setting(settings: Settings, name: str, dtype: pl.DataType) -> pl.Expr:
    """What `[hosts]` says for each row's `host`."""
    values = {host: getattr(settings.for_host(host), name) for host in ("*", *settings.hosts)}
    default = pl.lit(values.pop("*"), dtype)
    if not values:
        return default
    return pl.col("host").replace_strict(list(values), pl.Series(list(values.values()), dtype=dtype), default=default)


def stated_credits(host: pl.Expr, rendered: pl.Expr, settings: Settings) -> pl.Expr:
    """The price that a rule on the `url` states, or else its host; null if neither does."""
    pricing = [rule for rule in settings.rules if rule.credits]
    by_rule = pl.col("url").map_batches(lambda urls: rules.ruled(urls, pricing)["credits"], pl.Float64)
    ruled = [by_rule] if pricing else []
    hosts = {name: settings.for_host(name) for name in settings.hosts}
    if not any(each.credits or each.render_credits for each in hosts.values()):
        return pl.coalesce(*ruled, pl.lit(None, pl.Float64))
    plain, dear = (
        host.replace_strict(prices, default=pl.lit(prices.get("*"), pl.Float64), return_dtype=pl.Float64)
        for prices in (
            {name: each.credits for name, each in hosts.items()},
            {name: each.render_credits or each.credits for name, each in hosts.items()},
        )
    )
    return pl.coalesce(*ruled, pl.when(rendered).then(dear).otherwise(plain))
