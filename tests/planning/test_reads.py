"""Reads of listings, bought at the same price as visits."""

import numpy as np
import polars as pl
import pytest
from crawls import NO_RESERVES, Crawl, daily, day, fetch, frame, in_shards, planner, urls

CATEGORIES = {"lively": 0.1, "slow": 0.01, "dead": 0.0}
LISTING = "https://shop.example/c/{}".format


def shop(shown=1.0, credits=None, source=(), **settings):
    """Three categories of 40 products, all read and fetched daily for three weeks, beside a host with no listing."""
    rng, log, signals = np.random.default_rng(0), [], []
    for name, chance in (CATEGORIES | {"other": 0.1}).items():
        changed = rng.random((21, 40)) < chance
        versions, summaries = changed.cumsum(axis=0), (changed & (rng.random(changed.shape) < shown)).cumsum(axis=0)
        for (when, number), version in np.ndenumerate(versions):
            url = urls("shop.example" if name in CATEGORIES else "other.example", 40, name)[number]
            log.append(fetch(url, when + 0.01, content=version, credits=credits))
            if name in CATEGORIES:
                signals.append((url, day(when), LISTING(name), str(summaries[when, number])))
    sources = [{"url": LISTING(name), "items": "li", "in_plan": True, **dict(source)} for name in CATEGORIES]
    made = planner(log, sources=sources, **settings)
    made.observe(signals=pl.DataFrame(signals, ["url", "seen_at", "source", "summary_hash"], orient="row"))
    return made


def read(plan):
    return [url.rsplit("/")[-1] for url in plan.filter(lane="source")["url"]]


@pytest.mark.parametrize("shards", [1, 3])
def test_lively_listings_are_read_often_and_dead_ones_rarely(shards):
    made = in_shards(shop(), shards)
    assert read(made.plan(day(27), 12)) == ["lively"]
    assert read(made.plan(day(23), 12)) == ["lively", "slow"]
    assert "dead" in read(made.plan(day(90), 60))
    assert sorted(read(made.plan(day(21), 200))) == sorted(CATEGORIES)


def test_an_interval_that_the_user_set_holds():
    made = shop(source={"every": "2d"})
    assert [len(read(made.plan(day(when), 5))) for when in (21, 22)] == [0, 3]


def test_a_listing_costs_what_its_host_does():
    assert set(shop(credits=25).plan(day(22), "9999credits").filter(lane="source")["expected_cost"]) == {25}


def test_items_of_a_listing_that_is_the_record_are_only_audited():
    made = shop(source={"record": True}, reserves=NO_RESERVES | {"audit": 0.1})
    made.observe(pages=pl.DataFrame({"url": ["https://shop.example/lively/new"]}))
    made.observe(
        signals=pl.DataFrame(
            {
                "url": urls("shop.example", 40, "lively"),
                "seen_at": day(21),
                "source": LISTING("lively"),
                "summary_hash": "new",
            }
        )
    )
    assert set(made.plan(day(21.01), 200).filter(host="shop.example")["lane"]) == {"source", "audit", "discovery"}
    assert made.stats(day(21.01)).filter(page_type="/lively/*", state="live")["p_changed"].max() < 0.1


def test_a_target_buys_the_reads_of_the_record_and_of_a_new_source():
    assert "lively" in read(shop(source={"record": True}, target="90%").plan(day(26)))
    assert read(planner([], target="90%", sources=[{"url": LISTING("new"), "in_plan": True}]).plan(day(0))) == ["new"]


def test_an_honest_listings_first_sale_is_believed():
    made = shop()
    sale = {
        "url": urls("shop.example", 40, "lively"),
        "seen_at": day(21),
        "source": LISTING("lively"),
        "summary_hash": "-50%",
    }
    made.observe(signals=pl.DataFrame(sale))
    assert made.stats(day(21.01)).filter(page_type="/lively/*")["p_changed"].min() > 0.9


