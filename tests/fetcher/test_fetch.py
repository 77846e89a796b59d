import hashlib
import json
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from loopback import Page, redirect
from plans import logged, make_home, write_plan

from recrawl import RecrawlError, hash_record
from recrawl.errors import TransientError
from recrawl.fetcher.journal import open_journal
from recrawl.fetcher.run import fetch_plan
from recrawl.web.pauses import Pauses

DATE = "Mon, 03 Mar 2025 10:00:00 GMT"


def pages(site, count, page="<p>text</p>"):
    site |= {f"/{n}": page for n in range(count)}
    return [site.url(f"/{n}") for n in range(count)]


def test_a_download_and_a_304_are_logged(site, fetch):
    page = Page("<p>text</p>", etag='"1"', last_modified=DATE, headers={"Cache-Control": "max-age=5"})
    a, b, c = pages(site, 3, page)
    summary, home = fetch([a, {"url": b, "if_none_match": '"1"'}, {"url": c, "if_modified_since": DATE}])
    log = logged(home)
    assert [(log[url]["status"], log[url]["conditional"]) for url in (a, b, c)] == [(200, False), *[(304, True)] * 2]
    assert (log[a]["content_hash"], log[a]["extractor"], log[a]["error"]) == hash_record(page.body)
    assert (log[a]["etag"], log[a]["last_modified"], log[a]["cache_control"]) == ('"1"', DATE, "max-age=5")
    assert log[a]["plan_id"] == "plan-1"
    assert summary.outcomes == {"downloaded": 1, "not modified": 2}
    assert sum(row["bytes"] for row in log.values()) < summary.bytes == site.wire_bytes


def test_visits_go_in_rank_order_across_hosts(site, other, fetch):
    first, second = pages(site, 4), pages(other, 2)
    urls = [*first[:2], second[0], *first[2:], second[1]]
    fetch([{"url": url, "rank": rank} for rank, url in reversed(list(enumerate(urls)))], "[fetch]\nconcurrency = 1")
    seen = sorted((request.at, each.url(request.path)) for each in (site, other) for request in each.requests)
    assert [url for _, url in seen if "robots" not in url] == urls


def test_a_host_may_have_several_connections(site, fetch):
    together = threading.Barrier(3, timeout=10)
    summary, _ = fetch(pages(site, 6, lambda _: f"<p>{together.wait()}</p>"), "host_connections = 3")
    assert summary.outcomes == {"downloaded": 6}


def test_redirects_are_logged_by_their_kind(site, fetch):
    site |= {
        "/moved": redirect("/again"),
        "/again": redirect("/new", 308),
        "/new": Page("<p>new</p>", etag='"n"'),
        "/lent": redirect("/new", 302),
        "/loop": redirect("/loop2"),
        "/loop2": redirect("/loop"),
        "/api": redirect("/new"),
    }
    visits = [{"url": site.url("/moved"), "if_none_match": '"n"'}, *map(site.url, ("/lent", "/loop", "/new"))]
    summary, home = fetch([*visits, {"url": site.url("/page"), "fetch_url": site.url("/api")}])
    columns = ("status", "location", "final_url", "etag", "error")
    new = site.url("/new")
    assert {url.split("/")[-1]: tuple(row[name] for name in columns) for url, row in logged(home).items()} == {
        "moved": (301, site.url("/again"), None, None, None),
        "again": (308, new, None, None, None),
        "new": (200, None, None, '"n"', None),
        "lent": (200, None, new, None, None),
        "loop": (301, None, None, None, "a redirect loop"),
        "page": (200, None, None, None, None),
    }
    assert summary.left["done"] == 1


def test_failures_are_logged_with_no_hash(site, fetch):
    site |= {
        "/robots.txt": "User-agent: *\nDisallow: /private",
        "/slow": Page("x" * 500, drip_seconds=0.05),
        "/large": "x" * 2000,
        "/captcha": "<h1>Are you a robot?</h1>",
        "/unasked": Page(status=304),
    }
    settings = 'timeout = "1s"\n[fetch]\nmax_body = "1kB"\n[fetch.extract.product]\ncss = ".price"'
    expected = {
        "/private": (None, "robots.txt forbids it"),
        "/slow": (200, "timed out after 1 s"),
        "/large": (200, "the body is over 1 kB"),
        "/captcha": (200, "extraction failed: none of the fields was found"),
        "/unasked": (None, "a 304 to a request that had no validator"),
        "/missing": (404, None),
    }
    summary, home = fetch([{"url": site.url(path), "page_type": "product"} for path in expected], settings, budget=5)
    found = {url: (row["status"], row["error"], row["content_hash"]) for url, row in logged(home).items()}
    assert found == {site.url(path): (*outcome, None) for path, outcome in expected.items()}
    assert (summary.spent, "/private" in site.paths()) == (5, False)


