"""A site's sitemap and its feeds are one source, which is read for what it tells."""

from datetime import UTC, datetime, timedelta

from bodies import prose
from loopback import Page
from source_files import urlset

XML = "application/xml"
PATHS = [f"/p/{n}" for n in range(30)]
LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)
OWN_DATES = {path: LONG_AGO + timedelta(days=n) for n, path in enumerate(PATHS)}


def edit(site, path, version=""):
    site[path] = f"<main><h1>{path}</h1>{prose(path + version)}</main>"


def publish(site, listed, announced=None):
    """Each has a date for some paths."""
    site["/sitemap.xml"] = Page(urlset({site.url(path): date for path, date in listed.items()}), content_type=XML)
    site["/"] = '<link rel="alternate" type="application/atom+xml" href="/feed">' * bool(announced) + prose("home")
    entries = "".join(
        f'<entry><link href="{site.url(path)}"/><updated>{date.isoformat()}</updated></entry>'
        for path, date in (announced or {}).items()
    )
    site["/feed"] = Page(f'<feed xmlns="http://www.w3.org/2005/Atom">{entries}</feed>', content_type=XML)
    for path in {*listed, *(announced or ())} - site.keys():
        edit(site, path)


def test_the_date_of_a_build_does_not_hide_what_a_feed_says(site, watcher):
    updated = {"/p/0": LONG_AGO}
    publish(site, dict.fromkeys(PATHS, watcher.time), updated)
    watcher.use("/", 'every = "1h"').night()
    for path in ("/p/17", "/p/5", "/p/28"):
        edit(site, path, "edited")
        updated[path] = watcher.time + timedelta(hours=12)
        publish(site, dict.fromkeys(PATHS, updated[path] + timedelta(hours=1)), updated)
        assert path in watcher.night(budget=5)


def test_a_sitemap_with_dates_of_its_own_can_move_them_all(site, watcher):
    publish(site, OWN_DATES, {"/p/0": LONG_AGO})
    watcher.use("/", 'every = "1h"').night()
    publish(site, dict.fromkeys(PATHS, watcher.time), {"/p/0": LONG_AGO})
    watcher.night()
    assert watcher.query("FROM signals WHERE year(lastmod) > 2020").height == len(PATHS)


def test_a_feed_that_only_repeats_the_sitemap_rests_until_it_has_news(site, watcher):
    def asked(polls):
        before = site.paths().count("/feed")
        for _ in range(polls):
            watcher.cli("poll")
        return site.paths().count("/feed") - before

    publish(site, OWN_DATES, {"/p/0": LONG_AGO})
    watcher.use("/")
    assert [asked(7), asked(14)] == [7, 2]
    publish(site, OWN_DATES, {"/p/0": LONG_AGO, "/scoop": LONG_AGO})
    assert asked(9) == 9
    assert watcher.query("SELECT present FROM signals WHERE url LIKE '%/scoop'").rows() == [(True,)]


def test_a_backlog_does_not_put_off_the_next_read(site, watcher):
    publish(site, OWN_DATES)
    watcher.use().night()
    publish(site, listed := OWN_DATES | {f"/new/{n}": watcher.time for n in range(60)})
    watcher.night(budget=20)
    publish(site, listed | {"/p/3": watcher.time + timedelta(hours=12)})
    for _ in range(2):
        watcher.night(budget=20)
    assert watcher.query("FROM signals WHERE url LIKE '%/p/3'").height == 2
