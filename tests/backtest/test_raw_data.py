"""The benchmarks on a real crawler's log and on real HTML, each built from a small repository."""

import json
import re
from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
import results
from replays.cases import RECRAWL, Contest, cases_of
from replays.judges import JUDGES, mistakes
from replays.layouts import BuiltSite
from replays.logged import CrawlerLog, OnTheLog
from replays.pinned import LOG, NEW_LOG, Pin
from replays.pinned_crawls import CrawlPin
from repositories import START, Repo
from source_files import urlset

from recrawl.errors import RecrawlError


def clone(cache, name):
    (cache / "clones/owner").mkdir(parents=True, exist_ok=True)
    return Repo(cache / "clones/owner" / name)


def date(day):
    return f"{START + timedelta(days=day):%F}"


def log_pin(cache, answers, days):
    """Each URL has an answer a day: a status, a hash, an exception or, for no fetch, None."""
    repo, files = clone(cache, "log"), {}
    for number, (url, daily) in enumerate(answers.items()):
        for day, answer in enumerate(daily):
            entry = {"endpoint-url": url, "entry-date": f"{date(day)}T00:20:00.5"}
            if isinstance(answer, int):
                entry["status"] = str(answer)
            elif answer == "Timeout":
                entry["exception"] = answer
            else:
                entry |= {"status": "200", "resource": f"{number}{answer}", "response-headers": {"ETag": answer}}
            if answer:
                files[f"log/{date(day)}/{number}.json"] = json.dumps(entry)
    repo.commit(days, files)
    return Pin("owner/log", repo.git("rev-parse", "HEAD"), "MIT", "a log", CrawlerLog("log"), date(days), days)


def test_a_logs_world_fails_and_changes_where_the_log_did(tmp_path):
    answers = {
        "https://a.example/edited": ["a", "a", "a", 404, "Timeout", 200, "b", "b", "b", "after the end"],
        "https://a.example/retired": [None, "a", "a", "a", "a"],
        "a.example/no-scheme": ["Timeout"] * 9,
    }
    history = log_pin(tmp_path, answers, 9).history(LOG, tmp_path)
    trial = Contest(cases_of([history])[LOG]).trial
    world = trial.world
    edited, retired = np.argsort(world.pages["url"].to_list())
    assert np.flatnonzero(world.failing[:, edited]).tolist() == [3, 4, 5]
    assert world.version[:, edited].tolist() == [0] * 6 + [1] * 3
    assert (world.born[retired], world.dropped[retired]) == (1, 5)

    crawler, told = OnTheLog(trial, history.log), []
    observe = crawler.planner.observe
    crawler.planner.observe = lambda **tables: (told.append(tables.get("fetches")), observe(**tables))
    crawler.choose = lambda budget: (crawler._tell(), (np.array([edited]), np.array([False])))[1]
    assert trial.best([crawler], 1, listens=True).freshness == 1
    rows = pl.concat(each for each in told if each is not None).filter(pl.col("fetched_at") > START + timedelta(days=3))
    assert rows.select("status", "error", "etag").rows() == [
        *[(404, None, None), (None, "Timeout", None), (200, None, None)],
        *[(200, None, "b")] * 2,
    ]


def test_a_long_log_and_its_last_days_are_scored_on_the_same_days(tmp_path):
    history = log_pin(tmp_path, {"https://a.example/": ["a"] * 290 + ["b"] * 10}, 300).history(LOG, tmp_path)
    long, short = (Contest(cases_of([history])[name]).trial.world for name in (LOG, NEW_LOG))
    assert [(world.warm_up, world.watched.sum()) for world in (long, short)] == [(60, 240), (14, 240)]
    assert long.starts[60:] == short.starts[14:] and (long.version[60:] == short.version[14:]).all()


def test_leaving_dead_pages_alone_beats_round_robin(tmp_path):
    versions = (np.random.default_rng(0).random((40, 45)) < 0.05).cumsum(axis=1)
    answers = {f"https://a.example/{page}": [f"v{each}" for each in daily] for page, daily in enumerate(versions)}
    answers |= {f"https://a.example/dead/{page}": [404] * 45 for page in range(40)}
    case = cases_of([log_pin(tmp_path, answers, 45).history(LOG, tmp_path)])[LOG]
    contest = Contest(replace(case, shares=(0.2,)))
    assert min(contest.result(policy)["score"] for policy in ("back-off", RECRAWL)) > 1.4


