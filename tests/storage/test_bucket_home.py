"""A home in a bucket gives what one on a disk gives."""

import io
from collections import Counter

import duckdb
import numpy as np
import polars as pl
import pytest
from buckets import upload
from crawls import Crawl, random_log
from loopback import HTTP_TOML, Page, Site
from nights import AS_OF, BUDGET, latest, new_home, night, write_logs
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

from recrawl.cli import app
from recrawl.errors import RecrawlError, TransientError
from recrawl.ingest.inputs import ingest
from recrawl.report.page import write_report
from recrawl.settings.running import Compute
from recrawl.steps.plan import Request, make_plan
from recrawl.storage import faults
from recrawl.storage.filesystem import BucketFiles
from recrawl.storage.places import listing, save
from recrawl.store.home import Home
from recrawl.store.parts import Parts, write_part
from recrawl.store.views import query

URLS = 400


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    root = new_home(tmp_path_factory.mktemp("local"), urls=URLS)
    write_logs(root / "spare", [4], URLS)
    pl.read_parquet(root / "spare" / "day-04.parquet").write_csv(root / "logs" / "day [4].csv")
    night(root)
    return root


@pytest.fixture
def home(bucket, local):
    upload(local / "logs", bucket / "home/logs")
    (bucket / "home/recrawl.toml").write_bytes(local / "recrawl.toml")
    return bucket / "home"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield lambda *args: CliRunner().invoke(app, [*map(str, args)], catch_exceptions=False).output
    assert not list(tmp_path.iterdir())


def test_every_command(home, bucket, local, run, monkeypatch):
    monkeypatch.setenv("RECRAWL_HOME", str(home))
    assert "from 5 files" in run("ingest", home / "logs")
    run("plan", "--as-of", AS_OF)
    assert_frame_equal(latest(home), latest(local))
    for command in (["explain", latest(local)["url"][0]], ["query", "FROM fetches ORDER BY ALL LIMIT 9"]):
        assert run(*command) == run(*command, "--home", local)

    run("plan", "--as-of", AS_OF, "--budget", 7, "--out", bucket / "what-if.parquet")
    run("export", bucket / "what-if.parquet", "--format", "urls", "--out", bucket / "urls.txt")
    assert len((bucket / "urls.txt").read_text().split()) == 7
    run("export", "--format", "urls", "--split", 2, "--out", bucket / "split")
    assert sum(len(file.read_text().split()) for file in listing(bucket / "split")) == BUDGET
    run("report", "--out", bucket / "report.html")
    assert "h1.example" in (bucket / "report.html").read_text()
    with pytest.raises(RecrawlError, match="own files"):
        run("report", "--out", home / "record/report.html")

    assert "Forgot" in run("forget", home / "logs")
    assert "0 URLs" in run("rebuild")
    assert query(home, "FROM fetches").is_empty()
    assert not [file for file in listing(home) if "scratch" in str(file)]


def test_polling_and_fetching_keep_their_files_in_the_bucket(bucket, run):
    with Site({"/a": Page("<p>a</p>", etag='"1"')}) as site:
        site["/map"] = Page(f"<urlset><url><loc>{site.url('/a')}</loc></url></urlset>", etag='"m"')
        settings = f'budget = 9\nsources = [{{url = "{site.url("/map")}"}}]\nfetch.keep_bodies = true\n{HTTP_TOML}'
        (bucket / "recrawl.toml").write_bytes(settings.encode())
        for command in (["poll"], ["poll", "--force"], ["plan"], ["fetch"], ["fetch"]):
            run(*command, "--home", bucket)
        assert [each.status for each in site.requests if each.path in ("/map", "/a")] == [200, 304, 200]
    assert query(bucket, "SELECT status FROM fetches").rows() == [(200,)]
    assert [file.read_text() for file in listing(bucket / "bodies") if file.suffix == ".body"] == ["<p>a</p>"]

    assert "Took down 1 URL" in run("forget", "--match", site.url("/a"), "--home", bucket)
    assert not listing(bucket / "bodies")
    assert [file.name for file in listing(bucket / "record/fetches")] == ["empty.parquet"]


def test_a_home_that_was_copied_to_a_bucket_opens_and_names_a_lost_file(bucket, local):
    home = Home.open(upload(local, bucket / "moved"))
    sql = "SELECT count(*), count(DISTINCT url) FROM fetches"
    with home.lock(), duckdb.connect() as db:
        db.register_filesystem(BucketFiles())
        db.execute(db.sql(f"SELECT content FROM read_text('{home.root}/views.sql')").fetchall()[0][0])
        assert db.sql(sql).fetchall() == query(local, sql).rows() == query(home.root, sql).rows()
    (lost := home.parts.path(home.parts.of("fetches")[0])).unlink()
    with pytest.raises(RecrawlError, match=f"{lost} is missing"):
        query(home.root, sql)


