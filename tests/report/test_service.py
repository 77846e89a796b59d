"""Freshness and delay in hindsight, the saving against the bill, the pilot, and the account of a past plan."""

import json
import re

import numpy as np
import polars as pl
import pytest
from crawls import day, urls

import recrawl
from recrawl.report import words

PAGES = urls("shop.example", 200)


def log(visits, changes, pages=PAGES, **more):
    """`visits` are pairs of a page's number and a day, and `changes` are each page's days."""
    rows = [(pages[n], day(when), f"{n} {np.sum(changes[n] <= when)}") for n, when in visits]
    return pl.DataFrame(rows, ["url", "fetched_at", "content_hash"], orient="row").with_columns(status=200, **more)


def truth(visits, changes, first, last):
    """The freshness between two days, and the median delay in hours of the changes that were seen then."""
    stale, delays = 0.0, []
    for n, own in enumerate(changes):
        times = sorted(when for page, when in visits if page == n)
        for start, end in zip(times, [*times[1:], np.inf], strict=True):
            changed = min(own[own > start], default=np.inf)
            stale += max(min(end, last) - max(changed, first), 0)
            delays += [24 * (end - changed)] * bool(changed < end and first <= end < last)
    return 1 - stale / (last - first) / len(changes), np.median(delays)


def at_random(rates, days, seed=0):
    rng = np.random.default_rng(seed)
    return [np.sort(rng.uniform(0, days, rng.poisson(rate * days))) for rate in rates]


def home_with(tmp_path, settings=""):
    (tmp_path / "recrawl.toml").write_text(settings)
    return recrawl.Home(tmp_path)


def figures(cli):
    return json.loads(cli("report", "--json").stdout)


def test_visits_just_after_a_sites_busy_day_get_their_credit(tmp_path, cli):
    rng = np.random.default_rng(0)
    changes = [np.array([when + rng.random() for when in range(4, 56, 7) if rng.random() < 0.5]) for _ in PAGES]
    visits = [(n, when) for n in range(200) for when in range(56) if when < 28 or when % 7 == 5]
    home = home_with(tmp_path)
    home.ingest(log(visits, changes))
    home.plan(day(55), 30)
    fresh, delay = truth(visits, changes, 48, 55)
    said = figures(cli)["freshness"]
    assert said["low"] < fresh < said["high"]
    assert said["now"] == pytest.approx(fresh, abs=0.03)
    assert home.query("SELECT freshness FROM plan_stats").item() == said["now"]
    said_delay = home.query("SELECT max(median_delay_hours) FROM service WHERE day > '2026-04-19'").item()
    assert said_delay == pytest.approx(delay, rel=0.25)
    cli("report")
    page = (tmp_path / "report.html").read_text()
    assert "too few audits" in page
    assert " MB" not in page  # the log gives no sizes


@pytest.mark.parametrize("teller", ["sitemap", "server"])
def test_a_date_of_change_places_it_in_its_gap(tmp_path, teller):
    """Each page is fetched on its own day of the week, and changes only in the day before."""
    rng = np.random.default_rng(1)
    visits = [(n, when) for n in range(200) for when in (*range(n % 7, 35, 7), 35)]
    changes = [
        np.array([when - rng.random() for when in range(7 + n % 7, 35, 7) if rng.random() < 0.2]) for n in range(200)
    ]
    rows, home = log(visits, changes), home_with(tmp_path)

    def last_change(n, when):
        return day(max(changes[n][changes[n] <= when], default=-30 - n))

    if teller == "server":
        rows = rows.with_columns(
            last_modified=pl.Series([f"{last_change(*each):%a, %d %b %Y %T} GMT" for each in visits])
        )
    else:
        reads = [(PAGES[n], day(when), last_change(n, when)) for n in range(200) for when in range(36)]
        signals = pl.DataFrame(reads, ["url", "seen_at", "lastmod"], orient="row")
        home.ingest(signals.with_columns(source=pl.lit("https://shop.example/map.xml")), "signals")
    home.ingest(rows)
    home.plan(day(35), 30)
    days = home.query("SELECT avg(freshness) FROM service WHERE day BETWEEN '2026-03-28' AND '2026-04-03'").item()
    assert days == pytest.approx(truth(visits, changes, 26, 33)[0], abs=0.03)  # evenly spread, it would be 7 points low


