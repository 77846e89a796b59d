"""Bodies of each kind, from each kind of log."""

import gzip
import hashlib
import json
import sqlite3
import zlib
from datetime import timedelta

import polars as pl
import pyarrow as pa
import pytest
from bodies import START, article, changes, crawled, log, stored_text

from recrawl import Home, hash_record


def pdf(*lines, made="", pages=1, stream=None):
    text = "BT /F1 12 Tf 14 TL 72 720 Td " + " ".join(f"({line}) '" for line in lines) + " ET"
    packed = stream or zlib.compress(text.encode())
    page = b"<< /Type /Page /Parent 2 0 R /Contents 4 0 R /Resources << /Font << /F1 5 0 R >> >> >>"
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R >>",
        b"<< /Type /Pages /Kids [%s] /Count %d >>" % (b"3 0 R " * pages, pages),
        page,
        b"<< /Length %d /Filter /FlateDecode >>\nstream\n%s\nendstream" % (len(packed), packed),
        b"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
        b"<< /Producer (%s) >>" % made.encode(),
    ]
    body = b"".join(b"%d 0 obj\n%s\nendobj\n" % each for each in enumerate(objects, 1))
    return b"%PDF-1.4\n" + body + b"trailer\n<< /Size 7 /Root 1 0 R /Info 6 0 R >>\n%%EOF\n"


def test_a_pdf_is_its_text_and_a_scan_its_bytes(tmp_path):
    def page(n, night):
        lines = ("A permit for a stall on the market square costs", f"{120 + night // 2} a year.") if n else ()
        return pdf(*lines, made=str(night))

    home = crawled(tmp_path, log(page, 2, 3))
    assert changes(home) == {(0, 1), (0, 2), (1, 2)}
    assert home.query("FROM documents")["text"].to_list() == [
        "A permit for a stall on the market square costs 121 a year."
    ]


@pytest.mark.parametrize(
    ("body", "medium", "reason"),
    [
        (b"%PDF-1.4 and no more", "application/pdf", "damaged"),
        (pdf("x", pages=2001), "application/pdf", "over 2,000 pages"),
        ("<div>" * 2001 + "x", "text/html", "nested over 2,000 deep"),
        ("<p>x" * 100_001, "text/html", "over 100,000 blocks"),
        ("[" * 100_000, "application/json", "nested too deeply"),
    ],
    ids=range(5),
)
def test_a_body_past_a_limit_says_so(body, medium, reason):
    assert reason in hash_record(body, medium).error


def test_a_pdf_that_takes_too_long_is_given_up(monkeypatch):
    monkeypatch.setattr("recrawl.content.pdf.MAX_PDF_SECONDS", 0.001)
    assert "seconds to read" in hash_record(pdf("x"), "application/pdf").error


def test_json_is_data():
    def hashed(text, **rules):
        return hash_record(text, "application/ld+json", **rules).content_hash

    assert (
        hashed('{"a": 1, "b": [2.0, "é"]}') == hashed('{"b":[2,"\\u00e9"],"a":1}') != hashed('{"a": 1, "b": ["é", 2]}')
    )
    assert hashed('{"a": "1"}') != hashed('{"a": 1}')
    assert hashed("{broken") != hashed("{broken too")
    first, later, other = (json.dumps({"rows": [{"at": at, "n": n}]}) for at, n in ((1, 1), (2, 1), (2, 2)))
    assert hashed(first, ignore="rows.at") == hashed(later, ignore="rows.at") != hashed(other, ignore="rows.at")


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [("iso-8859-1", "cp1252", "9 €"), ("gb2312", "gbk", "有貨"), ("sjis", "cp932", "㈱①"), ("euc-kr", "cp949", "똠")],
)
def test_a_charset_means_what_it_does_in_a_browser(label, codec, text):
    assert hash_record(text) == hash_record(text.encode(codec), f"text/html; charset={label}")
    assert hash_record(text) == hash_record(f"<meta charset='{label}'>{text}".encode(codec))


def page(n, night):
    return article(n, f'<p>"Fee", \ufffd\n{night // 4 * (n == 1)}</p>', lead=f"<div>{night} views</div>")


ROWS = log(page, 3, 5)


def as_warc(rows, coding):
    """With a revisit of each page on one of the nights."""
    records = []
    for url, at, body, _ in rows.iter_rows():
        packed = pa.compress(body.encode(), {"br": "brotli"}.get(coding, coding), asbytes=True)
        head = f"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Encoding: {coding}\r\n".encode()
        block = head + b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(packed), packed)
        about = (
            f"WARC/1.1\r\nWARC-Target-URI: {url}\r\nWARC-Payload-Digest: sha1:{hashlib.sha1(packed).hexdigest()}\r\n"
        )
        for kind, time, payload in (("response", at, block), ("revisit", at + timedelta(hours=1), head + b"\r\n")):
            if kind == "response" or at.day == 5:
                more = f"WARC-Type: {kind}\r\nWARC-Date: {time:%FT%TZ}\r\nContent-Length: {len(payload)}\r\n\r\n"
                records.append((about + more).encode() + payload + b"\r\n\r\n")
    return b"".join(records)


