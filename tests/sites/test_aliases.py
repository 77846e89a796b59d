"""Each page once, however many spellings it has."""

import random

import polars as pl
import pytest
from bodies import prose
from crawls import day, in_shards
from loopback import Page
from source_files import urlset

import recrawl

SHOP = "https://shop.example"
PAGES = [f"{SHOP}/p/{n}" for n in range(12)]


def fetches(rows):
    """Each row is a URL, a day and a hash."""
    frame = pl.DataFrame(
        [(url, day(when), text) for url, when, text in rows], ["url", "fetched_at", "content_hash"], orient="row"
    )
    return frame.with_columns(status=200)


def with_sessions(days, spelt="{}?sid=s{}", lively=4):
    """The first pages change on every other day, and the rest never."""
    return fetches(
        (spelt.format(url, when), when + n / 1000, f"{n}v{when // 2 * (n < lively)}")
        for when in days
        for n, url in enumerate(PAGES)
    )


def home_at(root, settings=""):
    root.mkdir(exist_ok=True)
    (root / "recrawl.toml").write_text(settings)
    return recrawl.Home(root)


def live(home):
    return sorted(home.query("SELECT url FROM changes GROUP BY url HAVING arg_max_null(state, seq) = 'live'")["url"])


def standing(home, kind):
    wrong = "SELECT corrects FROM changes WHERE corrects IS NOT NULL"
    return home.query(f"SELECT url, seen_at FROM changes WHERE kind = '{kind}' AND seq NOT IN ({wrong}) ORDER BY ALL")


@pytest.mark.parametrize("spelt", ["{}?sid=s{}", "{};jsessionid=s{}", "{0}?sid=s{1}&ref=r{1}"])
@pytest.mark.parametrize("nights", [[range(8)], [[each] for each in range(8)], [range(4, 8), range(4)]])
def test_session_ids_share_one_history_one_visit_and_one_page_in_the_feed(tmp_path, spelt, nights):
    home, planner = home_at(tmp_path), recrawl.Planner()
    for days in nights:
        home.ingest(with_sessions(days, spelt))
        planner.observe(with_sessions(days, spelt))
    plan = home.plan(day(8), 200)
    assert sorted(plan["url"]) == live(home) == sorted(PAGES)
    assert plan.equals(planner.plan(day(8), 200))
    assert plan.equals(in_shards(planner, 3).plan(day(8), 200))
    stats = home.query("SELECT url, visits, changes FROM url_stats WHERE state = 'live'").rows()
    assert sorted(stats) == sorted((url, 8, 3 * (n < 4)) for n, url in enumerate(PAGES))
    assert standing(home, "changed").height == 12
    assert home.query("SELECT DISTINCT moved_to FROM changes WHERE kind = 'moved'").height == 12
    assert home.query("SELECT (FROM fetches SELECT count(*)), sum(requests) FROM spend").row(0) == (96, 96)


def test_the_feed_stands_through_a_rebuild_and_retention_and_follows_a_forget(tmp_path, cli):
    home = home_at(tmp_path, '[storage]\nkeep_fetches = "4d"')
    for when in range(9):
        with_sessions([when]).write_parquet(tmp_path / f"{when}.parquet")
        home.ingest(tmp_path / f"{when}.parquet")
    before = home.query("FROM changes ORDER BY seq")
    cli("rebuild")
    assert home.query("FROM changes ORDER BY seq").equals(before)
    assert standing(home, "changed").height == 16
    cli("forget", "8.parquet")
    assert standing(home, "changed").height == 12
    cli("forget", "--match", "shop.example/p/3*")
    assert live(home) == sorted(set(PAGES) - {PAGES[3]})
    assert not any(b"/p/3?" in file.read_bytes() for file in tmp_path.glob("derived/*/part-*"))


def test_text_and_diffs_are_the_pages_though_each_link_has_a_session_id(tmp_path):
    def body(n, when):
        edit = "<p>Now in blue.</p>" * (n == 0 and when > 4)
        return (
            f'<main><h1>Item {n}</h1>{prose(n)}{edit}<p>See also <a href="/help?sid=s{when}x">the help</a>.</p></main>'
        )

    home = home_at(tmp_path)
    for when in range(7):
        rows = [
            {"url": f"{url}?sid=s{when}x", "fetched_at": day(when), "body": body(n, when)}
            for n, url in enumerate(PAGES)
        ]
        home.ingest(pl.DataFrame(rows).with_columns(status=200))
    assert sorted(home.query("SELECT url FROM documents")["url"]) == sorted(PAGES)
    assert standing(home, "changed").rows() == [(PAGES[0], day(5))]
    assert "+Now in blue." in home.query("SELECT arg_max(diff, seq) FROM changes").item()