@pytest.mark.parametrize("every", [1, 3, 7])
def test_the_report_and_the_backtest_lead_with_the_logs_own_bill(tmp_path, cli, every):
    changes = at_random([0.2] * 30 + [0.004] * 170, 43)
    visits = [(n, when) for n in range(200) for when in range(n % every, 42, every)]
    home = home_with(tmp_path)
    home.ingest(log(visits, changes))
    home.plan(day(42), 20)
    bill = figures(cli)["against_the_bill"]
    assert bill["spend"] == pytest.approx(200 / every, rel=0.05)
    assert bill["freshness"] == pytest.approx(truth(visits, changes, 35, 42)[0], abs=0.03)
    assert bill["planner_spend"] < 0.8 * bill["spend"]
    assert re.match(r"In its last week, .* The planner needs about .* which saves", cli("report").stdout)
    if every == 3:
        said = cli("backtest", "--budget", 20, "--policy", "auto").stdout
        fresh, needed = re.match(
            r"The log's own .* for ([\d.]+)% freshness .* needs about (\d+) requests", said
        ).groups()
        assert float(fresh) / 100 == pytest.approx(truth(visits, changes, 14, 40)[0], abs=0.02)
        assert int(needed) == pytest.approx(bill["planner_spend"], rel=0.4)


@pytest.mark.parametrize("every", [3, 14])
def test_a_log_that_crawls_all_pages_every_few_days_is_billed_for_whole_rounds(tmp_path, cli, every):
    changes, visits = at_random([0.03] * 200, 44), [(n, when) for n in range(200) for when in range(0, 43, every)]
    home = home_with(tmp_path)
    home.ingest(log(visits, changes))
    home.plan(day(43), 20)
    bill = figures(cli)["against_the_bill"]
    assert bill["spend"] == pytest.approx(200 / every)
    assert bill["freshness"] == pytest.approx(truth(visits, changes, 43 - bill["days"], 43)[0], abs=0.02)
    assert f"cost {words.number(200 / every)} requests a day" in cli("backtest", "--policy", "nutch").stdout


def test_the_curve_says_how_little_a_short_or_uneven_log_tells(tmp_path, cli):
    def curve(changes, days, folder):
        home = recrawl.Home(tmp_path / folder)
        home.ingest(log([(n, when) for n in range(200) for when in range(days)], changes))
        home.plan(day(days), 20)
        return json.loads(cli("report", "--json", "--home", tmp_path / folder).stdout)["curve"]

    steady, bursts = at_random([0.03] * 200, 42), [np.array([9.5, 12.5])] * 200
    assert curve(steady, 14, "short")["too_short"]
    assert "too short to tell" in cli("report", "--home", tmp_path / "short").stdout
    low, high = curve(steady, 42, "steady")["interval"]
    assert low < -np.expm1(-0.3) / 0.3 < high < low + 0.06
    low, high = curve(bursts, 42, "bursts")["interval"]
    assert high - low > 0.2


def test_a_url_in_two_lists_counts_for_both_tiers_and_a_missed_max_age_is_found(tmp_path):
    home = home_with(tmp_path, '[tiers.gold]\nmax_age = "2d"\n[tiers.plain]')
    owners = [(url, tier, tier) for tier, some in {"gold": PAGES[:20], "plain": PAGES[10:50]}.items() for url in some]
    home.ingest(pl.DataFrame(owners, ["url", "id", "tier"], orient="row"), "pages")
    changes = at_random([0.1] * 200, 12)
    home.ingest(log([(n, when) for n in range(200) for when in range(5)], changes))
    for when in range(5, 11):
        chosen = home.plan(day(when), 2)["url"]
        home.ingest(log([(PAGES.index(url), when) for url in chosen], changes))
        assert ("gold" in home.check().filter(name="service")["subject"]) == (when >= 8)
    assert home.query("SELECT DISTINCT tier, urls FROM service ORDER BY tier").rows() == [
        ("gold", 20),
        ("plain", 40),
        (None, 150),
    ]


