"""Finished runs, kept so that the next call need not repeat them."""

import hashlib
import json
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import recrawl
from recrawl import sql, transforms

Result = dict[str, Any]


class Case(Protocol):
    name: str
    inputs: str


class Store:
    """A run is current while its inputs and all the code that made it are as they were."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def results(self, case: Case, stale_too: bool = False) -> dict[str, Result]:
        path = self._path(case)
        kept = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
        return {policy: result for policy, result in kept.items() if stale_too or result["code"] == code_digest()}

    def keep(self, case: Case, policy: str, result: Result) -> None:
        path, results = self._path(case), self.results(case, stale_too=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".draft")
        draft.write_text(json.dumps(results | {policy: result | {"code": code_digest()}}, indent=1), encoding="utf-8")
        draft.replace(path)

    def _path(self, case: Case) -> Path:
        return self.folder / f"{case.name}-{hashlib.sha256(case.inputs.encode()).hexdigest()[:12]}.json"


@cache
def code_digest() -> str:
    folders = [Path(package.__file__).parent for package in (recrawl, transforms, sql)] + [Path(__file__).parent]
    files = {path.resolve() for folder in folders for kind in ("*.py", "*.sql") for path in folder.rglob(kind)}
    return hashlib.sha256(b"".join(sorted(path.read_bytes() for path in files))).hexdigest()[:12]