KINDS_THAT_MATTER = {
    # The first page is the bare address, and the last is shown again past the end.
    "pages": lambda n, value: f"{n}-{min(max(value, 1), 2)}",
    "a few ids with one text": lambda n, value: f"{n}-{value if n > 2 else 0}",
    "empty months": lambda n, value: "nothing planned" if value > 1 else f"{n}-{value}",
    "a hash of the price alone": lambda n, value: f"price {n % 4}",
}


@pytest.mark.parametrize("kind", KINDS_THAT_MATTER)
def test_a_parameter_that_matters_merges_nothing(kind):
    shown = KINDS_THAT_MATTER[kind]
    rows = [
        (url + f"?v={v}" * bool(v), (n + v / 9) / 1000, shown(n, v)) for n, url in enumerate(PAGES) for v in range(6)
    ]
    planner = recrawl.Planner()
    planner.observe(fetches(rows))
    assert set(planner.stats(day(1))["state"]) == {"live"}


def test_a_default_value_says_nothing_of_the_others():
    planner = recrawl.Planner()
    planner.observe(fetches((url + query, 0, url) for url in PAGES for query in ("", "?page=1")))
    planner.observe(pages=pl.DataFrame({"url": [f"{PAGES[0]}?page=2"]}))
    assert sorted(planner.plan(day(1), 100)["url"]) == sorted([*PAGES, f"{PAGES[0]}?page=2"])


def test_a_rule_says_which_parameters_matter(tmp_path):
    rule = '[[rules]]\nmatch = "shop.example/*"\n'
    home = home_at(tmp_path, rule + 'ignore_parameters = ["UTM_*"]\nkeep_parameters = "sid"')
    home.ingest(with_sessions(range(4), "{}?utm_source=x&sid=s{}"))
    assert live(home) == sorted(f"{url}?sid=s{when}" for url in PAGES for when in range(4))
    assert home.query("SELECT DISTINCT reason FROM aliases").item() == "rule"
    home = home_at(tmp_path, rule + 'keep_parameters = "*"')
    home.plan(day(4), 1)
    assert live(home) == sorted(f"{url}?utm_source=x&sid=s{when}" for url in PAGES for when in range(4))


