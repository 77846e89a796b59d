"""The Prefect server that a command starts for itself, and `serve`."""

import re
import signal
import subprocess
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import httpx
import polars as pl
from loopback import Site
from nights import BUDGET, RECRAWL, eventually, is_gone, latest, listening, new_home, started

EVERY_FIVE_SECONDS = "* * * * * */5"
PIPED = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}


def runs_of(api, home, state, auth=None):
    wanted = {"flow_runs": {"state": {"type": {"any_": [state]}}}}
    runs = httpx.post(f"{api}/flow_runs/filter", json=wanted, auth=auth).json()
    return [run for run in runs if run["parameters"].get("home") == str(home)]


def deployment_of(api, home):
    (found,) = (each for each in httpx.post(f"{api}/deployments/filter").json() if str(home) in each["description"])
    return found


def test_run_needs_no_server_is_quiet_and_keeps_it_from_the_proxy(cli, tmp_path, monkeypatch):
    new_home(tmp_path / "elsewhere")
    with Site() as proxy:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.url(""))
        ran = cli("run", "elsewhere/logs", "--budget", 20, "--home", "new")
    assert not proxy.requests
    assert [line.split()[0] for line in ran.stdout.splitlines() if line[0] != " "] == ["Ingested", "Planned", "Wrote"]
    assert not re.search("prefect|error|flow run", ran.stderr, re.IGNORECASE), ran.stderr
    assert latest(tmp_path / "new").height == 20


def test_the_server_of_a_killed_run_does_not_outlive_it(tmp_path):
    with started(*RECRAWL, "run", "--home", new_home(tmp_path)) as run:
        eventually(lambda: listening(run))
        children = run.children(recursive=True)
        run.kill()
        eventually(lambda: all(map(is_gone, children)))


def test_serve_starts_a_server_on_loopback_fires_and_cleans_up(tmp_path):
    with started(*RECRAWL, "serve", "--cron", EVERY_FIVE_SECONDS, "--home", new_home(tmp_path), **PIPED) as serve:
        ui = next(line for line in serve.stdout if "UI is at" in line).split()[-1]
        assert "<html" in httpx.get(ui, follow_redirects=True).text
        assert {address.ip for address in listening(serve)} == {"127.0.0.1"}

        password = Path(next(line for line in serve.stdout if "password is in" in line).split()[-1])
        assert httpx.post(f"{ui}/api/deployments/filter").status_code == 401
        assert password.stat().st_mode & 0o077 == 0

        auth = tuple(password.read_text().strip().split(":"))
        run = eventually(lambda: runs_of(f"{ui}/api", tmp_path, "COMPLETED", auth))[0]
        as_of = pl.read_parquet_metadata(tmp_path / "plans/latest.parquet")["as_of"]
        assert datetime.fromisoformat(as_of) >= datetime.fromisoformat(run["expected_start_time"])
        assert latest(tmp_path).height == BUDGET

        eventually(lambda: len(serve.children()) > 1)  # the next run is under way
        children = serve.children(recursive=True)
        serve.send_signal(signal.SIGTERM)
        output = serve.communicate(timeout=120)[0]
        assert serve.returncode == 0 and f"Planned {BUDGET} visits" in output
        eventually(lambda: all(map(is_gone, children)), seconds=10)


def test_serve_uses_the_configured_server_and_makes_up_only_the_last_missed_run(api, tmp_path):
    command = [*RECRAWL, "serve", "--cron", "0 0 29 2 *", "--budget", 7, "--home", new_home(tmp_path)]
    with started(*command, **PIPED) as serve:
        assert api.removesuffix("/api") in next(line for line in serve.stdout if "UI is at" in line)
        assert not serve.children()
        serve.terminate()
        assert serve.wait() == 0

    deployment = deployment_of(api, tmp_path)
    assert deployment["paused"]
    missed = [datetime.now(UTC) - timedelta(days=days) for days in (3, 2, 1)]
    for slot in missed:
        state = {"type": "SCHEDULED", "state_details": {"scheduled_time": slot.isoformat()}}
        # The server answers 503 while its SQLite file is busy.
        address = f"{api}/deployments/{deployment['id']}/create_flow_run"
        create = partial(httpx.post, address, json={"state": state, "idempotency_key": slot.isoformat()}, timeout=60)
        eventually(lambda create=create: create().is_success)

    with started(*command, **PIPED) as serve:
        (run,) = eventually(lambda: runs_of(api, tmp_path, "COMPLETED"))
        assert datetime.fromisoformat(run["expected_start_time"]) == missed[-1]
        resumed = deployment_of(api, tmp_path)
        assert not resumed["paused"] and resumed["schedules"][0]["active"]
        serve.send_signal(signal.SIGINT)
        output = serve.communicate(timeout=120)[0]
        assert serve.returncode == 0 and "Traceback" not in output, output
    assert latest(tmp_path).height == 7
    assert not runs_of(api, tmp_path, "SCHEDULED")
