import gzip
import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest
from filelock import FileLock
from loopback import HTTP_TOML, Page, Site, redirect
from source_files import index, rss, urlset

from recrawl.errors import RecrawlError, TransientError
from recrawl.sources import remote
from recrawl.steps import poll as step

OLD, NEW = "2025-03-01T10:00:00Z", "2025-03-02T10:00:00Z"


def sitemap(etag=None, **lastmods):
    return Page(urlset({f"https://shop.example/{name}": lastmod for name, lastmod in lastmods.items()}), etag=etag)


@pytest.fixture
def indexed(site, crawl):
    """An index of two children, read once."""
    site["/index.xml"] = Page(index({site.url("/1.xml"): OLD, site.url("/2.xml"): OLD}), etag='"i"')
    site["/1.xml"], site["/2.xml"] = sitemap('"1"', a=OLD, b=OLD), sitemap('"2"', c=OLD)
    crawl.use(site.url("/index.xml"))
    read = crawl.poll()
    assert (read["kind"], read["complete"], crawl.moved) == ("sitemapindex", True, ["a", "b", "c"])
    assert (read["requests"], read["bytes"]) == (len(site.requests), site.wire_bytes)
    site.requests.clear()


def test_only_what_moved_appeared_or_left_is_stored(site, crawl, indexed):
    site["/1.xml"] = sitemap('"1b"', a=NEW, d=None)
    read = crawl.poll()
    assert (crawl.moved, crawl.left, read["entries"], read["moved"], read["left"]) == (["a", "d"], ["b"], 3, 2, 1)
    assert crawl.signals()["source"].unique().to_list() == [site.url("/index.xml")]


def test_a_night_of_304s_is_a_complete_read_that_stores_no_signal(site, crawl, indexed):
    read = crawl.poll()
    assert [request.status for request in site.requests] == [404, 304, 304, 304]
    assert (read["complete"], read["entries"], len(crawl.signals())) == (True, 3, 3)


def test_children_are_asked_though_the_index_lags(site, crawl, indexed):
    site["/2.xml"] = sitemap('"2b"', c=NEW)
    crawl.poll()
    assert (crawl.moved, crawl.left) == (["c"], [])


def test_a_failed_child_shows_no_absence(site, crawl, indexed):
    site["/1.xml"], site["/2.xml"] = Page(status=500), sitemap(c=NEW)
    read = crawl.poll()
    assert (read["complete"], crawl.moved, crawl.left) == (False, ["c"], [])
    assert "1.xml: HTTP 500" in read["error"]


@pytest.mark.parametrize("answer", [Page(status=404), Page(status=500), "<html>Not here</html>", ""], ids=range(4))
def test_a_child_that_never_listed_anything_stops_holding_up_the_index(site, crawl, answer):
    site["/index.xml"] = index([site.url("/1.xml"), site.url("/dead.xml")])
    site["/1.xml"], site["/dead.xml"] = sitemap(a=OLD, b=OLD), answer
    crawl.use(site.url("/index.xml"))
    assert [crawl.poll()["complete"] for _ in range(2)] == [False, False]
    site["/1.xml"] = sitemap(a=OLD)
    assert (crawl.poll()["complete"], crawl.left) == (True, ["b"])
    assert "dead.xml" in crawl.polled.warnings[0]


@pytest.mark.parametrize(("answer", "left"), [(Page(status=410), ["c"]), ("<html>A robot?</html>", [])], ids=range(2))
def test_the_urls_of_a_child_leave_only_once_it_is_gone_for_good(site, crawl, indexed, answer, left):
    for page in (answer, site["/2.xml"], answer, answer):
        site["/2.xml"] = page
        crawl.poll()
        assert crawl.left == []
    assert (crawl.poll()["complete"], crawl.left) == (bool(left), left)


