"""What a history does not record, made up around its real changes: prices, validators, sitemaps, listings, errors."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from recrawl.backtest.prices import Prices
from recrawl.backtest.world import World
from recrawl.transforms.history.urls import host
from recrawl.transforms.model.spans import Flags, Ints
from replays.worlds import EMPTY_BYTES, with_signals, with_sitemaps

CREDITS, TEMPLATE_BYTES, HONOURS = (1, 5, 10, 25), (5_000, 20_000, 80_000), (True, False)
SITEMAP_PAGES, FEWEST_FOR_A_SITEMAP = 500, 100
NOISY_RECALL, NOISY_PRECISION, BUILD_CHANCE = 0.5, 0.2, 0.4
LISTING_ITEMS, LISTING_RECALL, FALSE_MOVE_CHANCE = 40, 0.85, 0.005
DEAD_SHARE, FAILURE_CHANCE, OUTAGE_CHANCE = 0.25, 0.003, 0.01
HOST = host(pl.col("url"))


def credits(world: World) -> World:
    price = _dealt(world, CREDITS).astype(float)
    prices = Prices(np.broadcast_to(price, world.version.shape), price, price)
    return replace(world, prices=world.prices | {"credits": prices})


def wire_bytes(world: World) -> World:
    """A page weighs its content, its host's template and its headers. Every other host answers 304."""
    bare = world.prices["bytes"]
    prices = replace(bare, page=bare.page + _dealt(world, TEMPLATE_BYTES) + EMPTY_BYTES)
    return replace(world, honours=_dealt(world, HONOURS), prices=world.prices | {"bytes": prices})


def sitemaps(world: World, kinds: Sequence[str]) -> World:
    """The sitemaps take the kinds in turn."""
    part = (pl.col("url").rank("ordinal").over(HOST) - 1) // SITEMAP_PAGES
    name = pl.when(pl.len().over(HOST) >= FEWEST_FOR_A_SITEMAP).then(pl.format("https://{}/map-{}.xml", HOST, part))
    source = world.pages.select(name).to_series()
    number, changed, rng = source.rank("dense").fill_null(0).to_numpy(), _changed(world), np.random.default_rng(0)

    share = (np.bincount(number, changed.mean(axis=0)) / np.bincount(number).clip(1))[number]
    false_chance = NOISY_RECALL * (1 / NOISY_PRECISION - 1) * share / (1 - share)
    day = np.arange(world.cycles)[:, None]
    changed_at = np.roll(world.next_change, 1, axis=0)
    any_time = day - rng.random(changed.shape)
    noisy = rng.random(changed.shape) < np.where(changed, NOISY_RECALL, false_chance)
    built, built_at = rng.random((2, world.cycles, number.max() + 1))[:, :, number]
    moves = {
        "honest": np.where(changed, changed_at, -np.inf),
        "noisy": np.where(noisy, np.where(changed, changed_at, any_time), -np.inf),
        "build": np.where(built < BUILD_CHANCE, day - built_at, -np.inf),
        "frozen": np.full(changed.shape, -np.inf),
    }
    moved_at = np.choose((number.astype(int) - 1) % len(kinds), [moves[kind] for kind in kinds])
    lastmod = np.maximum.accumulate(np.maximum(moved_at, world.born - 0.5), axis=0)
    shown = _shown(world, source, lastmod)
    seconds = (pl.col("value") * 86_400).cast(pl.Int64)
    return with_sitemaps(world, shown.with_columns(lastmod=world.origin + pl.duration(seconds=seconds)))


def listings(world: World) -> World:
    """Each page type of each host is a category, whose pages cost a fetch each."""
    part = (pl.col("url").rank("ordinal").over(HOST, "page_type") - 1) // LISTING_ITEMS
    category = pl.col("page_type").rank("dense").fill_null(0)
    source = world.pages.select(pl.format("https://{}/list-{}-{}", HOST, category, part)).to_series()
    changed = _changed(world)
    moved = np.random.default_rng(0).random(changed.shape) < np.where(changed, LISTING_RECALL, FALSE_MOVE_CHANCE)
    shown = _shown(world, source, moved.cumsum(axis=0)).with_columns(summary_hash=pl.col("value").cast(pl.String))
    return replace(with_signals(world, shown), listings=dict.fromkeys(source.unique().sort(), 1.0))


def failures(world: World) -> World:
    """Pages and whole hosts fail for spells of which few are long, and some pages stop answering for good."""
    rng, day = np.random.default_rng(0), np.arange(world.cycles)[:, None]

    def spells(count: int, chance: float) -> Flags:
        """One in n lasts for n days or more."""
        starts, lengths = rng.random((2, world.cycles, count))
        return np.maximum.accumulate(np.where(starts < chance, day + np.floor(1 / lengths), 0), axis=0) > day

    hosts = world.pages.select(HOST.rank("dense") - 1).to_series().to_numpy()
    dies = np.where(rng.random(len(hosts)) < DEAD_SHARE, rng.integers(world.cycles // 2, size=len(hosts)), world.cycles)
    failing = spells(len(hosts), FAILURE_CHANCE) | spells(hosts.max() + 1, OUTAGE_CHANCE)[:, hosts] | (day >= dies)
    return replace(world, failing=failing)


def _dealt(world: World, choices: Sequence[int]) -> Ints:
    """Hosts take the choices in turn, the largest first, so that no luck gives all the large ones the same."""
    place = world.pages.select(pl.struct(-pl.len().over(HOST).cast(pl.Int64), HOST).rank("dense") - 1).to_series()
    return np.array(choices)[place.to_numpy() % len(choices)]


def _changed(world: World) -> Flags:
    """Since the day before."""
    return np.diff(world.version, axis=0, prepend=0) > 0


def _shown(world: World, source: pl.Series, values: np.ndarray) -> pl.DataFrame:
    """A row for each day on which a page is there, if it has a source."""
    days = np.arange(world.cycles)[:, None]
    day, page = np.nonzero((world.born <= days) & (days < world.gone) & source.is_not_null().to_numpy())
    return pl.DataFrame(
        {"day": day, "url": world.pages["url"][page], "source": source[page], "value": values[day, page]}
    )
