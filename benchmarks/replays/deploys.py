"""A built site's deploys, served on loopback as they were at a given time."""

import mimetypes
import threading
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urljoin, urlsplit

from recrawl.content.html import parse_html
from recrawl.settings.sources import Source
from recrawl.sources.parse import parse
from replays.git import Repository
from replays.layouts import BuiltSite, Read


class Deploys:
    """A page is an HTML file, under whichever of its addresses. Its version is its main text."""

    def __init__(self, repository: Repository, read: Read, site: BuiltSite, revision: str, start: datetime) -> None:
        times = repository.commits(revision)
        commits = list(times)[max(bisect_right(list(times.values()), start) - 1, 0) :]
        root, tree = site.sitemap.removesuffix("sitemap.xml"), {}
        self._times, self._trees = [times[each] for each in commits], []
        for files in repository.steps(commits):
            tree = tree | {path.removeprefix(root): blob for path, blob in files.items() if path.startswith(root)}
            self._trees.append({path: blob for path, blob in tree.items() if blob})
        self._lock, self._read = threading.Lock(), read
        self.read, self.version = cache(self._locked), cache(lambda blob: site.text(self.read(blob)))
        self.links, self.listed = cache(self._links), cache(self._listed)
        self.tree = self._trees[0]
        self.host = urlsplit(self.read(self.tree["sitemap.xml"]).decode().split("<loc>")[1]).netloc

    def _locked(self, blob: str) -> bytes:
        with self._lock:
            return self._read(blob)

    def move_to(self, time: datetime) -> None:
        self.tree = self._trees[max(bisect_right(self._times, time) - 1, 0)]

    def file(self, path: str) -> str | None:
        """That which a path is answered with, as by a static host."""
        name = unquote(path).lstrip("/")
        return next(
            filter(self.tree.__contains__, (name, f"{name}.html", f"{name.rstrip('/')}/index.html".lstrip("/"))), None
        )

    def _links(self, name: str, blob: str) -> list[str]:
        """The paths on the site that a page links to."""
        base, nodes = f"https://{self.host}/{name}", parse_html(self.read(blob)).css("a[href]")
        found = (urlsplit(urljoin(base, (node.attrs["href"] or "").strip())) for node in nodes)
        return list(dict.fromkeys(each.path or "/" for each in found if each.netloc == self.host))

    def _listed(self, blob: str) -> dict[str, str | None]:
        entries = parse(self.read(blob), None, Source(url="sitemap.xml")).entries
        return {urlsplit(url).path: lastmod for url, lastmod in entries.select("url", "lastmod").iter_rows()}

    def sitemap(self) -> dict[str, str | None]:
        """Each listed path's lastmod."""
        return self.listed(self.tree["sitemap.xml"]) if "sitemap.xml" in self.tree else {}

    def pages(self, paths: Iterable[str] = ()) -> dict[str, int]:
        """The version of each page at those paths, or that links lead to. A redirect's stub is no page."""
        reached = {"index.html"}
        for name in (queue := ["index.html"]):
            linked = {
                each for each in map(self.file, self.links(name, self.tree[name])) if each and each.endswith(".html")
            }
            queue += linked - reached
            reached |= linked
        blobs = {
            name: self.tree[name] for name in (*reached, *map(self.file, paths)) if name and name.endswith(".html")
        }
        return {name: self.version(blob) for name, blob in blobs.items() if b'="refresh"' not in self.read(blob)}


@contextmanager
def served(deploys: Deploys, with_sitemap: bool) -> Iterator[tuple[str, list[str]]]:
    """The site's address, and the paths that have been asked for. Its links lead there, not to the real host."""
    asked: list[str] = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            asked.append(path := urlsplit(self.path).path)
            name = deploys.file(path)
            if not name or (not with_sitemap and name.endswith((".xml", ".xml.gz"))):
                self.answer(404, {})
            elif name.endswith("index.html") and not path.endswith(("/", "index.html", "index")):
                self.answer(301, {"Location": f"{path}/"})
            else:
                body = deploys.read(deploys.tree[name])
                for scheme in ("https", "http"):
                    body = body.replace(f"{scheme}://{deploys.host}".encode(), address.encode())
                self.answer(200, {"Content-Type": mimetypes.guess_type(name)[0] or "application/octet-stream"}, body)

        def answer(self, status: int, headers: dict[str, str], body: bytes = b"") -> None:
            self.send_response(status)
            for name, value in (headers | {"Content-Length": str(len(body))}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"{address}/", asked
        finally:
            server.shutdown()
