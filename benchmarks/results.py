"""Score recrawl and simple rules on change histories, a crawler's log and real HTML. docs/results.md has the method.

With neither --histories nor --repository, this clones the pinned public repositories from GitHub.
"""

import argparse
import logging
import re
import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from replays import tables
from replays.ablations import WITHOUT
from replays.cases import DAYS, RECRAWL, SITE_DAYS, Case, Contest, cases_of
from replays.git import Repository
from replays.history import History, read_all
from replays.judges import HTML, JUDGES, mistakes
from replays.layouts import BuiltSite, FilePerPage, build, slug
from replays.pinned import LOG, NEW_LOG, PINNED, PINNED_LOG, are_pinned
from replays.pinned_crawls import CRAWLS
from replays.store import Store, code_digest
from replays.weekly import Crawl

from recrawl.errors import RecrawlError, suggest

ROOT = Path(__file__).parents[1]
FEWEST_DAYS, FEWEST_PAGES = 80, 150  # for round robin to go round twice, at some five visits a day


def arguments(words: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="by default, all")
    parser.add_argument("--cache", type=Path, default=ROOT / ".results", help="for built histories and finished runs")
    given = parser.add_mutually_exclusive_group()
    given.add_argument("--histories", type=Path, metavar="FOLDER", help="ready histories, at any depth")
    given.add_argument("--repository", metavar="PATH_OR_URL", help="a git repository of your own")
    parser.add_argument("--revision", default="HEAD", help="its branch or commit")
    layout = parser.add_mutually_exclusive_group()
    layout.add_argument("--pages", metavar="REGEX", help="the paths of its files that are pages; by default, all")
    layout.add_argument("--sitemap", metavar="PATH", help="its sitemap, if it holds a built site")
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--write", type=Path, metavar="PAGE", help="rewrite this page's tables")
    output.add_argument("--without", choices=WITHOUT, nargs="+", default=[], help="also run the planner without each")
    parser.add_argument("--no-rivals", action="store_true", help="run only the planner")
    small = "a quicker replay: of so many pages of each history, for so many days, at one budget"
    parser.add_argument("--small", type=int, nargs=3, metavar=("PAGES", "DAYS", "PERCENT"), help=small)
    args = parser.parse_args(words)
    if args.small and (args.write or min(args.small) < 1):
        parser.error("--small takes three numbers above 0, and is not for --write")
    if not args.repository and (args.pages or args.sitemap or args.revision != "HEAD"):
        parser.error("--pages, --sitemap and --revision are for --repository")
    return args


def histories_of(args: argparse.Namespace) -> list[History]:
    if args.histories:
        return read_all(args.histories)
    if args.repository:
        return [own_history(args)]
    asked = set(args.cases)
    pins = {} if asked and asked <= {LOG, NEW_LOG, HTML} else PINNED
    pins = pins | {LOG: PINNED_LOG} if not asked or asked & {LOG, NEW_LOG} else pins
    return [pin.history(name, args.cache) for name, pin in pins.items()]


def own_history(args: argparse.Namespace) -> History:
    try:
        re.compile(args.pages or "")
    except re.error as error:
        raise RecrawlError(f"{args.pages!r} is not a regular expression, such as 'docs/.*[.]md': {error}") from error
    layout = BuiltSite(args.sitemap, "site") if args.sitemap else FilePerPage(f"(?P<path>{args.pages or '.+'})", "site")
    path, days = Path(args.repository).resolve(), SITE_DAYS if args.sitemap else DAYS
    name = slug(path.name.removesuffix(".git")) or "site"
    if path.is_dir():
        return build(name, Repository(path), layout, args.revision, days)
    with TemporaryDirectory() as folder:
        return build(name, Repository.clone(args.repository, args.revision, Path(folder)), layout, "HEAD", days)


def play(case: Case, store: Store, without: list[str], rivals: bool) -> None:
    contest, results = Contest(case), store.results(case)
    runs = [(policy, policy, nullcontext) for policy in (case.policies if rivals else [RECRAWL])]
    runs += [(f"without {name}", RECRAWL, WITHOUT[name]) for name in without]
    headings = (f"fresh at {share:.0%}".rjust(14) for share in case.shares)
    print(f"\n{case.name:30}score", *headings, "  budget spent", flush=True)
    for name, policy, altered in runs:
        if not (result := results.get(name)):
            with altered():
                store.keep(case, name, result := contest.result(policy))
        fresh, spent = (f"{each:14.1%}" for each in result["freshness"]), sum(result["spent"]) / len(case.shares)
        print(f"  {name:28}{result['score']:5.2f}", *fresh, f"{spent:14.0%}", flush=True)
    if result["days"] < FEWEST_DAYS or result["pages"] < FEWEST_PAGES:
        print(f"  {result['pages']} pages for {result['days']} days are too few to tell policies apart")


def judge(crawl: Crawl, store: Store, rivals: bool) -> None:
    results = store.results(crawl)
    print(f"\n{crawl.name:30}missed   false", flush=True)
    for name in JUDGES if rivals else [RECRAWL]:
        if not (result := results.get(name)):
            store.keep(crawl, name, result := mistakes(crawl, name))
        print(f"  {name:28}{result['missed']:6,}{result['false']:8,}", flush=True)
    print(f"  {'out of':28}{result['changed']:6,}{result['same']:8,}")


def write(page: Path, cases: dict[str, Case], crawls: list[Crawl], store: Store) -> None:
    results = {}
    for crawl in crawls:
        if (kept := store.results(crawl, stale_too=True)).keys() >= JUDGES.keys():
            results[crawl.name] = kept
    for name, case in cases.items():
        kept = store.results(case, stale_too=True)
        if kept.keys() >= set(case.policies):
            results[name] = {policy: kept[policy] for policy in case.policies}
    text, left = tables.rewritten(page.read_text(encoding="utf-8"), results)
    page.write_text(text, encoding="utf-8")
    print(f"\nWrote {page}")
    if left:
        print(f"These tables lack a case, and are as they were: {', '.join(left)}")
    if stale := [name for name, case in results.items() if {each["code"] for each in case.values()} != {code_digest()}]:
        print(f"These cases were run before the code last changed: {', '.join(stale)}")


def main(words: list[str] | None = None) -> None:
    args = arguments(words)
    code_digest()  # of the code that is loaded, whatever is edited during a long run
    histories, store = histories_of(args), Store(args.cache / "runs")
    cases = cases_of(histories)
    for name in set(args.cases) - {*cases, HTML}:
        raise RecrawlError(f"unknown case {name!r}: {suggest(name, [*cases, HTML])}")
    if args.write and not are_pinned(histories):
        raise RecrawlError(f"the tables of {args.write} are of the pinned histories, and these are others")
    if args.small:
        pages, days, percent = args.small
        size = {"pages_each": pages, "days": days, "shares": (percent / 100,)}
        cases = {name: replace(case, **size) for name, case in cases.items()}
    for name in args.cases or cases:
        if name in cases:
            play(cases[name], store, args.without, not args.no_rivals)
    crawls = []
    if HTML in args.cases or not (args.cases or args.histories or args.repository or args.small or args.without):
        for name, pin in CRAWLS.items():
            crawls.append(pin.crawl(name, args.cache))
            judge(crawls[-1], store, not args.no_rivals)
    if args.write:
        write(args.write, cases, crawls, store)


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # the planner's, about the replayed sites
    try:
        main()
    except (RecrawlError, OSError) as error:
        sys.exit(f"error: {error}")
