"""An address is enough: sitemaps and feeds are found, and links are followed."""

import shutil

import polars as pl
import pytest
from bodies import START, prose
from loopback import Page, redirect
from source_files import urlset

import recrawl

XML = "application/xml"


def page(name, *links, head="", menu=()):
    def anchors(some):
        return "".join(each if each.startswith("<") else f'<li><a href="{each}">More</a></li>' for each in some)

    return f"<head>{head}</head><nav>{anchors(menu)}</nav><main><h1>{name}</h1>{prose(name)}{anchors(links)}</main>"


def manual(site, under="/docs/"):
    site[under] = page("start", "a", "b", menu=["/blog/"])
    site.update({f"{under}{name}": page(name, *links) for name, links in {"a": ["c"], "b": [], "c": ["./"]}.items()})
    return {under + name for name in ("", "a", "b", "c")}


def feed(*urls):
    items = "".join(f"<item><link>{url}</link></item>" for url in urls)
    return Page(f"<rss><channel>{items}</channel></rss>", content_type=XML)


@pytest.mark.parametrize("address", ["/docs/", "/docs", "/docs/index.html"])
def test_links_are_followed_under_an_address_that_has_no_sitemap(site, watcher, address):
    pages = manual(site)
    site.update({"/docs": redirect("/docs/"), "/docs/index.html": redirect("/docs/")})
    watcher.use(address).night()
    assert "found no sitemap, and no feed. Its links are followed" in watcher.polled.stdout
    watcher.night()
    assert {path for path, state in watcher.states().items() if state == "live"} == pages
    assert "/blog/" not in site.paths()
    assert watcher.query("SELECT found_on FROM links WHERE url LIKE '%/c'").item() == site.url("/docs/a")


@pytest.mark.parametrize("place", ["/docs/sitemap.xml", "/sitemap.xml", "/named.xml", "/announced.xml"])
def test_a_sitemap_is_found_and_only_its_part_under_the_address_counts(site, watcher, place):
    manual(site)
    site["/docs/"] = page("start", "a", "b", head='<link rel="sitemap" href="/announced.xml">')
    site[place] = Page(urlset([site.url("/docs/a"), site.url("/shop/x")]), content_type=XML)
    if place == "/named.xml":
        site["/robots.txt"] = Page(f"Sitemap: {site.url(place)}", content_type="text/plain")
    assert watcher.use("/docs/").night() == ["/docs/a"]
    assert f"found the sitemap {site.url(place)}" in watcher.polled.stdout
    assert site.paths().count(place) == 1


def test_beside_a_sitemap_links_are_counted_and_followed_once_the_user_says_so(site, watcher):
    pages = manual(site)
    site["/docs/sitemap.xml"] = Page(urlset([site.url("/docs/"), site.url("/docs/a")]), content_type=XML)
    watcher.use("/docs/").night()
    assert set(watcher.night()) == {"/docs/", "/docs/a"}
    assert "lead to 2 URLs in no sitemap" in watcher.planned.stdout
    assert "only a link names it" in watcher.cli("explain", site.url("/docs/c")).stdout
    assert set(watcher.use("/docs/", "follow_links = true").night()) == pages


def test_an_announced_feed_is_read_and_a_broken_one_is_not_kept(site, watcher):
    announce = '<link rel="alternate" type="application/rss+xml" href="{}">'
    site["/"] = page("start", head=announce.format("/feed") + announce.format("/lost"))
    site["/feed"], site["/story"] = feed(site.url("/story")), page("story")
    assert set(watcher.use().night()) == {"/", "/story"}
    assert f"the feed {site.url('/feed')}. Its links" in watcher.polled.stdout
    assert not watcher.polled.stderr


def test_a_feed_that_turns_into_a_page_is_broken_and_no_site(site, watcher):
    site["/news/"] = feed(site.url("/story"))
    watcher.use("/news/", 'every = "1h"').night()
    site["/news/"] = page("maintenance", "status")
    assert "/news/status" not in watcher.night()
    assert "not read in full" in watcher.polled.stderr


def test_a_sitemap_that_fails_does_not_set_off_a_crawl(site, watcher):
    manual(site, "/")
    site["/sitemap.xml"] = Page(urlset([site.url("/")]), content_type=XML)
    watcher.use("/", 'every = "1h"').night()
    site["/sitemap.xml"] = Page(status=500)
    assert watcher.night() + watcher.night(after=100) == ["/", "/"]


