import os
import signal
import subprocess
import sys
from collections import Counter
from datetime import UTC, datetime, timedelta
from threading import Event

import httpx
import polars as pl
import pytest
from loopback import Page, Site
from nights import AS_OF, BUDGET, RECRAWL, SMALL_SHARDS, closed_port, eventually, latest, new_home, night, started
from polars.testing import assert_frame_equal

from recrawl.errors import TransientError
from recrawl.store.home import Home
from recrawl.store.views import query


def last_run(api):
    return httpx.post(f"{api}/flow_runs/filter", json={"sort": "START_TIME_DESC", "limit": 1}).json()[0]


def tasks_of(api, run):
    """The run's tasks, once the server has heard how each ended."""
    tasks = httpx.post(f"{api}/task_runs/filter", json={"flow_runs": {"id": {"any_": [run["id"]]}}}).json()
    return tasks if all(task["state_type"] in ("COMPLETED", "FAILED") for task in tasks) else []


def test_a_run_is_a_task_per_step_and_says_what_plan_says(api, cli, tmp_path):
    new_home(tmp_path, more='pages = ["inbox"]\n' + SMALL_SHARDS)
    (tmp_path / "inbox").mkdir()
    (tmp_path / "logs" / "bad.csv").write_text("address,when\n*a*,b\n")

    ran = cli("run", "--as-of", AS_OF)
    plan = latest(tmp_path)
    assert plan.height == BUDGET
    assert "not ingested" in ran.stderr and "bad.csv" in ran.stderr and "inbox: no files found" in ran.stderr
    assert (tmp_path / "report.html").stat().st_size
    planned = cli("plan", "--as-of", AS_OF)
    assert planned.stdout in ran.stdout
    assert_frame_equal(latest(tmp_path), plan)

    run = last_run(api)
    eventually(lambda: any(task["name"].startswith("report") for task in tasks_of(api, run)))
    names = Counter(task["name"].rpartition("-")[0] for task in tasks_of(api, run))
    shards = Home.open(tmp_path).manifest.shards
    assert shards > 1
    once = ["lock", "ingest pages", "ingest fetches", "ingest journal", "plan", "prepare", "fit", "select", "publish"]
    by_shard = ["fold", "compare words", "compare", "judge", "number", "count", "sample", "score", "sum up"]
    assert names == Counter([*once, "add up", "report", *by_shard * shards])
    artifact = httpx.get(f"{api}/artifacts/recrawl-plan/latest").json()
    assert artifact["flow_run_id"] == run["id"]
    assert f"Planned {BUDGET} visits" in artifact["data"] and "\n    error: not ingested" in artifact["data"]


def test_each_finding_is_an_event_and_an_error_can_fail_the_run(api, cli, tmp_path):
    new_home(tmp_path, days=[30], urls=50)
    (tmp_path / "recrawl.toml").write_text('fail_on_error = true\nbudget = 9\n[ingest]\nfetches = ["logs"]')
    (bad := tmp_path / "logs" / "bad.csv").write_text("address,when\n*a*,b\n")
    assert cli("run", "--as-of", AS_OF, ok=False).returncode == 3
    assert latest(tmp_path).height == 9 and (failed := last_run(api))["state_type"] == "FAILED"
    asked = {"event": {"prefix": ["recrawl.check."]}, "resource": {"id": [f"recrawl.home.{tmp_path}"]}}
    [event] = eventually(lambda: httpx.post(f"{api}/events/filter", json={"filter": asked}).json()["events"])
    assert (event["event"], event["payload"]["subject"]) == ("recrawl.check.error.bad_file", str(bad))

    cli("run", "--as-of", "2024-03-31T12:00")
    assert httpx.get(f"{api}/artifacts/recrawl-plan/latest").json()["flow_run_id"] == failed["id"]


def test_every_parameter_is_described_to_prefect():
    from recrawl.flows.nightly import nightly

    assert all(each["description"] for each in nightly.parameters.properties.values())


_DEPLOY = """
import sys
from prefect import flow
from prefect.events import DeploymentEventTrigger

@flow
def reindex(until: int = 0): ...

match = {"recrawl.news": "yes", "prefect.resource.id": f"recrawl.home.{sys.argv[1]}"}
parameters = {"until": "{{ event.payload.last_seq }}"}
trigger = DeploymentEventTrigger(expect={"recrawl.changes"}, match=match, parameters=parameters)
print(reindex.to_deployment("downstream", triggers=[trigger]).apply())
"""