def test_an_etag_that_never_matches_gives_way_to_the_date(site, crawl):
    def apache(request):
        date = f"Mon, 0{len(lastmods)} Mar 2025 10:00:00 GMT"
        return Page(sitemap(**lastmods).body, last_modified=date, headers={"ETag": f'"{len(lastmods)}-gzip"'})

    site["/s.xml"], lastmods, statuses = apache, {}, []
    crawl.use(site.url("/s.xml"))
    for name in "aaabb":
        lastmods[name] = OLD
        assert crawl.poll()["entries"] == len(lastmods)
        statuses.append(site.requests[-1].status)
    assert statuses == [200, 200, 304, 200, 304]


def test_a_pause_outlasts_the_poll_that_met_it(site, crawl, indexed):
    site["/index.xml"] = Page(status=429, headers={"Retry-After": "600"})
    crawl.poll()
    assert ("asks for a pause" in crawl.poll(force=True)["error"], site.paths()) == (True, ["/index.xml"])


def test_a_cut_child_is_downloaded_again_though_its_etag_stands(site, crawl, indexed):
    whole = sitemap('"1b"', a=OLD, b=NEW)
    site["/1.xml"] = Page(whole.body[:-30], etag=whole.etag)
    assert (crawl.poll()["complete"], crawl.left) == (False, [])
    site["/1.xml"] = whole
    assert (crawl.poll()["complete"], crawl.moved) == (True, ["b"])


def test_a_url_that_changes_child_or_is_in_two_does_not_move(site, crawl, indexed):
    site["/1.xml"], site["/2.xml"] = sitemap('"1b"', a=OLD), sitemap(a="2020-01-01", b=OLD, c=OLD)
    for _ in range(2):
        assert (crawl.poll()["entries"], crawl.moved, crawl.left) == (3, [], [])


def test_a_sitemap_that_suddenly_lists_nothing_is_broken(site, crawl, indexed):
    site["/index.xml"] = urlset([])
    assert (crawl.poll()["error"], crawl.left) == ("it lists no URL", [])


def test_a_kill_before_the_commit_hides_no_move(site, crawl, indexed, monkeypatch):
    site["/2.xml"] = sitemap('"2b"', c=NEW)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(step, "ingest_batches", lambda *_: 1 / 0)
        crawl.poll()
    crawl.poll()
    assert (site.requests[-1].status, crawl.moved) == (304, ["c"])


def test_the_cache_can_be_lost_or_damaged(site, crawl, indexed):
    for file in (crawl.root / "cache").rglob("*.parquet"):
        file.write_bytes(file.read_bytes()[:40])
    assert (crawl.poll()["complete"], crawl.moved, crawl.left) == (True, [], [])
    shutil.rmtree(crawl.root / "cache")
    assert (crawl.poll()["complete"], crawl.moved, crawl.left) == (True, [], [])


def test_a_stuck_validator_is_found_out(site, crawl, indexed, monkeypatch):
    site["/2.xml"] = sitemap('"2"', c=NEW)
    monkeypatch.setattr(remote, "MAX_COPY_AGE", timedelta(0))
    crawl.poll()
    assert crawl.moved == ["c"]


def test_a_source_that_moved_for_good_is_still_asked_conditionally(site, crawl):
    site["/old.xml"], site["/new.xml"] = redirect("/new.xml"), sitemap('"1"', a=OLD)
    crawl.use(site.url("/old.xml"))
    crawl.poll()
    assert (crawl.poll()["entries"], site.requests[-1].status) == (1, 304)
    site["/old.xml"] = sitemap(a=NEW)
    del site["/new.xml"]
    assert (crawl.poll()["complete"], crawl.moved) == (True, ["a"])


def test_a_site_stands_for_the_sitemaps_in_its_robots_txt(site, crawl):
    site["/sitemap.xml"] = sitemap(a=OLD)
    crawl.use(site.url("/"))
    assert (crawl.poll()["complete"], crawl.moved) == (True, ["a"])

    site["/robots.txt"] = f"Sitemap: {site.url('/pages.txt.gz')}\nSitemap: /feed\n"
    site["/pages.txt.gz"] = Page(gzip.compress(b"https://shop.example/b\n"))
    site["/feed"] = rss({"https://shop.example/c": OLD})
    assert (crawl.poll()["complete"], crawl.moved, crawl.left) == (True, ["b", "c"], ["a"])
    site["/feed"] = rss({"https://shop.example/d": OLD})
    assert (crawl.poll()["complete"], crawl.moved, crawl.left) == (True, ["d"], [])