def test_under_a_rule_fields_are_compared_where_the_hash_takes_in_the_url(tmp_path):
    home = home_at(tmp_path, '[ingest]\nhash_columns = ["price"]\n[[rules]]\nmatch = "*"\nignore_parameters = "sid"')
    rows = [{"url": f"{PAGES[0]}?sid={when}", "fetched_at": day(when), "price": 9 - when // 3} for when in range(5)]
    home.ingest(pl.DataFrame(rows))
    assert standing(home, "changed").rows() == [(PAGES[0], day(3))]


def test_urls_that_the_user_tells_apart_by_id_stay_apart():
    planner, log = recrawl.Planner(), with_sessions(range(4))
    planner.observe(log, pages=log.select("url", id="url"))
    assert planner.plan(day(5), 100).height == 48


def test_a_bare_address_that_shows_no_page_undoes_the_merge(tmp_path):
    home = home_at(tmp_path)
    home.ingest(log := with_sessions(range(3)))
    home.ingest(pl.DataFrame({"url": PAGES, "fetched_at": day(3), "status": 404}))
    assert live(home) == sorted(log["url"])


@pytest.mark.parametrize("seed", range(3))
def test_audits_undo_a_wrong_merge(tmp_path, seed):
    """Translations start as copies of the original, and part from it later."""

    def show(urls, when):
        return fetches((url, when + n / 9000, url if when > 3 else url.partition("?")[0]) for n, url in enumerate(urls))

    every = [url + query for url in PAGES for query in ("", "?lang=de")]
    random.Random(seed).shuffle(every)
    home = home_at(tmp_path)
    home.ingest(show(every, 0))
    assert live(home) == sorted(PAGES)
    for when in range(5 + seed, 19, 2):
        home.ingest(show(home.plan(day(when), 60)["url"], when))
    assert live(home) == sorted(every)
    assert home.query("FROM aliases").is_empty()


def page(name, canonical=None):
    head = f'<link rel="canonical" href="{canonical}">' if canonical else ""
    return f"<head>{head}</head><main><h1>{name}</h1>{prose(name)}</main>"


def listing(site, watcher, pages):
    site.update(pages)
    site["/sitemap.xml"] = Page(urlset([site.url(path) for path in pages]), content_type="application/xml")
    return watcher.use("/sitemap.xml")


def test_a_canonical_link_is_believed_only_where_the_content_bears_it_out(site, watcher):
    pages = {"/a": page("a"), "/print/a": page("a", "/a"), "/b/": page("b"), "/b/index.html": page("b")}
    pages |= {"/d": page("d"), "/d.html": page("d"), "/e": page("e"), "/e.php": page("another e")}
    pages |= {"/": page("home"), "/c": page("c", "/"), "/twin": page("twin"), "/copy": page("twin")}
    pages |= {"/app": page("shell"), **{f"/app/{n}": page("shell", "/app") for n in range(5)}}
    listing(site, watcher, pages).night()
    merged = {"/print/a": "/a", "/b/index.html": "/b/", "/d.html": "/d"}
    assert dict(watcher.query("SELECT url, page FROM aliases").rows()) == {
        site.url(a): site.url(b) for a, b in merged.items()
    }
    site["/a"] = site["/print/a"] = page("edited")
    assert set(watcher.night(after=0)) == pages.keys() - merged.keys()
    assert watcher.query("SELECT url FROM changes WHERE kind = 'changed'").item() == site.url("/a")
    assert f"another spelling of a page, to {site.url('/a')}" in " ".join(
        watcher.cli("explain", site.url("/print/a")).stdout.split()
    )

    del site["/a"]
    watcher.night()
    assert watcher.states()["/print/a"] == "live"


def test_a_feed_with_tracking_tags_brings_each_new_story_once(site, watcher):
    def publish(count):
        pages = {f"/s/{n}{tag}": page(n) for n in range(count) for tag in ("", "?utm_source=rss")}
        listing(site, watcher, pages).use("/sitemap.xml", 'every = "1h"')

    publish(4)
    watcher.night()
    publish(6)
    assert sorted(watcher.night()) == [f"/s/{n}" for n in range(6)]


def test_a_site_that_puts_a_new_session_in_every_link_is_crawled_to_an_end(site, watcher):
    class Sessions(dict):
        def get(self, path, default):
            name, sid = path.partition("?")[0], len(site.requests)
            links = "".join(f'<a href="/p/{n}?sid={sid}">Item {n}</a>' for n in range(6))
            return page(name) + f"<nav>{links}</nav>" if name == "/" or name.startswith("/p/") else default

    site.get = Sessions().get
    watcher.use()
    *_, last = (watcher.night() for _ in range(4))
    assert sorted(last) == ["/", *(f"/p/{n}" for n in range(6))]


@pytest.mark.parametrize(
    ("head", "moved"),
    [
        ('<meta http-equiv="refresh" content="0; url=/new">', True),
        ("""<META HTTP-EQUIV="Refresh" CONTENT="0;URL='new'">""", True),
        ('<base href="/new"><meta http-equiv=refresh content="0.5, /new#top">', True),
        ('<meta http-equiv="refresh" content="30; url=/new">', False),
        ('<meta http-equiv="refresh" content="0">', False),
        ('<meta http-equiv="refresh" content="0; url=/old">', False),
        ('<meta http-equiv="refresh" content="0; url=javascript:go()">', False),
        ('<noscript><meta http-equiv="refresh" content="0; url=/new"></noscript>', False),
    ],
)
def test_an_instant_meta_refresh_is_a_move(tmp_path, head, moved):
    home, bodies = home_at(tmp_path), [page("old"), f"<head>{head}</head><p>Follow the link.</p>"]
    home.ingest(pl.DataFrame({"url": f"{SHOP}/old", "fetched_at": [day(0), day(1)], "status": 200, "body": bodies}))
    last = home.query("SELECT state, moved_to FROM changes ORDER BY seq DESC").row(0)
    assert last == (("moved", f"{SHOP}/new") if moved else ("live", None))
    assert (f"{SHOP}/new" in home.plan(day(2), 10)["url"]) == moved
