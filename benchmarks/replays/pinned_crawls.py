"""The public repositories whose HTML docs/results.md is measured on."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from replays import weekly
from replays.layouts import BuiltSite
from replays.pinned import PINNED, opened


@dataclass(frozen=True)
class CrawlPin:
    repository: str  # on GitHub
    commit: str
    licence: str
    holds: str
    pages: BuiltSite | tuple[str, str]  # or else the repository that declares them, and its commit
    end: str = "2026-08-22"
    weeks: int = 53

    def crawl(self, name: str, cache: Path) -> weekly.Crawl:
        """Only the crawl is kept. Its pin is written last, so a folder that has one is whole."""
        crawl = weekly.Crawl(f"html-{name}", cache / "crawls" / name)
        built_from = crawl.folder / "pin.txt"
        if built_from.exists() and built_from.read_text(encoding="utf-8") == repr(self):
            return crawl
        built_from.unlink(missing_ok=True)
        if not isinstance(pages := self.pages, BuiltSite):
            with opened(*self.pages, cache) as clone:
                pages = weekly.declarations(clone, self.pages[1])
        with opened(self.repository, self.commit, cache) as clone:
            end = datetime.fromisoformat(self.end).replace(tzinfo=UTC)
            weekly.build(crawl, clone, self.commit, pages, self.weeks, end)
        built_from.write_text(repr(self), encoding="utf-8")
        return crawl


def _archive(name: str, holds: str, snapshots: str, declarations: str, credit: str = "Open Terms Archive") -> CrawlPin:
    stem, licence = f"OpenTermsArchive/{name}", f"ODC-By-1.0, {credit}"
    return CrawlPin(f"{stem}-snapshots", snapshots, licence, holds, (f"{stem}-declarations", declarations))


ARCHIVES = {
    "dating": _archive(
        "dating",
        "dating services' legal pages",
        "236e9cdcf58a874603e475960c44d455281b2ed3",
        "f4627e0560f34385c867f052a8ad2d55e41332ad",
        "Open Terms Archive and the Dating Privacy collective",
    ),
    "genai-eu": _archive(
        "genai-eu",
        "AI services' legal pages",
        "eee9d4fdd39442f8480da3233568bd9af6555207",
        "b95bd2186005a35d140968155b77e8412ac60c46",
    ),
    "sante": _archive(
        "sante-numerique-france",
        "French health services' legal pages",
        "03eb393256597cb8b3739e58cce3d23b036995a7",
        "744f1493a32a77cffc1ff78d5d680b65bdedb9e9",
    ),
}
MANUALS = {
    name: CrawlPin(pin.repository, pin.commit, pin.licence, pin.holds, pin.layout, pin.end)
    for name, pin in PINNED.items()
    if isinstance(pin.layout, BuiltSite)
}
CRAWLS = ARCHIVES | MANUALS
