"""The sample's sites on loopback. Their names do not exist, so the server poses as the home's proxy."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

from recrawl.data_samples.home import set_proxy_port, world_of


@contextmanager
def serving(root: Path) -> Iterator[int]:
    """Answer a sample home's requests, and pass none on. Yields the port, which its settings name meanwhile."""
    world, shift = world_of(root)

    class Sites(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_GET(self) -> None:
            answer = world.answer(self.path, datetime.now(UTC) - shift, self.headers["if-none-match"])
            body = answer.html.encode().ljust(world.pages[self.path].size) if answer.html else b""
            self.send_response_only(answer.status)
            for name, value in (answer.headers | {"content-type": "text/html", "content-length": len(body)}).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Sites) as server:
        set_proxy_port(root, server.server_port)
        Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
            set_proxy_port(root, 0)