def test_what_is_not_ours_is_left_with_its_share_of_the_budget(site, fetch):
    a, b, *rest = pages(site, 5)
    others = [{"url": a, "render": True, "expected_cost": 1}, {"url": b, "lane": "source", "expected_cost": 1}]
    summary, _ = fetch([*others, *rest], budget=4)
    assert (site.paths(), +summary.left) == (["/2", "/3"], {"browser": 1, "source": 1, "budget": 1})


def test_not_before_is_kept_and_holds_up_nothing_else(site, fetch):
    a, b, c = pages(site, 3)
    soon = datetime.now(UTC) + timedelta(seconds=1.5)
    summary, home = fetch([{"url": a, "not_before": soon + timedelta(hours=1)}, {"url": b, "not_before": soon}, c])
    assert (sorted(site.paths()), summary.left["not due"]) == (["/1", "/2"], 1)
    assert logged(home)[b]["fetched_at"] >= soon


def test_a_hosts_own_delay_is_waited_out_however_long(site, fetch):
    now = datetime.now(UTC)
    visits = [{"url": url, "not_before": now + n * timedelta(seconds=0.6)} for n, url in enumerate(pages(site, 4))]
    fetch(visits, '[fetch]\nmax_wait = "0s"\n[hosts."*"]\ndelay = "0.6s"')
    assert site.paths() == ["/0", "/1", "/2", "/3"]


def test_a_long_pause_is_waited_out_while_other_hosts_are_at_work(site, other, fetch):
    urls = pages(site, 2)
    site["/0"] = Page(status=429, headers={"Retry-After": "0.5"})
    fetch([*urls, *pages(other, 1, Page("x" * 30, drip_seconds=0.05))], '[fetch]\nmax_wait = "0s"')
    assert site.paths() == ["/0", "/1"]
    assert site.requests[2].at - site.requests[1].at >= 0.5


def test_a_host_that_throttles_is_parked_for_later_runs_too(site, other, fetch):
    urls = pages(site, 3, Page(status=429, headers={"Retry-After": "600"})) + pages(other, 2)
    for _ in range(2):
        summary, home = fetch(urls)
        assert (site.paths(), other.paths(), summary.left["parked"]) == (["/0"], ["/0", "/1"], 2)
    assert logged(home)[urls[0]]["retry_after"] == "600"


@pytest.mark.parametrize(("ahead", "scale", "pause"), [(600, 1, 600), (600, 1000, 600), (-5, 1, 0), (1e8, 1, 86_400)])
def test_a_unix_time_is_no_number_of_seconds_and_a_pause_is_capped(site, fetch, ahead, scale, pause):
    until = int((datetime.now(UTC).timestamp() + ahead) * scale)
    _, home = fetch(pages(site, 1, Page(status=429, headers={"Retry-After": str(until)})))
    assert Pauses(home.root).seconds_left(site.host) == pytest.approx(pause, abs=60)


@pytest.mark.parametrize("way", ["redirect", "fetch_url"])
def test_a_pause_binds_the_host_that_asked_for_it(site, other, fetch, way):
    (busy, spared), (first, *rest) = pages(other, 2, Page(status=429, headers={"Retry-After": "600"})), pages(site, 3)
    site["/0"] = redirect(busy, 302)
    _, home = fetch([{"url": first, "fetch_url": busy if way == "fetch_url" else None}, *rest])
    assert [logged(home)[url]["status"] for url in (first, *rest)] == [429, 200, 200]
    asker = busy if way == "redirect" else other.url("/")  # a `fetch_url` may hold a key
    assert (logged(home)[first]["final_url"], logged(home)[first]["retry_after"]) == (asker, "600")
    assert (fetch([spared])[0].left["parked"], other.paths()) == (1, ["/0"])