def test_the_feeds_event_triggers_a_deployment(api, cli, tmp_path):
    new_home(tmp_path, days=range(2), urls=50)
    (tmp_path / "deploy.py").write_text(_DEPLOY)
    deployment = subprocess.check_output([sys.executable, "deploy.py", tmp_path], cwd=tmp_path, text=True).strip()
    cli("run", "--as-of", AS_OF)

    asked = {"event": {"name": ["recrawl.changes"]}, "resource": {"id": [f"recrawl.home.{tmp_path}"]}}
    [event] = eventually(lambda: httpx.post(f"{api}/events/filter", json={"filter": asked}).json()["events"], 30)
    counts = dict(query(tmp_path, "SELECT kind, count(*) FROM changes GROUP BY kind").rows())
    assert {kind: count for kind, count in event["payload"]["counts"].items() if count} == counts
    assert (event["payload"]["first_seq"], event["payload"]["last_seq"]) == (1, sum(counts.values()))
    of_it = {"deployments": {"id": {"any_": [deployment]}}}
    [run] = eventually(lambda: httpx.post(f"{api}/flow_runs/filter", json=of_it).json(), 30)
    assert run["parameters"] == {"until": sum(counts.values())}
    httpx.delete(f"{api}/flow_runs/{run['id']}")  # other tests look for the latest run


def test_a_held_lock_is_named_and_waited_for(api, tmp_path):
    home = Home.open(new_home(tmp_path))
    with started(*RECRAWL, "run", "--home", tmp_path, stderr=subprocess.PIPE) as run:
        with home.lock():
            told = next(line for line in run.stderr if "locked" in line)
        assert f"process {os.getpid()}" in told and "trying again" in told
        assert run.wait() == 0
    assert latest(tmp_path).height == BUDGET


def test_an_input_that_stays_down_is_a_finding_and_the_night_still_has_its_plan(api, tmp_path):
    settings, environment = new_home(tmp_path) / "recrawl.toml", os.environ | {"PASSWORD": "SECRET@/"}
    script = "from recrawl.flows import nightly, tasks; tasks.RETRY_SECONDS[:] = [0.1]; nightly.nightly('.')"
    with closed_port() as port:
        down = f"postgresql://me:${{PASSWORD}}@127.0.0.1:{port}/crawl#pages"
        settings.write_text(settings.read_text().replace("[ingest]", f'[ingest]\npages = "{down}"'))
        command = [sys.executable, "-c", script]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "trying again" in done.stderr and "SECRET" not in done.stderr
    assert latest(tmp_path).height == BUDGET
    (found,) = query(tmp_path, "SELECT message FROM checks WHERE name = 'bad_file'")["message"]
    assert "postgresql://me@127.0.0.1" in found and "SECRET" not in found


def test_ctrl_c_ends_a_run_without_a_traceback(api, tmp_path):
    home = Home.open(new_home(tmp_path))
    with home.lock(), started(*RECRAWL, "run", "--home", tmp_path, stderr=subprocess.PIPE) as run:
        next(line for line in run.stderr if "locked" in line)
        run.send_signal(signal.SIGINT)
        assert "Traceback" not in run.stderr.read()
        assert run.wait() == 130
    assert last_run(api)["state_type"] == "CRASHED"


def test_a_failure_that_cannot_pass_is_one_message_and_is_not_retried(api, cli, tmp_path):
    new_home(tmp_path, more='[storage]\npublish_to = "a-file/plans"\n')
    (tmp_path / "a-file").touch()
    failed = cli("run", ok=False)
    assert "a-file/plans" in failed.stderr.splitlines()[-1] and "Traceback" not in failed.stderr
    assert "trying again" not in failed.stderr
    assert last_run(api)["state_type"] == "FAILED"


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        (None, ["run", "--budget", "5"], "is not a home"),
        ("", ["run"], "no budget"),
        ("", ["run", "--budget", "plenty"], "plenty"),
        ("budget = 5", ["run", "--as-of", "some day"], "some day"),
        ("budget = 5", ["run", "missing.csv"], "missing.csv: no files found"),
        ('budget = 5\n[compute]\ndask = "yes"', ["run"], "scheduler's address"),
        ('budget = 5\nsources = ["a.xml", "a.xml"]', ["run"], "recrawl.toml: sources: a.xml is set twice"),
        ("budget = 5\n[compute]\nmemory = 4", ["run"], '"4GB"'),
        ('budget = 5\n[storage]\npublish_to = "ftp://plans"', ["run"], "ftp:// is not supported"),
        ("", ["serve", "--cron", "0 2 * * *"], "no budget"),
        ("budget = 5", ["serve", "--cron", "nightly"], "is not a cron expression"),
    ],
)
def test_a_mistake_is_found_before_a_server_starts(cli, tmp_path, monkeypatch, settings, arguments, message):
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "prefect"))
    if settings is not None:
        (tmp_path / "recrawl.toml").write_text(settings)
    (line,) = cli(*arguments, ok=False).stderr.splitlines()
    assert message in line
    assert not list(tmp_path.glob("prefect/*.log"))