def html(text, clock=0, menu="Home", token=0):
    return (
        f"<html><head><script>var token = {token}</script></head><body><nav>{menu}</nav>"
        f"<main><h1>Terms</h1><p>{text}</p><p class=clock>{clock} visitors</p></main></body></html>"
    )


def archive_pin(cache, weeks):
    snapshots, declared = clone(cache, "snapshots"), clone(cache, "declarations")
    css = {"select": "main", "remove": [".clock"]}
    terms = {
        "Terms": {"fetch": "https://a.example/terms", **css},
        "Terms again": {"fetch": "https://a.example/terms", **css},
        "Privacy": {"combine": [{"fetch": "https://a.example/legal/privacy.html"}], **css},
        "Imprint": {"fetch": "https://a.example/imprint", "select": {"startAfter": "nav", "endAfter": "main"}},
    }
    declared.commit(0, {"declarations/A.json": json.dumps({"terms": terms}), "declarations/A.history.json": "{}"})
    for week, files in enumerate(weeks):
        snapshots.commit(7 * week - 0.5, {f"A/{name}.html": body for name, body in files.items()})
    commit, pages = snapshots.git("rev-parse", "HEAD"), ("owner/declarations", declared.git("rev-parse", "HEAD"))
    return CrawlPin("owner/snapshots", commit, "MIT", "terms", pages, date(7 * len(weeks) - 7))


def test_an_archives_selectors_tell_real_changes_from_noise(tmp_path):
    old, new = "You may cancel at any time.", "You may never cancel."
    pages = [
        *((html(old, token=week), "same" if week else "unclear") for week in range(4)),
        (html(old, menu="Start"), "same"),
        (html(new), "changed"),
        (html(old), "unclear"),
        (html(f"<a href=/b>{old}</a>"), "unclear"),
        ("<p>Are you a robot?</p>", "unclear"),
    ]
    weeks = [{"Terms": body, "Terms again": body, "Imprint": body} for body, _ in pages]
    weeks[0]["Privacy #legal-privacy"], weeks[3]["Privacy #legal-privacy"] = html("Kept.", 1), html("Kept.", 2)
    crawl = archive_pin(tmp_path, weeks).crawl("a", tmp_path)
    assert dict(crawl.truth().group_by("url").agg("label").rows()) == {
        "https://a.example/terms": [label for _, label in pages],
        "https://a.example/legal/privacy.html": ["unclear", "same"],
    }
    found = {judge: mistakes(crawl, judge) for judge in JUDGES}
    assert [(each["changed"], each["same"], each["missed"]) for each in found.values()] == [(1, 3, 0)] * 3
    assert [found[f"a hash of the {what}"]["false"] for what in ("bytes", "visible text")] == [3, 2]
    assert found[RECRAWL]["false"] <= 1


def test_a_built_site_is_judged_once_and_an_edit_to_its_template_is_not_scored(tmp_path, capsys, monkeypatch):
    repo, names = clone(tmp_path, "site"), [f"{page}.html" for page in range(4)]
    repo.commit(-1, {name: html(name) for name in names})
    (repo.path / "sitemap.xml").write_bytes(urlset([f"https://b.example/{name}" for name in names]).encode())
    repo.commit(-0.5, {})
    repo.commit(20, {"0.html": html("0.html was edited"), "1.html": html("1.html", menu="Start")})
    repo.commit(27, {name: (repo.path / name).read_text().replace("Terms", "Rules") for name in names})
    pin = CrawlPin("owner/site", repo.git("rev-parse", "HEAD"), "MIT", "", BuiltSite("sitemap.xml", "b"), date(28))
    monkeypatch.setattr(results, "CRAWLS", {"b": pin})
    results.main(words := ["html", "--cache", str(tmp_path)])
    shown = capsys.readouterr().out
    assert re.findall(r"(\d+) +(\d+)\n", shown) == [("0", "0"), ("0", "1"), ("0", "1"), ("1", "3")]

    monkeypatch.setattr(results, "mistakes", lambda *given: 1 / 0)
    (repo.path / ".git/HEAD").unlink()
    results.main(words)
    assert capsys.readouterr().out == shown
    with pytest.raises(RecrawlError, match="git rev-list failed"):
        replace(pin, weeks=4).crawl("b", tmp_path)
