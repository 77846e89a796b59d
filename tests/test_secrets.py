"""No key, token or password is stored or shown, and each still reaches the server that asks for it."""

import json
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import parse_qs, quote, urlsplit

import polars as pl
import pytest
from loopback import HTTP_TOML, Page, Site, redirect
from source_files import index, urlset

import recrawl

KEY = "SECRET+a/b="
NOW = datetime.now(UTC)


@pytest.fixture
def site():
    with Site() as site:
        yield site


def leaks(home):
    """The files that the product wrote and that hold a secret."""

    def text(file):
        if file.suffix != ".parquet":
            return file.read_text(errors="replace")
        return str((pl.read_parquet(file).rows(), pl.read_parquet_metadata(file)))

    written = (file for file in home.rglob("*") if file.is_file() and file.name != "recrawl.toml")
    return [str(file.relative_to(home)) for file in written if "SECRET" in text(file)]


def home_with(tmp_path, settings):
    (root := tmp_path / "home").mkdir()
    (root / "recrawl.toml").write_text(f"{settings}\n{HTTP_TOML}")
    return root


def logged(url="https://s.example/a", **more):
    return {"url": url, "fetched_at": (NOW - timedelta(days=1)).isoformat(), "status": 503, **more}


@pytest.mark.parametrize(
    "error",
    [
        "ProxyError: http://bob:SECRET@proxy.example:8080",
        "tunnel to bob:SECRET@proxy.example:8080 failed",
        "ProxyError('http://SECRET0123456789abcdef:@api.vendor.example:8011')",
        "timeout for https://vendor.example/?url=https%3A%2F%2Fs.example&api_key=SECRET",
        "GET /v1/?key=SECRET1&url=x",
        "https://b.example/o?X-Amz-Credential=SECRET%2F1&X-Amz-Signature=SECRET",
        "https://vendor.example/?url=https%3A%2F%2Fs.example%2F%3Ftoken%3DSECRET",
        "sent {'Proxy-Authorization': 'Basic SECRET=='}",
        'sent {"x-api-key": ["SECRET"]}',
        "sent {b'Authorization': [b'Bearer SECRET.1']}",
        "host=db password=SECRET refused",
    ],
)
def test_an_error_is_kept_without_its_secret(tmp_path, error):
    home = recrawl.Home(tmp_path)
    home.ingest(pl.DataFrame([logged(error=error), logged(error=error, fetched_at="soon")]))
    kept = home.query("SELECT error FROM fetches").item()
    assert "***" in kept
    assert kept[:4] == error[:4]
    assert not leaks(tmp_path)


def test_what_is_no_secret_stays_whole(tmp_path):
    home, page = recrawl.Home(tmp_path), "https://s.example/doc?token=Ab12Cd34"
    errors = ["no reply from https://s.example/find?key=red+shoes&auth=1", "write to crawler@s.example: 12:30"]
    rows = [logged(f"https://s.example/{number}", error=error) for number, error in enumerate(errors)]
    home.ingest(pl.DataFrame([*rows, logged("https://s.example/old", status=301, location=page)]))
    assert set(home.query("SELECT error FROM fetches")["error"]) == {*errors, None}
    assert page in home.plan(budget=10)["fetch_url"]


def test_a_log_that_followed_a_fetch_url_leaves_its_key_behind(tmp_path):
    targets = ["https://vendor.example/?api_key=SECRET&url=a", "https://s.example/api/1?access_token=SECRET"]
    home = recrawl.Home(tmp_path)
    home.ingest(pl.DataFrame([logged(f"https://s.example/{n}", final_url=url) for n, url in enumerate(targets)]))
    assert home.query("SELECT count(final_url) FROM fetches").item() == 2
    assert not leaks(tmp_path)


@pytest.mark.parametrize("written", ["{base}/map?token={escaped}", "{base}/map?token=${{KEY}}", "${{WHOLE}}"])
def test_a_private_source_is_read_again_and_again_and_its_token_is_nowhere(tmp_path, site, cli, monkeypatch, written):
    query = f"?token={quote(KEY, safe='')}"
    monkeypatch.setenv("KEY", KEY)
    monkeypatch.setenv("WHOLE", site.url(f"/map{query}"))
    site[f"/map{query}"] = redirect(f"/index{query}")
    site[f"/index{query}"] = Page(index({site.url(f"/{name}{query}"): None for name in ("child", "lost")}), etag='"1"')
    site[f"/child{query}"] = Page(urlset({site.url("/a"): NOW.date()}), etag='"2"')
    site[f"/lost{query}"] = Page(status=500)
    root = home_with(tmp_path, f'sources = ["{written.format(base=site.url(""), escaped=quote(KEY, safe=""))}"]')

    commands = (["poll"], ["poll", "--force"], ["plan", "--budget", 20], ["report"], ["report", "--json"], ["check"])
    shown = "".join(each.stdout + each.stderr for each in (cli(*command, "--home", root) for command in commands))

    assert [each.status for each in site.requests if each.path.startswith("/child")] == [200, 304]
    assert recrawl.Home(root).query("SELECT entries FROM reads")["entries"].to_list() == [1, 1]
    assert "/lost?token=***" in shown
    assert "SECRET" not in shown
    assert not leaks(root)