def as_sqlite(path):
    with sqlite3.connect(path) as db:
        db.execute("CREATE TABLE log (url, fetched_at, status, content, mime_type)")
        rows = [(url, at.isoformat(), 200, body.encode("utf-16"), "text/html") for url, at, body, _ in ROWS.iter_rows()]
        db.executemany("INSERT INTO log VALUES (?, ?, ?, ?, ?)", rows)
    db.close()


LOGS = {
    "log.csv": lambda path: ROWS.rename({"body": "HTML"}).write_csv(path),
    "log.jsonl": lambda path: ROWS.rename({"body": "response_body"}).write_ndjson(path),
    "log.parquet": lambda path: ROWS.with_columns(
        body=pl.Series([gzip.compress(each.encode()) for each in ROWS["body"]])
    ).write_parquet(path),
    "digests.parquet": lambda path: ROWS.with_columns(
        sha1=pl.Series([hashlib.sha1(each.encode()).hexdigest() for each in ROWS["body"]])
    ).write_parquet(path),
    "log.db": as_sqlite,
    **{
        f"{coding}.warc": lambda path, coding=coding: path.write_bytes(as_warc(ROWS, coding))
        for coding in ("gzip", "br")
    },
}


@pytest.mark.parametrize("name", LOGS)
def test_every_kind_of_log_gives_the_same_changes_and_documents(tmp_path, name):
    LOGS[name](tmp_path / name)
    home = Home(tmp_path / "home")
    assert home.ingest(tmp_path / name).is_empty()
    assert changes(home) == {(1, 4)}
    assert home.query("FROM documents WHERE url LIKE '%1'")["text"].item().endswith('"Fee", \ufffd 1')


def test_many_small_logs_and_one_that_grows(tmp_path):
    for number, row in enumerate(ROWS.iter_slices(1)):
        row.write_ndjson(tmp_path / f"{number}.jsonl")
    (small := Home(tmp_path / "small")).ingest([*tmp_path.glob("*.jsonl")])
    growing = Home(tmp_path / "growing")
    for rows in (7, 15):
        ROWS.head(rows).write_ndjson(tmp_path / "log.json")
        growing.ingest(tmp_path / "log.json")
    assert changes(small) == changes(growing) == {(1, 4)}
    assert growing.query("FROM ingests")["rows"].to_list() == [7, 8]
    assert growing.query("FROM fetches ORDER BY fetched_at")["content_hash"].to_list() == [
        hash_record(each)[0] for each in ROWS["body"]
    ]


def test_a_hash_of_the_users_own_record_still_decides(tmp_path):
    own = pl.when(pl.col("fetched_at") > START + timedelta(days=2, seconds=1)).then(pl.lit("b")).otherwise(pl.lit("a"))
    home = crawled(tmp_path, ROWS.with_columns(content_hash=own + pl.col("url")))
    assert changes(home) == {(0, 3), (1, 3), (2, 2)}
    assert home.query("FROM documents").height == 3


def test_a_bad_body_costs_only_its_fetch_and_no_reject_keeps_one(tmp_path):
    bodies = ["<p>Fine</p>", "<p>" + "x" * 2000, "<script></script>", "<p>PRIVATE</p>"]
    rows = log(lambda n, _: bodies[n], 4, 1).with_columns(status=pl.Series([200, 200, 200, 7]))
    (tmp_path / "recrawl.toml").write_text('fetch.max_body = "1kB"')
    home = Home(tmp_path)
    assert home.ingest(rows.with_columns(recrawl_copy=pl.Series([None, '{"texts": 1}', "[", None]))).height == 1
    errors = home.query("FROM fetches ORDER BY url")["error"].to_list()
    assert errors[0] is None and "fetch.max_body (1,000 bytes)" in errors[1] and "no text" in errors[2]
    assert "PRIVATE" not in stored_text(tmp_path)


def test_a_path_that_no_body_of_a_log_has_is_pointed_out(tmp_path):
    rows = log(lambda n, _: json.dumps({"hits": [{"meta": {"took": n}, "name": f"item {n}"}]}), 5, 1)
    home = crawled(tmp_path, rows, settings='[fetch.extract."*"]\nignore = ["hits.meta.took", "meta.took"]')
    [message] = home.query("SELECT message FROM checks")["message"]
    assert message.endswith("fetch.extract.*.ignore: 'meta.took' is in none of 5 pages")
