"""Of two writers one wins, and a dead one holds nothing for long."""

import time
from itertools import chain, repeat

import pytest
from buckets import reaching
from loopback import Page, Site

from recrawl.errors import RecrawlError, TransientError
from recrawl.storage import appending, locks
from recrawl.storage.places import listing, locate
from recrawl.store.home import Home
from recrawl.store.tables import SCHEMAS

ROW = SCHEMAS["rejects"].to_frame().clear(1).fill_null(1)


def test_a_restored_home_goes_on_past_the_feed_numbers_that_it_lost(bucket):
    home, manifest = Home.open(bucket, create=True), bucket / "record/manifest.json"
    backup = {file: file.read_bytes() for file in listing(bucket / "record")}
    with home.changing() as change:
        change.manifest.last_seq = 500
    with home.changing() as change:
        assert change.manifest.last_seq == 500
    while manifest.stat().st_mtime == float(backup[manifest.with_suffix(".written")]):  # its clock has whole seconds
        manifest.write_bytes(backup[manifest])
    for file, content in backup.items():
        file.write_bytes(content)
    with home.changing() as change:
        assert change.manifest.last_seq > 500


def test_of_two_commits_the_second_is_told(bucket):
    home = Home.open(bucket, create=True)
    first, second = home.manifest, home.manifest
    first.shards, second.shards = 2, 4
    first.write(bucket / "record/manifest.json")
    with pytest.raises(TransientError, match="another writer"):
        second.write(bucket / "record/manifest.json")
    assert home.manifest.shards == 2


def test_a_living_holder_keeps_the_lock_past_its_lease(bucket, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 2.5)
    with Home.open(bucket, create=True).lock():
        time.sleep(3.6)
        with pytest.raises(TransientError, match="locked by process"), Home.open(bucket).lock():
            pass
    with Home.open(bucket).lock():
        pass


@pytest.mark.parametrize("heeds_its_lease", [True, False])
def test_a_stalled_holder_loses_the_lock_and_harms_nothing(bucket, monkeypatch, heeds_its_lease):
    monkeypatch.setattr(locks.Lease, "_keep", lambda *_: None)
    stalled, other = Home.open(bucket, create=True), Home.open(bucket)
    with pytest.raises(TransientError, match=r"lapsed|another writer"), stalled.changing() as change:
        change.add("rejects", ROW)
        if not heeds_its_lease:  # it stalls between its last look at the lease and its commit
            checks = chain([lambda: None], repeat(stalled.confirm_lock))
            monkeypatch.setattr(stalled, "confirm_lock", lambda: next(checks)())
        monkeypatch.setattr(locks, "LEASE_SECONDS", 0)
        (later := other.changing()).__enter__().add("rejects", ROW.vstack(ROW))
    later.__exit__(None, None, None)
    assert other.scan("rejects").collect().height == 2


def test_a_server_that_ignores_conditions_is_refused(monkeypatch):
    def put(handler):
        handler.rfile.read(int(handler.headers["Content-Length"]))
        handler.do_GET()

    with Site() as server, reaching(server.port):
        monkeypatch.setattr(server._server.RequestHandlerClass, "do_PUT", put, raising=False)
        replies = iter([Page(status=404), *[Page(etag='"1"', honours_validators=False)] * 2])
        server["/careless/lock"] = lambda _: next(replies)
        with pytest.raises(RecrawlError, match="ignores conditional"), locks.locked(locate("s3://careless/lock"), ""):
            pass


def test_lines_outlive_their_writer_and_count_once(bucket, monkeypatch):
    monkeypatch.setattr(appending, "SEND_SECONDS", 0)
    (file := bucket / "journal.jsonl").write_bytes(b"start")
    (killed := appending.lines_at(file)).append(b"one")
    killed._sender.join()
    heir = appending.lines_at(file)
    assert list(heir.read()) == [b"start", b"one"]
    monkeypatch.setattr(appending, "remove", lambda _: None)  # killed in its turn
    heir.replace(b"total")
    assert list(appending.lines_at(file).read()) == [b"total"]
