"""The benchmarks' worlds, rivals and tables, and the command that joins them."""

import re
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import results
from crawls import daily, day, planner, urls
from replays import simulated, store, tables
from replays.ablations import WITHOUT
from replays.cases import RECRAWL, Contest, cases_of
from replays.history import SCHEMAS, History
from replays.judges import JUDGES
from replays.layouts import BuiltSite
from replays.pinned import LOG, NEW_LOG, PINNED
from replays.pinned_crawls import CRAWLS
from replays.rivals import ChoGarciaMolina, LambdaCrawl, MovedFirst, NewerFirst
from replays.worlds import DAY, recorded
from repositories import START, Repo

from recrawl.backtest.planned import Planned
from recrawl.backtest.replay import replay
from recrawl.backtest.rules import RoundRobin
from recrawl.budget import Budget
from recrawl.errors import RecrawlError
from recrawl.settings import Settings

PAGE = Path(__file__).parents[2] / "docs" / "results.md"


def history(changes, pages, days, name="a", start=START, sitemap=None):
    """Changes are pairs of a page's number and a day. A sitemap's rows add the day that lastmod says."""

    def url(page):
        return f"https://{name}.example/{page}"

    rows = {
        "pages": [(url(page), "page", start - DAY, None, 1000) for page in range(pages)],
        "changes": [(url(page), start + day * DAY) for page, day in changes],
    }
    if sitemap:
        rows["sitemap"] = [(url(page), start + at * DAY, str(start + said * DAY), True) for page, at, said in sitemap]
    frames = {table: pl.DataFrame(each, SCHEMAS[table], orient="row") for table, each in rows.items()}
    return History(name, start, start + days * DAY, {}, **frames)


def poisson(pages, days, rate, name="a"):
    rng, count = np.random.default_rng(0), round(pages * days * rate)
    return history(zip(rng.integers(pages, size=count), rng.random(count) * days, strict=True), pages, days, name)


def world_of(*histories):
    return recorded(list(histories), 2500, 365)


def moves(world, column):
    """By day and page: whether its source shows something else than the day before."""
    shown = [world.pages.join(world.signals[day], on="url", maintain_order="left") for day in range(world.cycles)]
    values = np.array([rows[column].to_numpy() for rows in shown])
    return values[1:] != values[:-1]


def test_freshness_is_counted_to_the_moment_of_a_change():
    world = world_of(history([(0, 4.25), (0, 4.5), (1, 7.0), (1, 1.5)], pages=2, days=9))
    outcome = replay(world, RoundRobin(2, DAY), Budget(2), Settings())
    assert (outcome.freshness, outcome.changes) == pytest.approx((1 - 0.75 / 12, 2 / 6))


def test_histories_keep_their_weekdays_side_by_side():
    later = history([(0, 10.5)], 1, 40, "b", START + timedelta(days=100))
    world = world_of(history([(0, 10.5)], 1, 20), later)
    days = dict(zip(world.pages["url"], world.next_change[0], strict=True))
    assert world.cycles == 20 and days == {"https://a.example/0": 10.5, "https://b.example/0": 5.5}
    assert (world.origin + 5.5 * DAY).weekday() == later.changes["changed_at"][0].weekday()


def test_a_recorded_lastmod_shows_from_the_midnight_after_its_deploy():
    sitemap = [(page, 0, -9) for page in range(50)] + [(7, 4.5, -1)]
    world = world_of(history([(7, 4.5)], 50, 9, sitemap=sitemap))
    assert [(day + 1, world.pages["url"][int(page)]) for day, page in np.argwhere(moves(world, "lastmod"))] == [
        (5, "https://a.example/7")
    ]
    # The lastmod is older than the copy, as when a site is built long after an edit.
    moved, newer = (replay(world, rule(world), Budget(1), Settings()) for rule in (MovedFirst, NewerFirst))
    assert moved.freshness == pytest.approx(1 - 0.5 / 300) and newer.freshness < moved.freshness


@pytest.mark.parametrize(
    ("kind", "recall", "false_moves"), [("honest", 1, 0), ("noisy", 0.5, 0.1), ("build", 0.4, 0.38), ("frozen", 0, 0)]
)
def test_simulated_sitemaps_are_as_described(kind, recall, false_moves):
    world = simulated.sitemaps(world_of(poisson(120, 150, 0.05)), [kind])
    moved, changed = moves(world, "lastmod"), np.diff(world.version, axis=0) > 0
    assert (moved[changed].mean(), (moved & ~changed).mean()) == pytest.approx((recall, false_moves), rel=0.15)
    assert all((rows["lastmod"] <= rows["seen_at"]).all() for rows in world.signals.values())


def test_a_listing_shows_its_items_only_to_a_crawler_that_pays():
    world, seen = simulated.listings(world_of(poisson(200, 9, 0.1))), []
    crawler = MovedFirst(world)
    crawler.read, crawler.see = lambda budget: list(world.listings), lambda rows: seen.append(rows["source"].n_unique())
    outcome = replay(world, crawler, Budget(2), Settings())
    assert seen == [5] * 3 + [2] * 6 and (outcome.spend, outcome.changes) == (2, 0)


def test_the_planner_buys_listings_and_spends_the_rest_on_what_moved():
    world = simulated.listings(world_of(poisson(200, 6, 0.1)))
    heeding, blind = (
        replay(world, crawler, Budget(25), Settings())
        for crawler in (Planned(Settings(), "auto", "requests", world.listings), RoundRobin(200, DAY))
    )
    assert heeding.spend == pytest.approx(25, abs=1) and heeding.changes > 2 * blind.changes


