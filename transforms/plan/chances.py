"""The chance that a fetch shows the page, and what a look is worth where that is in doubt.

A look that fails is wasted, and waiting makes that less likely. So a look counts in full only for the time since the
last one, and for the rest of the copy's age by its chance once more. Waits then grow as a page goes on failing.
"""

import polars as pl

from recrawl.tables import looked_up
from recrawl.transforms import tuning
from recrawl.transforms.cycle import Cycle
from recrawl.transforms.hosts.returns import Returns
from recrawl.transforms.model.signals import LEFT, WORDS
from recrawl.transforms.plan.scores import alive
from recrawl.transforms.schemas import AWAY, FAILURE, GROUP, YIELDS

_TRIED = [
    *GROUP,
    "key",
    "first_seen_at",
    "fetches",
    "visits",
    "visited_at",
    "failure",
    "content",
    "changes",
    "moved_to",
]


def with_chance(urls: pl.DataFrame, returns: Returns, yields: pl.DataFrame, cycle: Cycle) -> pl.DataFrame:
    """Add `chance`, the `payoff` by which it multiplies the gain, and whether a look is `hopeless` for now.

    `in_doubt` marks the copies that are as good as none, and `probe` the page that looks for its whole outage.
    """
    col = pl.col
    urls = looked_up(returns.with_peers(urls), yields, GROUP)
    dead, probe = ~alive(), col("key").eq_missing(col("outage_probe"))

    # A failure that the whole host has, or had, is counted once and not again for each page.
    over = col("excused") & (col("shown_at") > col("last_fetched_at"))
    shared = over | (col("failing_since") >= col("outage_since")) & (~dead | probe)

    def back(failure: pl.Expr, since: str, looked_at: str) -> pl.Expr:
        asked = urls[since].count() and urls[looked_at].count()
        return returns.chance(failure, col(since), col(looked_at), cycle) if asked else pl.lit(None, pl.Float64)

    own = pl.max_horizontal(back(col("failure"), "failing_since", "last_fetched_at"), "peers_back")
    own = pl.when(col("failure").is_not_null(), ~shared.fill_null(False), ~col("listed_anew")).then(own)
    left_out = back(pl.lit("removed", FAILURE), "last_fetched_at", "dropped_at")
    reported = back(pl.lit("error", FAILURE), "unreported_since", "unreported_at")
    urls = urls.with_columns(
        probe=probe,
        back=pl.min_horizontal(own, left_out, 1.0) * col("outage_back").fill_null(1),
        reported=reported.fill_null(1),
        looked_at=pl.max_horizontal(
            pl.when(own.is_not_null()).then("last_fetched_at"), "dropped_at", "outage_looked_at", "unreported_at"
        ),
        # Whether such a page is gone or back is news either way.
        unconfirmed=(~dead & (col("visits") > 0) & (col("failure").is_null() | col("last_outcome").is_in(AWAY)))
        & (col("outage_deleted").fill_null(False) | col("last_outcome").is_in(AWAY) & ~col("excused")),
    )
    untried = (col("fetches") == 0) | col("listed_anew")
    shows, novel = (pl.when(untried).then(col(name)).fill_null(1) for name in ("p_page", "p_novel"))
    told = pl.when("unconfirmed").then(1).otherwise("back") * col("reported")
    pages = pl.when("probe").then("outage_pages").otherwise(1)
    in_doubt = (dead | col("unconfirmed") | col("probe")).fill_null(False)

    # A page that has left its source is likely gone, which takes two fetches to prove and makes no copy fresh.
    leaving = col("signal") == WORDS[LEFT]
    # A link that has only ever been broken, or led elsewhere, turns into a page far less often than a page comes back.
    astray = col("link_only") & (col("visits") == 0) & col("failure").is_in(["missing", "removed"])

    hazard = pl.when(in_doubt).then(tuning.SURE_HAZARD).otherwise("hazard")
    waited = cycle.now - col("looked_at")
    fresh_part = (col("change_rate") * waited.dt.total_seconds() / 86_400 / (hazard + 1e-12)).clip(0, 1).fill_null(0)
    return urls.with_columns(
        chance=(col("host_chance") * col("back") * shows).clip(1e-6).round_sig_figs(6),
        # A sick host is spared, but not its one probe.
        payoff=pl.when("probe").then(pages / col("health")).otherwise("host_chance")
        * worth(told * pl.when(astray).then(tuning.SLACK).otherwise(1), fresh_part)
        * worth(novel, pl.lit(0))
        * pl.when(leaving).then(tuning.SLACK).otherwise(1),
        hopeless=((told * pages < tuning.LEAST_CHANCE) & (waited < tuning.LONGEST_WAIT)).fill_null(False),
        unconfirmed=col("unconfirmed").fill_null(False),
        in_doubt=in_doubt,
    ).drop("peers_back", "p_page", "p_novel", "back", "reported", "looked_at")


def worth(chance: pl.Expr, since_last_look: pl.Expr) -> pl.Expr:
    """The share of its gain that a look is worth, when so much of that gain has built up since the last."""
    return chance * (chance + (1 - chance) * since_last_look)


def yields(sample: pl.DataFrame) -> pl.DataFrame:
    """For each group, the chance that a new URL is a page (`p_page`), and one with content of its own (`p_novel`).

    The URLs that it tried last count most, so a flood is not vouched for by the pages before it.
    """
    col = pl.col
    settled = (col("visits") > 0) | ~col("failure").is_in(["error", "throttled"])
    tried = sample[_TRIED].filter(col("fetches") > 0, settled).sort("first_seen_at", "key")
    page = (col("visits") > 0) & (col("visited_at").is_not_null())
    # A page that has changed is no mere copy, whatever it shares its hash with.
    original = pl.struct("host", "content").is_first_distinct() | col("content").is_null() | (col("changes") > 0)
    leads_on = col("moved_to").is_not_null() & col("moved_to").is_first_distinct()
    tried = tried.select(*GROUP, p_page=page, p_novel=page & original | leads_on)
    if tried["p_page"].all() and tried["p_novel"].all():
        return YIELDS.to_frame()
    weight = 0.5 ** (pl.int_range(pl.len()).reverse() / tuning.GROUP_PEERS)
    shares = ((col("p_page", "p_novel") * weight).sum() + tuning.FIRST_PEERS) / (weight.sum() + tuning.FIRST_PEERS)
    return tried.group_by(GROUP).agg(shares.round(6)).filter(pl.min_horizontal("p_page", "p_novel") < 1)