def test_what_may_not_be_followed_is_never_asked_for(site, watcher):
    links = ["ok", "quiet", "header", "private/x", "old/x", "out", "logo.png", "all.tar.gz", "mailto:a@b.example"]
    site["/docs/"] = page("start", *links, '<a rel="ugc NOFOLLOW" href="no1">x</a>', "/docs2/x")
    site["/docs/ok"], site["/docs/out"] = page("ok"), redirect("/elsewhere")
    site["/docs/quiet"] = page("quiet", "no2", head='<meta name="ROBOTS" content="index, nofollow">')
    site["/docs/header"] = Page(page("header", "no3"), headers={"X-Robots-Tag": "none"})
    site["/robots.txt"] = Page("User-agent: *\nDisallow: /docs/private", content_type="text/plain")
    watcher.use("/docs/", settings='[[rules]]\nmatch = "/docs/old/*"\nexclude = true')
    asked = {path for _ in range(3) for path in watcher.night()}
    assert asked == {f"/docs/{name}" for name in ("", "ok", "quiet", "header", "out")}


def test_broken_links_wait_behind_the_pages_that_may_be_stale(site, watcher):
    names = [f"p{n}" for n in range(20)]
    site["/"] = page("start", *names, *(f"lost{n}" for n in range(20)))
    site.update({f"/{name}": page(name) for name in names})
    assert len(watcher.use().night()) == 41
    later = [path for _ in range(3) for path in watcher.night(budget=6, after=3)]
    assert later and not [path for path in later if "lost" in path]
    site["/lost7"] = page("mended")
    assert "/lost7" in watcher.night(after=100)


def calendar(name, month):
    links = "".join(f'<a href="{name(month + step)}">{step}</a>' for step in (-12, -1, 1, 12))
    return f"<main><h1>Month {month}</h1><p>No events in month {month}.</p>{links}</main>"


def facets(chosen):
    more = (sorted({*chosen, each}) for each in "abcdefgh" if each not in chosen)
    links = "".join(f'<a href="/search?f={"".join(each)}">{each}</a>' for each in more)
    return f"<main><h1>Results for {chosen}</h1>{prose('item', 8 - len(chosen))}{links}</main>"


@pytest.mark.parametrize("trap", ["query", "path", "facets"])
def test_a_trap_starves_while_real_pages_are_found(site, watcher, trap):
    name = {"query": "/cal?m={}", "path": "/cal/{}/", "facets": "/search?f="}[trap].format
    site.update({name(month): calendar(name, month) for month in range(400, 600)})
    if trap == "facets":
        subsets = ("".join(each for bit, each in enumerate("abcdefgh") if number >> bit & 1) for number in range(256))
        site.update({f"/search?f={each}": facets(each) for each in subsets})
    chain = [f"/p/{n}" for n in range(30)]
    site.update({path: page(path, *chain[n + 1 : n + 6], menu=[name(500)]) for n, path in enumerate(["/", *chain], -1)})
    watcher.use()
    asked = [path for _ in range(8) for path in watcher.night(60)]
    assert set(chain) <= set(asked)
    assert len({path for path in asked if path.startswith(("/cal", "/search"))}) <= 15
    assert "left alone, as their like brought nothing new" in watcher.planned.stdout


@pytest.mark.parametrize("text", ["Page {n}.", "Wind: {wind} knots."])
def test_pages_that_say_little_are_no_trap(site, watcher, text):
    for n in range(40):
        links = "".join(f'<a href="/?n={3 * n + step}">More</a>' for step in (1, 2, 3) if 3 * n + step < 40)
        site[f"/?n={n}" if n else "/"] = f"<h1>Page {n}</h1><p>{text.format(n=n, wind=100 + n)}</p>{links}"
    watcher.use()
    assert {path for _ in range(3) for path in watcher.night()} == site.keys()


def test_bare_lists_of_links_are_followed_for_as_long_as_they_lead_to_pages(site, watcher):
    for n in range(7):
        site[f"/?page={n}" if n else "/"] = f'<a href="/p/{n}">Item</a><a href="/?page={n + 1}">Next</a>'
        site[f"/p/{n}"] = page(n)
    watcher.use()
    assert {f"/p/{n}" for n in range(7)} <= {path for _ in range(8) for path in watcher.night()}


def test_a_first_run_goes_on_to_what_it_finds_for_as_long_as_the_budget_lasts(site, watcher, cli):
    site.update({f"/{n or ''}": page(n, f"/{2 * n + 1}", f"/{2 * n + 2}") for n in range(64)})
    watcher.use()
    assert "Going on to" in cli("run", "--fetch", "--budget", 25).stdout
    fetched = watcher.query("SELECT url FROM fetches")["url"]
    assert fetched.is_unique().all()
    assert 20 <= len(fetched) <= 25 - watcher.query("SELECT sum(requests) FROM reads").item()


