import asyncio
from itertools import count

import pytest
from loopback import HTTP, HTTP_TOML, Page, redirect

from recrawl import Settings
from recrawl.fetcher.probe import probe

DATE = "Mon, 03 Mar 2025 10:00:00 GMT"
TEXT = "<p>text</p>" * 500


@pytest.mark.parametrize(
    ("page", "findings"),
    [
        (
            lambda n: Page(f"{TEXT}<!-- {n} -->", etag='"1"'),
            ['ETag: present ("1"), stable, and honoured', "Last-Modified: absent", "bytes differ", "A 304 saves 5.5"],
        ),
        (
            lambda _: Page(TEXT, etag='"1"', last_modified=DATE, honours_validators=False),
            ['("1"), stable, but ignored', "GMT), stable, but ignored", "Record hash: stable", "No 304"],
        ),
        (
            lambda n: Page(f"<p>Visitor {n}</p>", etag=f'"{n}"', last_modified=DATE),
            ['unstable ("0", then "1"), and of no use', "GMT), stable, and honoured", "Record hash: unstable"],
        ),
        (
            lambda _: Page(TEXT, last_modified=DATE, headers={"ETag": '"1-gzip"'}),
            ['("1-gzip"), stable, but ignored', "only if the date is sent without the ETag"],
        ),
        (lambda n: Page(TEXT, etag=f'"{min(n, 1)}"'), ["sent back at once", "No 304"]),
    ],
    ids=["honest", "ignored", "unstable", "gzip", "clock"],
)
def test_findings(site, page, findings):
    loads = count()
    site |= {"/old": redirect("/"), "/": lambda _: page(next(loads))}
    said = "\n".join(asyncio.run(probe(site.url("/old"), Settings(http=HTTP), None)).lines())
    assert [finding for finding in ("redirects (301)", *findings) if finding not in said] == []


def test_no_saving_is_promised_through_a_temporary_redirect(site):
    site |= {"/lent": redirect("/", 302), "/": Page(TEXT, etag='"1"')}
    assert asyncio.run(probe(site.url("/lent"), Settings(http=HTTP), None)).lines()[-1].startswith("No 304")


def test_the_command_uses_the_fields_of_the_page_type(site, cli, tmp_path):
    loads = count()
    site["/p/1"] = lambda _: f"<b>£5</b> Visitor {next(loads)}"
    assert "--allow-private" in cli("probe", site.url("/p/1"), ok=False).stderr
    settings = '[[rules]]\nmatch = "/p/*"\npage_type = "product"\n[fetch.extract.product]\ncss = "b"'
    (tmp_path / "recrawl.toml").write_text(HTTP_TOML + settings)
    assert "Record hash: stable (fields/" in cli("probe", site.url("/p/1")).stdout
