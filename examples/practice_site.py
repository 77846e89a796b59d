"""A site to try the recipes on. It lives in memory, and listens on 127.0.0.1 or on the addresses that it is given.

    /guide/1 to /guide/40        guides, listed in /sitemap.xml
    /product/1 to /product/30    products, listed ten each in /category/1 to /category/3
    /vendor?url=URL              a scraping vendor: one of these pages, for 5 credits. /vendor/bill has the total

PUT or POST sets the text or the price of a page, DELETE removes it, and MOVE redirects it to the path that is sent.
"""

import sys
import zlib
from datetime import UTC, datetime, timedelta
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread
from urllib.parse import parse_qs, urlsplit

PORT, CREDITS = 8800, 5
TOOLS = ["anvil", "chisel", "clamp", "drill", "hammer", "lathe", "plane", "saw", "vice", "wrench"]
JOBS = ["choose", "clean", "mend", "store"]


class Site(ThreadingHTTPServer):
    def __init__(self, address):
        super().__init__((address, PORT), Handler)
        self.root, self.bill, self.moved = f"http://{address}:{PORT}", 0, {}
        self.pages = {f"/guide/{n + 1}": f"How to {JOBS[n // 10]} your {TOOLS[n % 10]}." for n in range(40)}
        self.pages |= {f"/product/{n}": f"{n + 20}.00" for n in range(1, 31)}
        self.edited = dict.fromkeys(self.pages, datetime.now(UTC) - timedelta(days=30))

    def show(self, path):
        """The body of a page, or None."""
        if path == "/sitemap.xml":
            guides = [each for each in self.pages if each.startswith("/guide/")]
            rows = (f"<loc>{self.root}{escape(p)}</loc><lastmod>{self.edited[p].isoformat()}</lastmod>" for p in guides)
            urls = "".join(f"<url>{row}</url>" for row in rows)
            return f'<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{urls}</urlset>'
        if path in ("/category/1", "/category/2", "/category/3"):
            products = [f"/product/{10 * int(path[-1]) - back}" for back in range(10)]
            main = "<ul>" + "".join(f"<li>{self.offer(each)}</li>" for each in products if each in self.pages) + "</ul>"
        elif path in self.pages:
            main = self.offer(path) if path.startswith("/product/") else f"<p>{escape(self.pages[path])}</p>"
        else:
            return None
        return f"<!doctype html><title>{escape(path)}</title><nav>Workshop</nav><main>{main}</main>"

    def offer(self, path):
        link = f'<a href="{escape(path)}">{escape(path)}</a>'
        return f'<div class="product">{link} <span class="price">{escape(self.pages[path])}</span></div>'


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site, asked, headers = self.server, urlsplit(self.path), {}
        path = asked.path
        if path == "/vendor/bill":
            return self.answer(200, f"{site.bill} credits\n", {"Content-Type": "text/plain"})
        if path == "/vendor":
            path = urlsplit(parse_qs(asked.query).get("url", [""])[0]).path
            site.bill += CREDITS
            headers["X-Credits"] = CREDITS
        if path in site.moved:
            return self.answer(301, "", headers | {"Location": site.root + site.moved[path]})
        if (body := site.show(path)) is None:
            return self.answer(410 if path in site.edited else 404, "", headers)
        headers["Content-Type"] = "application/xml" if path.endswith(".xml") else "text/html; charset=utf-8"
        headers["ETag"] = f'"{zlib.crc32(body.encode()):x}"'
        unchanged = self.headers["If-None-Match"] == headers["ETag"]
        return self.answer(304 if unchanged else 200, "" if unchanged else body, headers)

    def edit(self):
        site, path = self.server, self.path
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode(errors="replace")
        if self.command in ("DELETE", "MOVE") and path not in site.pages:
            return self.answer(404, "no such page\n", {})
        if self.command == "MOVE":
            site.moved[path] = sent
            path, sent = sent, site.pages.pop(path)
        site.pages[path], site.edited[path] = sent, datetime.now(UTC)
        site.moved.pop(path, None)
        if self.command == "DELETE":
            del site.pages[path]
        return self.answer(200, "", {})

    do_PUT = do_POST = do_DELETE = do_MOVE = edit

    def answer(self, status, body, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body.encode())}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_request(self, code="-", size="-"):
        print(f"{self.command} {self.server.root}{self.path} {code}\n", end="", flush=True)


if __name__ == "__main__":
    for site in map(Site, sys.argv[1:] or ["127.0.0.1"]):
        Thread(target=site.serve_forever, daemon=True).start()
        print(f"Serving {site.root}", flush=True)
    try:
        Event().wait()
    except KeyboardInterrupt:
        sys.exit()