def test_a_pilot_keeps_its_groups_apart_and_says_what_was_saved(tmp_path, cli):
    changes = at_random([0.25] * 40 + [0.002] * 160, 30)
    home = home_with(tmp_path, 'budget = "210/week"\n[pilot]\ncontrol = 0.25')
    home.ingest(log([(n, when) for n in range(200) for when in range(14)], changes))
    bought = 0
    for when in range(14, 21):
        plan = home.plan(day(when))
        control = set(home.query("SELECT url FROM url_stats WHERE arm = 'control'")["url"])
        assert set(plan.filter(pl.col("url").is_in(control))["lane"]) <= {"audit"}
        assert "overspent" not in home.check()["name"]
        home.ingest(log([(PAGES.index(url), when) for url in {*plan["url"], *control}], changes))
        bought += plan.height
        if when == 16:
            assert "needs 5 more days" in cli("report").stdout
            assert "control group" in cli("explain", min(control - set(plan["url"]))).stdout
    assert 35 < len(control) < 65
    assert 170 <= bought <= 210
    home.plan(day(21))
    arms = home.query("FROM pilot").rows_by_key("arm", named=True, unique=True)
    assert (arms["control"]["urls"], arms["control"]["spend"], arms["control"]["days"]) == (
        len(control),
        7 * len(control),
        7,
    )
    assert all(each["freshness_low"] < each["freshness"] < each["freshness_high"] for each in arms.values())
    saved = re.search(r"last 7 days, the planner saved (\d+)% .* \((\d+)% to (\d+)%\)", cli("report").stdout)
    assert int(saved[2]) < int(saved[1]) < int(saved[3])
    assert int(saved[1]) == pytest.approx(100 - 100 * arms["planned"]["spend"] / arms["planned"]["urls"] / 7, abs=1)


def test_plans_learn_no_rate_from_the_control_group(tmp_path):
    def rates(control_changes, folder):
        (tmp_path / folder).mkdir()
        home = home_with(tmp_path / folder, "[pilot]\ncontrol = 0.5")
        changes = at_random([0.05] * 200, 10)
        home.ingest(log([(n, 0) for n in range(200)], changes))
        home.plan(day(0.5), 20)
        for url in home.query("SELECT url FROM url_stats WHERE arm = 'control'")["url"]:
            changes[PAGES.index(url)] = control_changes
        home.ingest(log([(n, when) for n in range(200) for when in range(1, 10)], changes))
        home.plan(day(10), 20)
        return home.query("SELECT change_rate FROM url_stats WHERE arm = 'planned' ORDER BY url")["change_rate"]

    assert rates(np.array([]), "still").equals(rates(np.arange(0.5, 10, 2), "busy"))


def test_a_past_plan_is_explained_by_what_it_knew_and_how_it_was_set(tmp_path, cli):
    changes, home = (
        at_random([0.1] * 200, 12),
        home_with(tmp_path, '[tiers.top]\nvalue = 7\nmax_age = "30d"\n[[rules]]\nmatch = "*"\ntier = "top"'),
    )
    home.ingest(log([(n, when) for n in range(199) for when in range(10)], changes))
    planned = home.plan(day(10), 20)["url"]
    missed = min(set(PAGES[:199]) - set(planned))
    home = home_with(tmp_path, f'[[rules]]\nmatch = "{missed}"\nvalue = 500')
    home.ingest(log([(199, 0)], changes))
    assert home.plan(day(11), 20)["url"][0] == missed

    def explained(url):
        return cli("explain", url, "--as-of", day(10.5).isoformat()).stdout

    assert "Not in the plan as of 2026-03-12 00:00" in explained(missed)
    assert re.search(r"value +7\b", explained(missed))
    assert "Rank 1 of" in explained(planned[0])
    assert "rows that were ingested later" in explained(PAGES[199])


def test_a_plan_just_after_a_full_fetch_says_that_it_buys_next_to_nothing(tmp_path, cli):
    home_with(tmp_path).ingest(log([(n, when) for n in range(200) for when in range(10)], at_random([0.1] * 200, 10)))
    said = cli("plan", "--budget", 200, "--as-of", day(9.01).isoformat()).stdout
    assert re.search(r"1\d\d requests buy next to nothing.* A budget of \d\d? requests would do", said)
    assert "next to nothing" not in cli("plan", "--budget", 200, "--as-of", day(12).isoformat()).stdout


def test_a_backtest_says_that_it_looks_only_at_the_last_cycles(tmp_path, cli):
    home_with(tmp_path, 'cycle = "15min"').ingest(log([(0, when / 96) for when in range(500)], [np.array([0.5])]))
    assert "only the last 365 cycles" in cli("backtest", ok=False).stderr