def test_a_configured_server_that_is_down_is_named(cli, tmp_path, monkeypatch):
    new_home(tmp_path)
    with closed_port() as port:
        monkeypatch.setenv("PREFECT_API_URL", f"http://127.0.0.1:{port}/api")
        assert "PREFECT_API_URL does not answer" in cli("run", ok=False).stderr


def test_fetch_makes_a_crawl_from_nothing_but_a_sitemap(api, cli, tmp_path):
    was_free = []

    def page(request):
        try:
            with Home.open(tmp_path).lock():
                was_free.append(True)
        except TransientError:
            was_free.append(False)
        return Page(f"<h1>{request.path}</h1>", etag='"1"')

    with Site({f"/p/{number}": page for number in range(5)}) as site:
        entries = "".join(f"<url><loc>{site.url(path)}</loc></url>" for path in site)
        site["/sitemap.xml"] = Page(f"<urlset>{entries}</urlset>", content_type="application/xml")
        (tmp_path / "recrawl.toml").write_text(f'sources = ["{site.url("/sitemap.xml")}"]\n[http]\ndelay = "0s"\n')

        assert "Made 5 of 5 visits: 5 downloaded" in cli("run", "--fetch", "--allow-private", "--budget", 30).stdout
        assert "not modified" in cli("run", "--fetch", "--allow-private", "--budget", 30).stdout
        assert [each.path for each in site.requests].count("/robots.txt") == 2  # one for each run
    assert was_free == [True] * 10
    assert query(tmp_path, "SELECT count(DISTINCT url), count(*) FROM fetches").row(0) == (5, 10)


def test_what_a_killed_fetcher_left_is_taken_in_and_a_live_one_is_left_alone(api, cli, tmp_path):
    asked, release = [], Event()

    def page(request):
        asked.append(request.path)
        if len(asked) > 3:
            release.wait()
        return Page(f"<h1>{request.path}</h1>")

    with Site({f"/p/{number}": page for number in range(5)}) as site:
        (tmp_path / "pages.txt").write_text("\n".join(map(site.url, site)))
        settings = 'budget = 5\ningest.pages = "pages.txt"\nhttp = { delay = "0s", timeout = "1h" }'
        (tmp_path / "recrawl.toml").write_text(settings)
        with started(*RECRAWL, "run", "--fetch", "--allow-private", "--home", tmp_path):
            eventually(lambda: len(asked) > 3)
            beside = cli("run")
        release.set()
    assert beside.stderr.count("a fetch is still running") == 1 and "5 URLs: 5 new" in beside.stdout
    assert "5 URLs: 2 new, 3 live" in cli("run").stdout


def test_the_flow_can_be_imported_with_telemetry_off_and_is_never_ahead_of_its_slot(api, tmp_path):
    slot = (datetime.now(UTC) + timedelta(minutes=30)).replace(microsecond=0)
    script = f"""
import os
from datetime import datetime
from recrawl.flows.nightly import nightly
from prefect import get_client
from prefect.flow_engine import run_flow
from prefect.settings import get_current_settings
from prefect.states import Pending, Scheduled

settings = get_current_settings()
assert os.environ["DO_NOT_TRACK"] == "1" and not settings.server.analytics_enabled
assert not settings.cloud.enable_orchestration_telemetry and not settings.telemetry.enable_resource_metrics
print(nightly("a", as_of={AS_OF.isoformat()!r}))

client = get_client(sync_client=True)
scheduled = Scheduled(scheduled_time=datetime.fromisoformat({slot.isoformat()!r}))
run = client.create_flow_run(nightly, parameters={{"home": "b"}}, state=scheduled)
client.set_flow_run_state(run.id, Pending(), force=True)
run_flow(nightly, client.read_flow_run(run.id), parameters={{"home": "b"}})
"""
    new_home(tmp_path / "a"), new_home(tmp_path / "b")
    bare = {name: value for name, value in os.environ.items() if not any(map(name.count, ("TRACK", "TELEM", "ANALY")))}
    ran = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=bare, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert_frame_equal(pl.read_parquet(ran.stdout.strip()), night(new_home(tmp_path / "clean")))
    assert pl.read_parquet_metadata(tmp_path / "b/plans/latest.parquet")["as_of"] == slot.isoformat()
