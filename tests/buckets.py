"""A real S3 server on loopback, and a proxy before it that counts bytes and fails on demand."""

import atexit
import http.client
import json
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import pytest
from botocore.session import Session
from loopback import Site

from recrawl.storage.places import locate

KEY, SECRET = "tester", "not-a-secret"
_numbers = count()


@cache
def minio():
    """The port of one server for all tests of this process."""
    if not (program := shutil.which("minio")):
        pytest.skip("minio is not installed")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    folder = tempfile.mkdtemp()
    env = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    command = [program, "server", "--quiet", "--address", f"127.0.0.1:{port}", f"{folder}/data"]
    server = subprocess.Popen(command, env=env | {"HOME": folder}, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    atexit.register(lambda: (server.kill(), server.wait(), shutil.rmtree(folder, ignore_errors=True)))
    while server.poll() is None:
        with suppress(OSError):
            if _ask(port, "GET", "/minio/health/cluster")[0].status == 200:
                return port
        time.sleep(0.1)
    pytest.fail("minio did not start")


@contextmanager
def reaching(port):
    """The environment of a user of that port. Should a library ask for cloud metadata, it asks a watched site."""
    with Site() as metadata, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "RECRAWL_USE_ROLE"))]:
            patch.delenv(name)
        for name, value in {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": metadata.url(""),
            "AWS_METADATA_ENDPOINT": metadata.url(""),
        }.items():
            patch.setenv(name, value)
        yield
        assert metadata.requests == []


@cache
def client():
    return Session().create_client(
        "s3",
        "us-east-1",
        endpoint_url=f"http://127.0.0.1:{minio()}",
        aws_access_key_id=KEY,
        aws_secret_access_key=SECRET,
    )


def new_bucket(name=None, public=False):
    name = name or f"bucket-{next(_numbers)}"
    client().create_bucket(Bucket=name)
    if public:
        rule = {"Effect": "Allow", "Principal": "*", "Action": "s3:*", "Resource": f"arn:aws:s3:::{name}*"}
        client().put_bucket_policy(Bucket=name, Policy=json.dumps({"Version": "2012-10-17", "Statement": [rule]}))
    return locate(f"s3://{name}")


def upload(folder, to):
    for file in folder.rglob("*"):
        if file.is_file():
            (to / file.relative_to(folder).as_posix()).write_bytes(file)
    return to


class Proxy(ThreadingHTTPServer):
    """`fault` is given each request's kind and path. It gives None, a status, "lose" (the answer) or "cut"."""

    request_queue_size = 128

    def __init__(self):
        self.behind, self.fault = minio(), lambda kind, path: None
        self.traffic = []  # each request's kind, path and bytes
        super().__init__(("127.0.0.1", 0), _Forwarder)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Forwarder(BaseHTTPRequestHandler):
    def forward(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        kind = "LIST" if "list-type" in self.path else "DELETE" if self.path.endswith("?delete") else self.command
        if isinstance(fault := self.server.fault(kind, self.path), int):
            self.send_response(fault)
            self.send_header("Content-Length", "0")
            self.end_headers()
            return
        answer, body = _ask(self.server.behind, self.command, self.path, sent, dict(self.headers))
        self.server.traffic.append((kind, self.path, len(sent) + len(body)))
        if fault != "lose":
            self.send_response_only(answer.status)
            for name, value in answer.getheaders():
                if name.lower() not in ("transfer-encoding", "connection"):
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    def handle(self):
        with suppress(ConnectionError):  # a client may stop listening
            super().handle()

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward

    def log_message(self, *_):
        pass


def _ask(port, method, path, body=None, headers=None):
    link = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        link.request(method, path, body, headers or {})
        return (answer := link.getresponse()), answer.read()
    finally:
        link.close()
