"""Read a git repository's past, through the commands that a user's configuration does not alter."""

import itertools
import os
import re
import subprocess
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from recrawl.errors import RecrawlError

Files = dict[str, str | None]  # each path's blob, or None where it was deleted
_ENTRY = re.compile(r":\d+ (\d+) \w+ (\w+) \w\0([^\0]*)\0|(\w+)\0")  # a file's mode, blob and path, or else a commit
_PLAIN_FILE = "100"  # how its mode starts, unlike a link's or a submodule's


@dataclass(frozen=True)
class Repository:
    path: Path

    @classmethod
    def clone(cls, url: str, revision: str, path: Path) -> Self:
        """Take only what leads to one revision, which becomes HEAD."""
        repository = cls(path)
        repository.run("init", "--quiet", "--bare")
        repository.run("fetch", "--quiet", "--no-tags", "--", url, revision)
        repository.run("update-ref", "--no-deref", "HEAD", "FETCH_HEAD^{commit}")
        return repository

    def run(self, *words: str, given: Iterable[str] = ()) -> str:
        lines = "".join(f"{line}\n" for line in given).encode()
        quiet = os.environ | {"GIT_TERMINAL_PROMPT": "0"}  # for a repository that is gone, GitHub asks for a password
        done = subprocess.run(["git", "-C", self.path, *words], input=lines, capture_output=True, env=quiet)
        if done.returncode:
            raise RecrawlError(f"git {words[0]} failed in {self.path}: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout.decode(errors="backslashreplace")

    def commits(self, revision: str) -> dict[str, datetime]:
        """The branch's own commits, oldest first, so that a merge counts when it was made. Time never runs back."""
        words = self.run("rev-list", "--first-parent", "--reverse", "--timestamp", "--end-of-options", revision, "--")
        seconds, commits = words.split()[::2], words.split()[1::2]
        times = (datetime.fromtimestamp(each, UTC) for each in itertools.accumulate(map(int, seconds), max))
        return dict(zip(commits, times, strict=True))

    def steps(self, commits: list[str]) -> Iterator[Files]:
        """All the files of the first commit, and then those in which each differs from the one before."""
        nothing = self.run("hash-object", "-t", "tree", "--stdin").strip()
        text = self.run("diff-tree", "-r", "-z", nothing, commits[0])
        pairs = (f"{commit} {parent}" for parent, commit in itertools.pairwise(commits))
        text += self.run("diff-tree", "-r", "-z", "--always", "--stdin", given=pairs)
        files: Files = {}
        for mode, blob, path, commit in (entry.groups() for entry in _ENTRY.finditer(text)):
            if commit:
                yield files
                files = {}
            else:
                files[path] = blob if mode.startswith(_PLAIN_FILE) else None
        yield files

    def sizes(self, blobs: list[str]) -> dict[str, int | None]:
        lines = self.run("cat-file", "--batch-check=%(objectsize)", given=blobs).splitlines()
        return {blob: int(line) if line.isdigit() else None for blob, line in zip(blobs, lines, strict=True)}

    @contextmanager
    def reader(self) -> Iterator[Callable[[str], bytes]]:
        command = ["git", "-C", str(self.path), "cat-file", "--batch=%(objectsize)"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as git:

            def read(blob: str) -> bytes:
                git.stdin.write(f"{blob}\n".encode())
                git.stdin.flush()
                if not (size := git.stdout.readline().strip()).isdigit():
                    raise RecrawlError(f"{self.path} lacks the file {blob}: is it a partial clone?")
                return git.stdout.read(int(size) + 1)[:-1]

            yield read
