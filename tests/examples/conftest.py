"""Follows a recipe's README, in a copy of its folder and on ports that are free."""

import os
import re
import runpy
import shlex
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest

from recrawl.cli import app

ROOT = Path(__file__).parents[2]
# A block of commands, and the lines that the README then says they print.
STEP = re.compile(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


class Reader:
    """Takes the README's blocks in order."""

    def __init__(self, folder, ports, capture, servers):
        self.site, self.bucket = (f"http://127.0.0.1:{ports[each]}" for each in ("8800", "9000"))
        self.steps = STEP.findall((folder / "README.md").read_text())
        self._capture, self._servers, self._profile, self._log = capture, servers, "", folder.parent / "servers.log"

    def serve(self, ready):
        """Leave the next block running, once this URL answers."""
        *before, last = self.steps.pop(0)[0].splitlines()
        script = "\n".join([*before, f"exec {last}"])
        with self._log.open("a") as log:
            server = subprocess.Popen(["sh", "-ec", script], stdout=log, stderr=log)
        self._servers.callback(lambda: (server.kill(), server.wait()))
        with httpx.Client(verify=False) as client:
            while server.poll() is None:
                with suppress(httpx.TransportError):
                    if client.head(ready).status_code != 503:
                        return
                time.sleep(0.05)
        pytest.fail(self._log.read_text())

    def define(self):
        """Keep the next block's variables and functions for those that follow."""
        self._profile += self.steps.pop(0)[0]

    def follow(self):
        """Run the next block, see that it prints what the README says, and return all that it printed."""
        commands, promised = self.steps.pop(0)
        printed = self.run(commands)
        words = " ".join(printed.split())
        assert [line for line in promised.splitlines() if " ".join(line.split()) not in words] == [], printed
        return printed

    def run(self, commands):
        self._capture.readouterr()
        for line in commands.splitlines():
            # In this process where that can be done, since starting Python anew takes most of the time.
            match shlex.split(line):
                case ["recrawl", *arguments]:
                    assert not app(arguments, standalone_mode=False)
                case ["python", *arguments]:
                    with pytest.MonkeyPatch.context() as patch:
                        patch.setattr(sys, "argv", arguments)
                        runpy.run_path(arguments[0], run_name="__main__")
                case _:
                    subprocess.run(["sh", "-ec", self._profile + line], check=True, timeout=600)
        return "".join(self._capture.readouterr())

    def requested(self):
        """The practice site's GETs so far."""
        return re.findall(r"^GET (\S+)", self._log.read_text(), re.MULTILINE)


@pytest.fixture
def recipe(tmp_path, monkeypatch, capfd):
    if not shutil.which("curl"):
        pytest.skip("curl is not installed")

    def open_recipe(name):
        ports = {"8800": free_port(), "9000": free_port()}
        for file in [ROOT / "examples/practice_site.py", *filter(Path.is_file, (ROOT / "examples" / name).iterdir())]:
            if file.suffix in (".py", ".sh", ".md", ".toml", ".csv"):
                copy = tmp_path / file.relative_to(ROOT)
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_text(re.sub(r"\b(8800|9000)\b", lambda port: str(ports[port[0]]), file.read_text()))
                shutil.copymode(file, copy)
        monkeypatch.chdir(folder := tmp_path / "examples" / name)
        monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("no_proxy", "*")
        return Reader(folder, ports, capfd, servers)

    with ExitStack() as servers:
        yield open_recipe