def test_a_pages_own_rate_is_the_most_likely_one():
    world = world_of(poisson(50, 300, 0.3))
    crawler = ChoGarciaMolina(world)
    replay(world, crawler, Budget(25), Settings())
    assert np.median(crawler.rate) == pytest.approx(0.3, rel=0.1)


def test_the_published_policies_follow_their_objectives():
    world, rates, both = world_of(poisson(2, 9, 1)), np.array([0.05, 2.0]), np.arange(2)
    cho, harmonic = ChoGarciaMolina(world), LambdaCrawl(world)
    cho.rate = harmonic.rate = rates

    def freshness(visits):
        return visits / rates * -np.expm1(-rates / visits)

    assert cho.worth(both, np.full(2, 4), 1) == pytest.approx((freshness(0.25001) - freshness(0.25)) / 1e-5, rel=1e-3)
    splits = np.linspace(0.001, 0.999, 999)[:, None] * [1, -1] + [0, 1]
    best = splits[np.log(splits / (splits + rates)).sum(axis=1).argmax()]
    assert harmonic.worth(both, np.ones(2), 1) == pytest.approx(best, abs=0.005)


def test_where_pages_change_alike_only_a_true_signal_beats_round_robin():
    contest = Contest(cases_of([poisson(200, 45, 0.02, name) for name in "ab"])["honest"])
    scores = {policy: contest.result(policy)["score"] for policy in contest.case.policies if policy != RECRAWL}
    assert scores["round-robin"] == pytest.approx(1, abs=0.05) and scores["square-root rule"] < 1.1
    assert scores["believe every lastmod"] > 5


@pytest.mark.parametrize("mechanism", WITHOUT)
def test_the_planner_runs_without_each_mechanism_and_the_page_says_what_it_is_worth(mechanism):
    pages = urls("a.example", 20)
    with WITHOUT[mechanism]():
        assert planner(daily(pages, 10, every=2)).plan(day(10), 5).height == 5
    assert f"| `{mechanism}` |" in PAGE.read_text(encoding="utf-8")


def test_the_page_has_every_table_and_is_rewritten_only_there():
    histories = [
        replace(poisson(1, 9, 1, name), sitemap=SCHEMAS["sitemap"].to_frame() if site else None)
        for name, site in ((name, isinstance(pin.layout, BuiltSite)) for name, pin in PINNED.items())
    ]
    result = {"score": 7.0, "freshness": [0.5, 0.75], "pages": 1, "decile_errors": [[0.1, -0.3]] * 2}
    found = {name: dict.fromkeys(case.policies, result) for name, case in cases_of(histories).items()}
    counts = {"missed": 1, "false": 200, "changed": 3, "same": 400}
    found |= {f"html-{name}": dict.fromkeys(JUDGES, counts) for name in CRAWLS}
    found |= dict.fromkeys([LOG, NEW_LOG], found["mix"])
    page = PAGE.read_text(encoding="utf-8")
    assert tables.rewritten(page, {}) == (
        page,
        [name for name in re.findall(r"table: (\w+)", page) if name != "credits"],
    )
    new, left = tables.rewritten(page, found)
    assert not left and set(re.findall(r"table: (\w+)", new)) == set(tables.TABLES)
    assert "| recrawl | 50.0% | 75.0% | **7.00** |\n" in new and "| 3% | 0.200 | 0.300 |\n" in new
    assert "| recrawl | 3 | 600 | 3 | 600 | 6 | 1,200 |\n" in new
    assert re.sub(r"(?m)^\|.*\n", "", new) == re.sub(r"(?m)^\|.*\n", "", page)


def test_a_repository_of_ones_own_is_scored_once(tmp_path, capsys, monkeypatch):
    repo = Repo(tmp_path / "Wiki")
    repo.commit(-0.5, {f"{page}.md": "" for page in range(40)} | {"build.sh": ""})
    for when in range(7):
        repo.commit(when + 0.5, {"0.md": str(when), f"{when + 1}.md": "edited"})
    words = ["--repository", repo.path.as_uri(), "--pages", r".*\.md", "--cache", str(tmp_path)]
    results.main(words)
    shown = capsys.readouterr().out
    assert re.search(r"^wiki .*\n  round-robin +\d", shown, re.MULTILINE) and "40 pages for 6 days" in shown
    assert re.search(r"^  recrawl +\d+\.\d\d ", shown, re.MULTILINE)
    results.main([*words, "--small", "39", "6", "20", "--no-rivals", "--without", "clocks"])
    assert re.search(r"fresh at 20%.*without clocks.*39 pages for 6 days", capsys.readouterr().out, re.DOTALL)

    for more, message in [(["wki"], "did you mean 'wiki'"), (["--write", str(PAGE)], "of the pinned histories")]:
        with pytest.raises(RecrawlError, match=message):
            results.main([*words, *more])
    for pages, message in [("none", "has no such pages"), (r"build\.sh", "no page changes"), ("(", "not a regular")]:
        with pytest.raises(RecrawlError, match=message):
            results.main([*words, "--pages", pages])

    monkeypatch.setattr(Contest, "result", lambda *given: 1 / 0)
    capsys.readouterr()
    results.main(words)
    assert capsys.readouterr().out == shown
    with pytest.raises(ZeroDivisionError):
        results.main([*words, "--pages", r"\d\.md"])
    monkeypatch.setattr(store, "code_digest", lambda: "edited")
    with pytest.raises(ZeroDivisionError):
        results.main(words)
