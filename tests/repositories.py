"""Small git repositories, with commits at chosen times."""

import os
import subprocess
from datetime import UTC, datetime, timedelta

START = datetime(2024, 1, 1, tzinfo=UTC)


class Repo:
    def __init__(self, path):
        self.path = path
        path.mkdir()
        self.git("init", "-qb", "main")

    def git(self, *words, day=0):
        person = {"NAME": "test", "EMAIL": "test@a.example", "DATE": (START + timedelta(days=day)).isoformat()}
        env = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in person.items()}
        env |= {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        return subprocess.check_output(["git", *words], cwd=self.path, env=env, text=True).strip()

    def commit(self, day, files):
        """None deletes a file."""
        for name, text in files.items():
            (path := self.path / name).parent.mkdir(parents=True, exist_ok=True)
            path.unlink() if text is None else path.write_text(text, encoding="utf-8")
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "edit", day=day)