def test_a_host_that_keeps_throttling_is_left(site, fetch):
    summary, _ = fetch(pages(site, 9, Page(status=429, headers={"Retry-After": "0"})))
    assert (len(site.paths()), summary.left["parked"]) == (3, 6)


def test_an_unreachable_robots_txt_is_a_failure_of_the_host(site, fetch):
    site["/robots.txt"] = Page(status=503)
    summary, home = fetch(pages(site, 3))
    assert (site.paths(), summary.left["unreachable"]) == ([], 2)
    assert [row["error"] for row in logged(home).values()] == [
        "could not read robots.txt: HTTP 503 Service Unavailable"
    ]


def test_redirects_count_against_a_budget_of_requests_in_every_run(site, fetch):
    urls = pages(site, 4, redirect("/end", 302))
    for _ in range(2):
        summary, _ = fetch(urls, budget=5)
        assert (len(site.paths()), summary.spent, summary.left["budget"]) == (5, 5, 1)


def test_a_budget_of_bytes_stops_on_what_was_really_used(site, fetch):
    visits = [{"url": url, "expected_cost": 1000} for url in pages(site, 10, "x" * 3000)]
    summary, _ = fetch(visits, budget=10_500, unit="bytes")
    assert (len(site.paths()), summary.spent) == (3, site.wire_bytes)


@pytest.mark.parametrize(("also", "paths"), [("", ["/missing", "/0"]), ("also_billed = []", ["/missing", "/0", "/1"])])
def test_credits_pay_for_what_the_vendor_bills(site, fetch, also, paths):
    visits = [site.url("/missing"), *pages(site, 5)]
    summary, _ = fetch(visits, f"[costs]\ncredits = 5\n{also}", budget=12, unit="credits")
    assert (site.paths(), summary.spent) == (paths, 10)


@pytest.mark.parametrize(("price", "fetched"), [(5, 2), (0.5, 6)])
def test_a_stated_price_holds_the_budget(site, fetch, price, fetched):
    summary, _ = fetch(
        pages(site, 6), f'[hosts."{site.host}"]\ncredits = {price}', budget=2 * price + 2, unit="credits"
    )
    assert (len(site.paths()), summary.spent) == (fetched, fetched * price)


def test_the_charge_in_a_header_is_logged_and_holds_the_budget(site, fetch):
    urls = pages(site, 6, Page("<p>text</p>", headers={"x-cost": "25"}))
    site["/0"] = Page(status=302, headers={"Location": "/5", "X-Cost": "2.5"})
    site["/1"], site["/2"] = Page(status=500, headers={"X-Cost": "10"}), Page("<p>text</p>", headers={"X-Cost": "n/a"})
    for _ in range(2):
        summary, home = fetch(urls, '[fetch]\ncredits_header = "X-Cost"', budget=80, unit="credits")
        assert ([row["credits"] for row in logged(home).values()], summary.spent) == ([27.5, 10, None, 25], 63.5)


def test_a_header_that_never_comes_and_pages_that_hash_alike_are_pointed_out(site, fetch):
    alike, no_charge = fetch(pages(site, 5), '[fetch]\ncredits_header = "X-Cost"')[0].warnings
    assert f"{site.host}: 5 pages have the same hash" in alike and "X-Cost" in no_charge


def test_a_kept_body_outlives_a_304_and_a_failure(site, fetch, tmp_path):
    (url,) = pages(site, 1, Page("<p>one</p>", etag='"1"', gzipped=True))
    name = hashlib.md5(url.encode()).hexdigest()
    body = tmp_path / "bodies" / name[:2] / f"{name}.body"
    for cycle in range(3):
        if cycle == 2:
            site["/0"] = Page("<p>two</p>", etag='"2"', cut_at=3)
        fetch([{"url": url, "if_none_match": '"1"'}], "[fetch]\nkeep_bodies = true", plan_id=f"plan-{cycle}")
        assert body.read_text() == "<p>one</p>"
    # With no body kept yet, the first visit could not settle for a 304.
    assert [request.status for request in site.requests if request.path == "/0"] == [200, 304, 200]
    assert json.loads(body.with_suffix(".json").read_text())["url"] == url