def test_entries_that_scroll_off_a_feed_have_not_left(site, crawl):
    crawl.use(site.url("/feed"))
    for name in "ab":
        site["/feed"] = rss({f"https://blog.example/{name}": OLD})
        assert (crawl.poll()["kind"], crawl.moved, crawl.left) == ("rss", [name], [])


def test_robots_txt_and_the_address_guard_are_obeyed(site, crawl):
    site["/robots.txt"], site["/s.xml"] = "User-agent: *\nDisallow: /s", sitemap(a=OLD)
    crawl.use(site.url("/s.xml"), more="")
    assert ("private address" in crawl.poll()["error"], site.requests) == (True, [])
    assert (crawl.poll(allow_private=True)["error"], site.paths()) == ("robots.txt forbids it", [])


def test_children_that_lead_back_to_the_index_end(site, crawl):
    site["/index.xml"] = index([site.url(path) for path in ("/index.xml", "/gone.xml", "/1.xml")])
    site["/gone.xml"], site["/1.xml"] = redirect("/index.xml"), sitemap(a=OLD)
    crawl.use(site.url("/index.xml"))
    assert (crawl.poll()["entries"], site.paths()) == (1, ["/index.xml", "/gone.xml", "/index.xml", "/1.xml"])
    assert "read already" in crawl.polled.warnings[0]


def test_a_child_on_another_site_is_read_only_if_the_user_names_it(site, crawl):
    with Site({"/1.xml": sitemap(a=OLD)}) as other:
        site["/index.xml"] = index([other.url("/1.xml")])
        crawl.use(site.url("/index.xml"))
        assert ("another site" in crawl.poll()["error"], other.requests) == (True, [])
        crawl.use(site.url("/index.xml"), more=f'{HTTP_TOML}[hosts."{other.host}"]')
        assert (crawl.poll()["complete"], crawl.moved) == (True, ["a"])


def test_limits_end_a_read_as_incomplete(site, crawl):
    site.update({f"/{depth}": index([site.url(f"/{depth + 1}")]) for depth in range(20)})
    site["/wide"] = index([site.url(f"/missing-{number}") for number in range(100)])
    site["/slow"] = Page(sitemap(a=OLD).body, drip_seconds=0.05)
    for source, error, requests in [
        (site.url("/0"), "nested more than 5 deep", 6),
        ({"url": site.url("/wide"), "max_files": 50}, "more than 50 files", 1),
        (site.url("/wide"), "gave up after 20 files", 21),
        ({"url": site.url("/slow"), "max_time": "500ms"}, "not read within 0.5 s", 1),
    ]:
        site.requests.clear()
        crawl.use(source)
        assert error in crawl.poll()["error"]
        assert len(site.paths()) == requests


def test_local_files_cost_nothing_and_children_are_found_beside_their_index(crawl):
    (crawl.root / "index.xml").write_text(index(["https://shop.example/maps/one.xml.gz"]))
    crawl.use("index.xml")
    assert "1 of the files that it links to" in crawl.poll()["error"]
    (crawl.root / "one.xml.gz").write_bytes(gzip.compress(sitemap(a=OLD).body.encode()))
    read = crawl.poll()
    assert (read["source"], read["complete"], read["requests"], crawl.moved) == ("index.xml", True, 0, ["a"])


def test_sources_that_are_not_due_are_skipped(site, crawl):
    site["/s.xml"] = sitemap(a=OLD)
    crawl.use({"url": site.url("/s.xml"), "every": "6h"}, {"url": site.url("/theirs.xml"), "in_plan": True})
    assert crawl.poll()["complete"]
    assert (crawl.poll(), len(crawl.polled.skipped)) == (None, 2)
    assert crawl.poll(force=True)["complete"]
    assert site.paths() == ["/s.xml", "/s.xml"]


def test_one_poll_at_a_time(crawl, indexed):
    with FileLock(crawl.root / "cache/sources.lock"), pytest.raises(TransientError, match="another poll"):
        crawl.poll()


