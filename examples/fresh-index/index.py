"""Bring index.db, a full-text index of the crawl, up to date with the feed of changes. Run it in the home."""

import json
import sqlite3
from email.message import Message
from hashlib import md5
from pathlib import Path

from selectolax.lexbor import LexborHTMLParser

import recrawl

SCHEMA = """
CREATE VIRTUAL TABLE IF NOT EXISTS pages USING fts5(url UNINDEXED, text);
CREATE TABLE IF NOT EXISTS cursor AS SELECT 0 AS seq;
"""
# A page's last row has its present state, whether that row is new, changed, gone, back, moved or a correction.
NEWS = "SELECT DISTINCT ON (url) seq, url, kind, state FROM changes WHERE seq > {:d} ORDER BY seq DESC"


def text_of(body):
    """The words of a kept HTML page. Other media have none."""
    about = Message()
    about["Content-Type"] = json.loads(body.with_suffix(".json").read_bytes())["content_type"]
    if "html" not in about.get_content_type():
        return ""
    html, charset = body.read_bytes(), about.get_content_charset()
    page = LexborHTMLParser(html.decode(charset, "replace") if charset else html, encoding=True)
    page.strip_tags(["script", "style", "nav", "footer"])
    return " ".join((page.css_first("main") or page.root).text(separator=" ").split())


db = sqlite3.connect("index.db")
db.executescript(SCHEMA)
with db:  # the pages and the cursor are committed together, so a kill loses nothing
    [cursor] = db.execute("SELECT seq FROM cursor").fetchone()
    for seq, url, kind, state in recrawl.Home().query(NEWS.format(cursor)).sort("seq").iter_rows():
        name = md5(url.encode(), usedforsecurity=False).hexdigest()
        rowid = int(name[:15], 16)  # FTS5 finds a row quickly only by its number
        db.execute("DELETE FROM pages WHERE rowid = ?", [rowid])
        if state == "live":
            text = text_of(Path("bodies", name[:2], f"{name}.body"))
            db.execute("INSERT INTO pages (rowid, url, text) VALUES (?, ?, ?)", [rowid, url, text])
        db.execute("UPDATE cursor SET seq = ?", [seq])
        print("indexed" if state == "live" else "dropped", url, f"({kind})")