def test_a_listing_that_audits_contradict_is_no_longer_the_record(caplog):
    plan = shop(shown=0.3, source={"record": True}).plan(day(21), 200)
    assert plan.filter(page_type="/lively/*").height == 40
    assert f"{LISTING('lively')} shows only" in caplog.text


def test_reads_count_as_spend_and_their_pages_are_not_left_out(caplog):
    made = shop()
    made.observe(pages=pl.DataFrame({"url": [LISTING(name) for name in CATEGORIES]}))
    assert made.plan(day(21), 1000).height == 163
    assert "spends only" not in caplog.text
    plan = shop(min_gain=1e9).plan(day(21), 1000)
    assert len(read(plan)) == 3 and f"spends only {plan.height} of 1,000 requests" in caplog.text


def test_the_reserve_for_the_longest_unvisited_goes_where_no_source_watches():
    made = shop(reserves=NO_RESERVES | {"reestimate": 0.5})
    made.observe(frame(daily(urls("other.example", 40, "other"), [25])))
    dead = {"url": urls("shop.example", 40, "dead"), "source": LISTING("dead"), "summary_hash": "0"}
    before = made.plan(day(30), 40).filter(lane="reestimate")
    made.observe(signals=pl.DataFrame(dead | {"seen_at": day(29.9)}))
    after = made.plan(day(30), 40).filter(lane="reestimate")
    assert "/dead/*" in before["page_type"] and "/dead/*" not in after["page_type"]


EMPTY = [f"https://shop.example/c/empty-{number}" for number in range(10)]


@pytest.mark.parametrize("told", [False, True], ids=["never reported", "reported as empty"])
@pytest.mark.parametrize("home", [False, True])
def test_a_source_that_yields_nothing_is_read_less_and_less(tmp_path, home, told):
    pages, crawl = urls("shop.example", 200), Crawl(tmp_path)
    sources, log = [{"url": url, "items": "li", "in_plan": True} for url in EMPTY], daily(pages, 10, every=5)
    if home:
        crawl = Crawl(tmp_path, "".join(f'[[sources]]\nurl = "{url}"\nitems = "li"\nin_plan = true\n' for url in EMPTY))
        crawl.ingest(log)
    made, reads = planner(log, sources=sources), []
    for night in range(10, 16):
        plan = crawl.plan(night, 30) if home else made.plan(day(night), 30)
        reads.append(len(asked := plan.filter(lane="source")["url"]))
        rows = frame(daily(plan.filter(pl.col("lane") != "source")["url"], [night + 0.1], every=5))
        crawl.ingest(rows) if home else made.observe(rows)
        if told and len(asked):
            empty = pl.DataFrame({"source": asked, "url": None, "seen_at": day(night + 0.05)})
            assert not crawl.ingest(empty, "signals").failures if home else made.observe(signals=empty).is_empty()
    assert reads[0] == 10 and sum(reads[2:]) == 0
    assert len(read(crawl.plan(60, 300) if home else made.plan(day(60), 300))) == 10
    if home:
        assert crawl.query("SELECT count(*) FROM url_stats").item() == 200
        assert crawl.query("SELECT count(*) FROM reads WHERE complete AND entries = 0").item() == told * sum(reads)


def test_a_category_that_was_empty_is_read_again_even_when_money_is_short():
    made = planner(daily(urls("shop.example", 200), 10, every=5), sources=[{"url": EMPTY[0], "in_plan": True}])
    for when in (8, 9):
        made.observe(signals=pl.DataFrame({"source": EMPTY[:1], "url": None, "seen_at": day(when)}))
    assert [read(made.plan(day(when), 20)) for when in (10, 400)] == [[], ["empty-0"]]


def test_a_source_that_has_stopped_yielding_gives_way():
    made, asked = shop(), []
    for night in range(21, 33):
        asked.append("lively" in read(made.plan(day(night), 12)))
        made.observe(frame(daily(urls("other.example", 10, "other"), [night + 0.1], every=2)))
    assert 1 < sum(asked) <= 6