def test_two_sources_that_differ_in_their_tokens_stay_apart_also_in_a_signals_table(tmp_path):
    sources = [f"https://s.example/feed?token=SECRET{number}" for number in (1, 2)]
    home = recrawl.Home(root := home_with(tmp_path, f"sources = {json.dumps(sources)}"))
    home.ingest(pl.DataFrame({"url": "https://s.example/a", "seen_at": NOW, "source": sources}), "signals")
    names = [source.url for source in recrawl.Settings(sources=sources).sources]
    assert sorted(home.query("SELECT source FROM signals")["source"]) == sorted(set(names))
    assert not leaks(root)


def test_a_source_in_the_plan_is_exported_with_its_key(tmp_path, cli, monkeypatch):
    monkeypatch.setenv("KEY", "SECRET")
    root = home_with(tmp_path, 'sources = [{url = "https://s.example/${KEY}/map.xml?v=${KEY}", in_plan = true}]')
    cli("plan", "--budget", 5, "--home", root)
    assert cli("export", "--format", "urls", "--home", root).stdout == "https://s.example/SECRET/map.xml?v=SECRET\n"
    assert not leaks(root)


@pytest.mark.parametrize("answer", [Page("ok"), Page(status=429), redirect("/on?k=SECRET", 302)])
def test_a_vendors_key_goes_to_the_vendor_alone(tmp_path, site, cli, monkeypatch, answer):
    monkeypatch.setenv("KEY", KEY)
    page = "https://s.example/a?x=${KEY}"  # as a site could name one
    site[f"/?k={quote(KEY, safe='')}&url={quote(page, safe='')}"] = answer
    root = home_with(tmp_path, f'rules = [{{match = "*", fetch_url = "{site.url("/?k=${KEY}&url={url}")}"}}]')
    recrawl.Home(root).ingest(pl.DataFrame({"url": [page]}), "pages")
    cli("plan", "--budget", 5, "--home", root)
    cli("fetch", "--home", root)
    assert parse_qs(urlsplit(site.paths()[0]).query) == {"k": [KEY], "url": [page]}
    assert not leaks(root)


def test_no_address_from_a_site_or_a_table_can_ask_for_a_variable(tmp_path, cli, monkeypatch):
    monkeypatch.setenv("KEY", "SECRET")
    root = home_with(tmp_path, 'rules = [{match = "/ruled*", fetch_url = "https://api.example/{1}"}]')
    urls = [f"https://s.example/{name}?x=${{KEY}}" for name in ("plain", "ruled", "given")]
    recrawl.Home(root).ingest(pl.DataFrame({"url": urls, "fetch_url": [None, None, urls[0]]}), "pages")
    cli("plan", "--budget", 5, "--home", root)
    exported = cli("export", "--format", "urls", "--home", root).stdout
    assert exported.count("KEY") == 3
    assert "SECRET" not in exported


def test_a_key_in_a_pages_table_is_refused_and_a_link_to_one_page_is_not(tmp_path):
    targets = {
        "https://s.example/a": "https://vendor.example/?api_key=SECRET&url=a",
        "https://s.example/retired": "https://s.example/api?key=SECRET1",
        "https://s.example/item/B07X": "https://s.example/api?key=B07X",
        "https://s.example/file": "https://b.example/o?X-Amz-Credential=AKIA1&X-Amz-Signature=9f3a",
    }
    home = recrawl.Home(tmp_path)
    pages = pl.DataFrame({"url": [*targets], "fetch_url": [*targets.values()], "active": [True, False, True, True]})
    assert set(home.ingest(pages, "pages")["reason"]) == {"has a key, which belongs in a rule as ${NAME}: fetch_url"}
    assert set(home.plan(budget=10)["fetch_url"]) == {*list(targets.values())[2:]}
    assert not leaks(tmp_path)


def test_a_variable_is_needed_only_by_the_command_that_uses_it(tmp_path, cli, monkeypatch):
    root = home_with(tmp_path, '[storage]\npublish_to = "${OUT}/plans"\n[compute]\ndask = "${SCHEDULER}"')
    recrawl.Home(root).ingest(pl.DataFrame([logged()]))
    assert (
        "publish_to: the environment variable 'OUT' is not set"
        in cli("plan", "--budget", 1, "--home", root, ok=False).stderr
    )
    monkeypatch.setenv("OUT", str(tmp_path))
    cli("plan", "--budget", 1, "--home", root)
    assert (tmp_path / "plans" / "latest.parquet").is_file()


def test_the_settings_may_take_a_databases_password_from_the_environment():
    address = "postgresql://me:{}@db.example/crawl#log"
    assert recrawl.Settings(ingest={"fetches": address.format("${PASSWORD}")}).ingest.fetches
    with pytest.raises(recrawl.RecrawlError, match="has a password"):
        recrawl.Settings(ingest={"fetches": address.format("SECRET")})


def test_the_migration_cleans_what_a_home_of_format_2_holds(tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "store" / "secrets-2.zip", tmp_path)
    assert len(leaks(tmp_path)) > 3
    home = recrawl.Home(tmp_path)
    assert not leaks(tmp_path)
    counts = "SELECT (SELECT count(url) FROM fetches), (SELECT count(*) FROM rejects WHERE 's.example' IN content)"
    assert home.query(counts).row(0) == (3, 2)
    name = recrawl.Settings(sources=["https://s.example/feed.xml?token=SECRET1"]).sources[0].url
    assert home.query("SELECT source FROM signals")["source"].to_list() == [name, name]