def test_a_crawl_goes_on_after_all_that_is_derived_was_deleted(site, watcher):
    pages = manual(site, "/")
    watcher.use().night()
    watcher.cli("plan", "--budget", 9)
    for command in (["fetch"], ["poll", "--force"]):
        shutil.rmtree(watcher.root / "derived")
        watcher.cli(*command)
    assert pages <= set(watcher.night())


def logged(nights):
    """Each night, both pages change and one of them brings a new link."""
    for night in range(nights):
        for name, link in (("hub", f"new{night}"), ("leaf", "hub")):
            body = page(f"{name}{night}", link, "https://b.example/")
            yield {"url": f"https://a.example/{name}", "fetched_at": START.replace(day=2 + night), "body": body}


SOURCE = {"url": "https://a.example/", "follow_links": True}


def test_logged_bodies_give_links_and_a_page_that_brings_them_is_worth_more(tmp_path):
    rows = pl.DataFrame(logged(6)).with_columns(status=200)
    planner = recrawl.Planner(recrawl.Settings(sources=[SOURCE]))
    planner.observe(rows)
    (tmp_path / "recrawl.toml").write_text('[[sources]]\nurl = "https://a.example/"\nfollow_links = true')
    (home := recrawl.Home(tmp_path)).ingest(rows)
    plan = planner.plan(START.replace(day=12), 20)
    assert plan.drop("plan_id").equals(home.plan(START.replace(day=12), 20).drop("plan_id"))
    priority = {url.rpartition("/")[2]: each for url, each in plan.select("url", "priority").rows()}
    assert priority.keys() == {"hub", "leaf", *(f"new{night}" for night in range(6))}
    assert priority["hub"] > 1.5 * priority["leaf"]


@pytest.mark.parametrize("removal", [("forget", "log.parquet"), ("forget", "--match", "a.example/new*")])
def test_links_leave_with_their_log_or_their_target(tmp_path, cli, removal):
    (tmp_path / "recrawl.toml").write_text('[[sources]]\nurl = "https://a.example/"\nfollow_links = true')
    pl.DataFrame(logged(2)).with_columns(status=200).write_parquet(tmp_path / "log.parquet")
    cli("ingest", "log.parquet")
    cli(*removal)
    home = recrawl.Home(tmp_path)
    assert not home.plan(budget=10)["url"].str.contains("new").any()
    assert home.query("FROM links WHERE url LIKE '%new%'").is_empty()


def test_a_page_is_dropped_from_an_index_for_as_long_as_it_may_not_be_there(site, watcher):
    manual(site, "/")
    for _ in range(2):
        watcher.use().night()
    pages = dict(site)
    site["/a"] = page("a", "c", head='<meta name="robots" content="noindex">')
    site["/robots.txt"] = Page("User-agent: *\nDisallow: /b", content_type="text/plain")
    for _ in range(2):
        watcher.use(settings='[[rules]]\nmatch = "/c"\nexclude = true').night()
    assert watcher.states() == {"/": "live", "/a": "noindex", "/b": "forbidden", "/c": "excluded"}
    assert watcher.query("SELECT url FROM documents").rows() == [(site.url("/"),)]
    watcher.cli("rebuild")
    assert watcher.query("SELECT count(*) FROM changes WHERE kind <> 'new'").item() == 3

    site.update(pages)
    del site["/robots.txt"]
    watcher.use().night(after=100)
    assert set(watcher.states().values()) == {"live"}
    assert watcher.query("SELECT count(*) FROM documents").item() == 4


@pytest.mark.parametrize("at_a_time", [1, 99])
def test_noindex_counts_from_the_first_fetch_unless_the_site_is_private(tmp_path, at_a_time):
    def fetch(night, address, head):
        body = page(address, f"<p>Edit {night}</p>", head=f'<meta name="robots" content="{head}">')
        return {"url": f"https://{address}", "fetched_at": START.replace(day=2 + night), "body": body, "status": 200}

    tags = {"open.example/search": "noindex", "open.example/a": "all", "open.example/b": "all"}
    tags |= {"wiki.example/a": "noindex", "wiki.example/b": "noindex", "wiki.example/login": "all"}
    rows = [fetch(0, *each) for each in tags.items()] + [fetch(1, "open.example/b", "noindex")]
    home = recrawl.Home(tmp_path)
    for some in pl.DataFrame([*rows, fetch(1, "open.example/search", "noindex")]).iter_slices(at_a_time):
        home.ingest(some)
    dropped = "SELECT url[9:] FROM changes GROUP BY url HAVING arg_max(state, seq) = 'noindex' ORDER BY url"
    assert home.query(dropped).rows() == [("open.example/b",), ("open.example/search",)]
    assert home.query("SELECT count(*) FROM documents").item() == 4
    assert home.query("SELECT kind, state FROM changes ORDER BY seq DESC").filter(kind="changed").rows() == [
        ("changed", "noindex")
    ]