def test_a_source_is_set_once(crawl):
    with pytest.raises(RecrawlError, match="set twice"):
        crawl.use("a.xml", "a.xml")


def test_the_commands_report_a_broken_source_and_go_on(site, crawl, cli):
    site["/s.xml"] = sitemap(a=OLD)
    crawl.use(site.url("/missing.xml"), "missing.xml", site.url("/s.xml"))
    result = cli("poll", "--home", crawl.root)
    assert "read 1 of 3 sources in full" in result.stdout
    assert "HTTP 404" in result.stderr and "missing.xml: not read in full: no files found" in result.stderr

    assert "--allow-private" in cli("peek", site.url("/s.xml"), ok=False).stderr
    found = json.loads(cli("peek", site.url("/s.xml"), "--allow-private", "--json").stdout)
    assert (found["kind"], found["entries"]) == ("urlset", [{"url": "https://shop.example/a", "lastmod": OLD}])


def night(day):
    return f"2025-04-{day:02}T10:00:00Z"


def publish(site, stamp, lastmod, dead=OLD):
    """An index of a lively child and a dead one."""
    site["/index.xml"] = index({site.url("/1.xml"): stamp, site.url("/2.xml"): OLD})
    site["/1.xml"], site["/2.xml"] = sitemap(a=lastmod), sitemap(b=dead)
    site.requests.clear()


@pytest.fixture
def trusted(site, crawl):
    crawl.use(site.url("/index.xml"))
    for day in range(1, 5):
        publish(site, night(day), night(day))
        crawl.poll()
    assert site.paths() == ["/index.xml", "/1.xml", "/2.xml"]


def test_an_index_that_has_been_right_answers_for_its_unmoved_children(site, crawl, trusted):
    publish(site, night(5), night(5))
    read = crawl.poll()
    assert (site.paths(), crawl.moved, crawl.left) == (["/index.xml", "/1.xml"], ["a"], [])
    assert (read["complete"], read["entries"]) == (True, 2)

    # A lastmod of today may yet stand for another change.
    today = f"{datetime.now(UTC):%F}"
    for day in (6, 7):
        publish(site, today, night(day))
        crawl.poll()
        assert (site.paths(), crawl.moved) == (["/index.xml", "/1.xml"], ["a"])


@pytest.mark.parametrize("how", ["forced", "weekly"])
def test_an_index_that_hid_a_change_is_trusted_no_more(site, crawl, trusted, monkeypatch, how):
    publish(site, night(4), night(4), dead=NEW)
    with monkeypatch.context() as patch:
        patch.setattr(remote, "MAX_COPY_AGE", timedelta(days=how == "forced"))
        crawl.poll(force=how == "forced")
    assert crawl.moved == ["b"]
    publish(site, night(5), night(5), dead=NEW)
    crawl.poll()
    assert site.paths() == ["/index.xml", "/1.xml", "/2.xml"]


def test_children_that_a_pattern_fits_are_sources_of_their_own(site, crawl):
    one, two, root = (site.url(path) for path in ("/maps/1.xml", "/maps/2.xml", "/index.xml"))
    site["/index.xml"] = index([one, two, site.url("/rest.xml")])
    site["/maps/1.xml"], site["/maps/2.xml"], site["/rest.xml"] = sitemap(a=OLD), sitemap(b=OLD), sitemap(c=OLD)
    crawl.use(root, {"match": site.url("/maps/*"), "every": "1h"})
    crawl.poll()
    assert crawl.polled.reads.select("source", "complete").rows() == [(root, True), (one, True), (two, True)]
    assert (len(site.paths()), crawl.polled.warnings) == (4, ())
    assert crawl.signals().filter(url="https://shop.example/b")["source"].to_list() == [two]

    site["/index.xml"] = index([one, site.url("/rest.xml")])
    site.requests.clear()
    crawl.poll()
    assert (site.paths(), crawl.left) == (["/index.xml", "/rest.xml"], ["2.xml"])
    crawl.poll(force=True)
    assert crawl.polled.reads["source"].to_list() == [root, one]
