"""The chance of an answer: what is spent on pages that fail, and how soon their return is seen."""

import numpy as np
import polars as pl
import pytest
from crawls import NO_RESERVES, PAGE, Crawl, by_host, daily, day, fetch, frame, in_shards, planner, urls

A, B = urls("a.example", 100), urls("b.example", 100)
FAILURES = {
    "an error": {"status": 503},
    "no answer": {"status": None, "error": "timed out"},
    "a refusal": {"status": 403},
    "throttling": {"status": 429},
    "a 404": {"status": 404},
    "robots.txt": {"status": None, "error": "robots.txt forbids it"},
}


def carry_out(made, nights, budget, answer):
    """The URLs of each night's plan. `answer(url, night)` is a fetch's failure, if it has one."""
    plans = []
    for night in nights:
        plans.append(planned := made.plan(day(night), budget)["url"].to_list())
        made.observe(
            frame([fetch(url, night + 0.01, **answer(url, night) or {"content": night // 4}) for url in planned])
        )
    return plans


def history(pages, days=10):
    return [fetch(url, when, content=when // 4) for when in range(days) for url in pages]


@pytest.mark.parametrize("failure", FAILURES.values(), ids=FAILURES)
@pytest.mark.parametrize("objective", ["freshness", "changes"])
def test_pages_that_have_long_failed_take_next_to_nothing(failure, objective):
    dead = [f"https://a.example/p/dead-{number}" for number in range(30)]
    rows = [*history(dead, 1), *(fetch(url, when, **failure) for url in dead for when in range(1, 200, 9))]
    made = planner(rows + daily(A, range(190, 201), every=4), objective=objective)
    for budget in (20, 500):
        assert not set(made.plan(day(203), budget)["url"]) & set(dead)


def test_a_page_that_failed_once_is_tried_again_and_then_ever_more_rarely():
    made = planner(history([PAGE, *A[:10]]))
    plans = carry_out(made, range(10, 40), 50, lambda url, _: url == PAGE and {"status": 500})
    waits = np.diff([night for night, planned in enumerate(plans) if PAGE in planned])
    assert waits[0] == 1 and waits[-1] >= 4 and (np.diff(waits) >= 0).all()


@pytest.mark.parametrize("returning", [False, True])
def test_the_chance_is_learned_from_what_other_failures_came_to(returning):
    """Each of many pages is missing for two days, or for good."""
    rows = history([PAGE, *A], 20) + [fetch(PAGE, when, 404) for when in (20, 21)]
    for number, url in enumerate(B):
        start = 1 + number % 14
        statuses = [404 if start <= when < start + (2 if returning else 99) else 200 for when in range(20)]
        rows += [fetch(url, when, status, 0 if status == 200 else None) for when, status in enumerate(statuses)]
    assert (PAGE in planner(rows).plan(day(22 if returning else 60), 500)["url"]) == returning


@pytest.mark.parametrize("failure", FAILURES.values(), ids=FAILURES)
@pytest.mark.parametrize("shards", [1, 3])
def test_a_host_that_is_down_gets_a_probe_and_its_return_is_seen_within_days(failure, shards):
    made = planner(history(A + B))
    made._shards = in_shards(planner([]), shards)._shards
    plans = carry_out(made, range(10, 18), 120, lambda url, night: night < 13 and url in A and failure)
    assert all(sum(url in A for url in planned) <= 25 for planned in plans[1:3])
    assert set(A) <= {url for planned in plans[3:] for url in planned} | set(plans[0])
    assert set(made.stats(day(18))["state"]) == {"live"}


def test_a_folder_that_robots_txt_forbids_is_not_tried_page_by_page():
    minutes = urls("a.example", 2000, "minutes")
    made = planner(history(A + minutes, 5))
    plans = carry_out(made, range(5, 10), 40, lambda url, _: "minutes" in url and FAILURES["robots.txt"])
    assert all(sum("minutes" in url for url in planned) <= 2 and len(planned) == 40 for planned in plans[2:])


def test_when_one_of_a_small_hosts_pages_is_back_the_others_are_tried():
    three = urls("c.example", 3)
    rows = history(three, 1) + [fetch(url, when, 403) for url in three for when in range(1, 100, 7)] + daily(A, [99])
    assert "c.example" not in by_host(planner(rows).plan(day(102), 200))
    assert set(three) < set(planner([*rows, fetch(three[0], 101, content=0)]).plan(day(102), 200)["url"])


@pytest.mark.parametrize(("days", "incident"), [(3, True), (180, False)])
def test_a_host_that_has_long_been_down_is_no_news_and_is_still_probed(tmp_path, days, incident):
    crawl, nights = Crawl(tmp_path), np.linspace(10, 9 + days, 3)
    crawl.ingest(history(A + B) + [fetch(url, when, 503) for url in A for when in nights] + daily(B, nights))
    plan = crawl.plan(10 + days, 200)
    assert [check.name for check in crawl.summary.checks if check.subject == "a.example"] == [
        "host_incident"
    ] * incident
    assert plan.filter(reason="checks whether the host has recovered")["host"].to_list() == ["a.example"]
    assert incident or by_host(plan)["a.example"] == 1


@pytest.mark.parametrize("deleted", [A, A[:90]], ids=["a whole host", "most of it"])
def test_a_mass_deletion_reaches_the_feed_within_a_week(tmp_path, deleted):
    crawl = Crawl(tmp_path)
    crawl.ingest(history(A + B[:20]))
    for night in range(10, 17):
        planned = crawl.plan(night, 120)["url"]
        crawl.ingest([fetch(url, night + 0.01, *(404,) if url in deleted else (200, 2)) for url in planned])
    assert sorted(crawl.query("SELECT url FROM changes WHERE kind = 'gone'")["url"]) == sorted(deleted)


def test_a_first_404_is_confirmed_before_pages_that_may_be_stale_are_refreshed():
    made = planner([*history([PAGE, *B]), fetch(PAGE, 10, 404)], reserves=NO_RESERVES)
    assert PAGE in made.plan(day(11), 5)["url"]


def ads(days):
    """Each is in the export on the ten days that it lives."""
    return [
        fetch(f"https://a.example/ad/{n}", when, content=0)
        for when in range(days)
        for n in range(5 * when, 5 * when + 50)
    ]


def test_pages_that_drop_out_of_full_runs_are_noticed(caplog):
    planner(ads(20)).plan(day(20), 40)
    assert "complete_runs = true" in caplog.text


def test_pages_that_a_plan_leaves_out_have_not_dropped_out(caplog):
    made = planner(daily(A[:30], 10, every=1) + daily(A[30:], 10), objective="changes")
    carry_out(made, range(10, 22), 32, lambda url, night: {"content": night if url in A[:30] else 0})
    assert "complete_runs" not in caplog.text


@pytest.mark.parametrize("said", [True, day(19).date()])
def test_where_each_run_is_complete_a_page_that_two_lack_is_gone(said, caplog):
    made = planner(ads(20), hosts={"*": {"complete_runs": said}})
    assert dict(made.stats(day(20))["state"].value_counts().rows()) == {"gone": 90, "live": 55}
    assert made.plan(day(20), 55).filter(pl.col("url").str.extract(r"(\d+)$").cast(int) < 90).is_empty()
    assert "complete_runs" not in caplog.text


def test_runs_after_the_last_complete_one_retire_nothing():
    later = [fetch("https://a.example/ad/140", when, content=0) for when in range(20, 30)]
    made = planner(ads(20) + later, hosts={"a.example": {"complete_runs": day(19).date()}})
    assert made.stats(day(30)).filter(state="live").height >= 50


@pytest.mark.parametrize(
    ("answer", "junk"),
    [({"status": 404}, True), ({"content_hash": "same"}, True), (None, False)],
    ids=["not found", "copies", "pages"],
)
def test_new_urls_are_worth_what_the_last_of_their_kind_turned_out_to_be(answer, junk):
    new = urls("a.example", 300, "new")
    made = planner(daily(A, 10, every=4), {"url": new}, reserves=NO_RESERVES)
    plans = carry_out(made, range(10, 13), 100, lambda url, _: url in new and answer)
    first_tries = len(set(plans[-1]) & set(new) - {*plans[0], *plans[1]})
    assert first_tries <= 10 if junk else first_tries >= 50


def test_new_pages_that_fit_the_budget_are_all_fetched():
    plan = planner(daily(A, 10, every=4), {"url": urls("a.example", 25, "new")}).plan(day(10), 30)
    assert plan.filter(lane="discovery").height == 25


@pytest.mark.parametrize("others_hashed", [False, True])
def test_a_page_with_no_hash_and_a_new_etag_each_time_is_fast_only_where_hashes_are_not_usual(others_hashed):
    others = [fetch(url, when, content=0 if others_hashed else None, etag="a") for url in A[:20] for when in range(20)]
    stats = planner(others + [fetch(PAGE, when, etag=str(when)) for when in range(20)]).stats(day(20))
    assert (stats.filter(url=PAGE)["change_rate"].item() < 0.05) == others_hashed