def test_a_night_leaves_old_logs_and_the_old_record_alone(home, proxy, tmp_path):
    night(home)
    old = [*(part.name for part in Home.open(home).parts.of("fetches")), "/day-00.parquet"]
    write_logs(tmp_path, [5], URLS)
    upload(tmp_path, home / "logs")
    proxy.traffic.clear()
    night(home)
    write_report(Home.open(home))
    assert query(home, "SELECT count(*) FROM ingests").item() == 6
    assert not [path for _, path, _ in proxy.traffic if path.endswith(tuple(old))]
    moved = sum(size for _, path, size in proxy.traffic if path.endswith("/day-05.parquet"))
    assert moved == (tmp_path / "day-05.parquet").stat().st_size


def downloads(proxy, parts):
    names = tuple(part.name for part in parts)
    return [path for kind, path, _ in proxy.traffic if kind == "GET" and path.endswith(names)]


def test_a_run_downloads_none_of_its_own_parts_and_keeps_none_afterwards(home, local, proxy):
    opened = Home.open(home)
    with opened.lock():
        ingest(opened, ["logs"], nightly=True)
        make_plan(opened, Request(as_of=AS_OF))
        write_report(opened)
    assert_frame_equal(latest(home), latest(local))
    assert not downloads(proxy, opened.parts.of("fetches", "urls", "versions", "scores"))
    assert opened.scan("urls").collect().height == URLS
    assert downloads(proxy, opened.parts.of("urls"))


def test_a_run_with_room_for_only_some_parts_reads_the_others_in_their_order(bucket, proxy):
    (bucket / "recrawl.toml").write_bytes(b'compute.memory = "1MB"')
    home, keys = Home.open(bucket), np.sort(np.random.default_rng(0).integers(2**63, size=50_000, dtype=np.uint64))
    rows = pl.DataFrame({"key": keys, "url": "https://a.example/"})
    with home.lock():
        written = [write_part(bucket, "addresses", some) for some in (*rows[:30_000].iter_slices(5000), rows[30_000:])]
        assert_frame_equal(Parts(bucket, tuple(written)).scan("addresses").collect(), rows)
    # Three of the small ones fit, and the last is too large to take their place.
    assert [bool(downloads(proxy, [part])) for part in written] == [True] * 3 + [False] * 3 + [True]


@pytest.mark.parametrize("seed", range(3))
def test_the_state_is_the_same_in_a_bucket_and_back_on_a_disk(bucket, tmp_path, seed):
    crawl, log = Crawl(tmp_path / "disk"), random_log(seed)
    crawl.ingest(log, name="log.parquet")
    ingest(Home.open(bucket, create=True), [crawl.root / "log.parquet"])
    for file in listing(bucket):
        save(tmp_path / "copy" / file.key, file.read_bytes())
    for root in (bucket, tmp_path / "copy"):
        for table in ("urls", "versions"):
            assert_frame_equal(Home.open(root).scan(table).collect(), crawl.home.scan(table).collect())


@pytest.fixture
def uncached(monkeypatch):
    """As when the parts that a run writes do not fit in its memory."""
    monkeypatch.setattr(Compute, "cache_bytes", 0)


@pytest.mark.usefixtures("uncached")
def test_the_first_try_of_each_kind_of_request_fails(home, local, proxy):
    tries = Counter()
    ways = {"HEAD": [503], "LIST": [502, 504], "GET": [503, "cut"], "PUT": ["lose", 500], "DELETE": [503]}

    def fault(kind, path):
        tries[kind] += 1
        tries[kind, path] += 1
        telling = "logs" in path or "manifest" in path or "lock" in path or tries[kind] % 5 == 0 or kind == "DELETE"
        return ways[kind][tries[kind] % len(ways[kind])] if telling and tries[kind, path] in (1, 3) else None

    proxy.fault = fault
    assert_frame_equal(night(home), latest(local))
    assert set(ways) <= set(tries)


@pytest.mark.parametrize(
    ("kind", "where", "status"),
    [
        ("HEAD", "day-02", 503),
        ("LIST", "logs", 502),
        ("GET", "day-02", 504),
        ("GET", "fetches/part", 503),
        ("GET", "manifest", 429),
        ("PUT", "fetches/part", 503),
    ],
)
@pytest.mark.usefixtures("uncached")
def test_a_fault_that_lasts_publishes_nothing_and_can_be_tried_again(home, proxy, monkeypatch, kind, where, status):
    monkeypatch.setattr(faults, "RETRIES", 0)
    proxy.fault = lambda of, path: status if of == kind and where in path else None
    with pytest.raises(TransientError, match=f"{home}.*{status}"):
        night(home)
    assert not (home / "plans/latest.parquet").exists()


def test_plans_are_copied_to_a_bucket_or_published_nowhere(bucket, tmp_path):
    new_home(tmp_path, more='[storage]\npublish_to = "s3://absent/plans"\n', urls=URLS)
    with pytest.raises(RecrawlError, match=r"cannot publish to s3://absent/plans.*no bucket"):
        night(tmp_path)
    assert not (tmp_path / "plans" / "latest.parquet").exists()

    plan = night(new_home(tmp_path, more=f'[storage]\npublish_to = "{bucket}/plans"\n', urls=URLS))
    for name in ("latest", plan["plan_id"][0]):
        published = (bucket / f"plans/{name}.parquet").read_bytes()
        assert_frame_equal(pl.read_parquet(published), plan)
        assert pl.read_parquet_metadata(io.BytesIO(published))["as_of"] == AS_OF.isoformat()