def test_after_a_kill_nothing_logged_is_lost_or_repeated(site, cli, tmp_path):
    urls, reached, killed = pages(site, 8), threading.Event(), threading.Event()
    site["/5"] = lambda _: (reached.set(), killed.wait(60), "<p>text</p>")[-1]
    home, plan = make_home(tmp_path), write_plan(tmp_path / "plan.parquet", urls, budget=8)
    with subprocess.Popen([sys.executable, "-m", "recrawl", "fetch", plan], cwd=tmp_path) as process:
        assert reached.wait(60)
        process.kill()
    killed.set()
    with (tmp_path / "fetching" / "journal.jsonl").open("a") as journal:
        journal.write('\n{"rows": [{"url": "torn')

    assert "5 already fetched" in cli("fetch", plan).stdout
    assert site.paths() == [f"/{n}" for n in (0, 1, 2, 3, 4, 5, 5, 6, 7)]
    assert sorted(type(home).open(tmp_path).scan("fetches").collect()["url"]) == urls


def test_one_fetcher_at_a_time(site, tmp_path):
    home = make_home(tmp_path)
    with open_journal(home), pytest.raises(TransientError, match="another `recrawl fetch`"):
        fetch_plan(home, write_plan(tmp_path / "plan.parquet", pages(site, 1)))
    assert site.requests == []


def test_private_addresses_need_the_flag_and_secrets_stay_out_of_the_home(site, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret")
    (tmp_path / "recrawl.toml").write_text(f'[http.host_headers."{site.host}"]\nAuthorization = "${{TOKEN}}"')
    plan = write_plan(tmp_path / "plan.parquet", pages(site, 2))
    assert "--allow-private" in cli("fetch", plan, ok=False).stderr
    assert site.requests == []
    assert "2 downloaded" in cli("fetch", plan, "--allow-private").stdout
    assert site.requests[-1].headers["Authorization"] == "s3cret"
    assert "s3cret" not in str(logged(make_home(tmp_path))) + (tmp_path / "fetching" / "journal.jsonl").read_text()


def test_fields_for_a_page_type_that_no_visit_has_are_pointed_out(site, fetch):
    summary, _ = fetch([{"url": site.url(), "page_type": "product"}], '[fetch.extract.products]\ncss = "p"')
    assert "did you mean 'product'" in summary.warnings[0]


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda _: None, "no plan at"),
        (lambda path: path.write_text("url\nhttps://shop.example/"), "is not a plan"),
        (lambda path: pl.DataFrame({"url": ["https://shop.example/"]}).write_parquet(path), "needs the columns"),
        (lambda path: write_plan(path, ["file:///notes.txt"]), "row 1 is not an HTTP"),
        (lambda path: write_plan(path, [], budget=1, unit="pounds"), "budget"),
    ],
)
def test_what_is_no_plan_is_refused(tmp_path, write, message):
    write(tmp_path / "plan.parquet")
    with pytest.raises(RecrawlError, match=message):
        fetch_plan(make_home(tmp_path), tmp_path / "plan.parquet")


def test_an_empty_plan_is_no_error(fetch):
    assert fetch([], budget=0)[0].lines()[0] == "Made 0 of 0 visits."


def test_a_selector_that_finds_nothing_on_any_page_is_pointed_out(site, fetch):
    site |= {f"/{n}": f"<b class=price>{n}</b>" for n in range(5)}
    summary, _ = fetch([*map(site.url, site)], '[fetch.extract."*"]\ncss = [".price", ".stok"]')
    assert summary.warnings == ["fetch.extract.*: '.stok' is in none of 5 pages"]


def test_so_is_one_that_is_to_be_ignored_or_watched(site, fetch):
    site |= {f"/{n}": f"<p>Page {n}</p>" + "<b class=clock>12:00</b><i class=stock>7</i>" * (n == 3) for n in range(5)}
    settings = '[fetch.extract."*"]\nignore = [".clock", ".clok"]\nwatch = [".stock", ".stok"]'
    assert fetch([*map(site.url, site)], settings)[0].warnings == [
        "fetch.extract.*.ignore: '.clok' is in none of 5 pages",
        "fetch.extract.*.watch: '.stok' is in none of 5 pages",
    ]
