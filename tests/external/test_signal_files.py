"""Real sitemaps and feeds, against model-labelled answers."""

import json

from typer.testing import CliRunner

from recrawl.cli import app


def test_peek_gives_the_expected_answer_for_every_file(shared):
    expected = json.loads((shared / "signals/expected.json").read_text())
    assert len(expected) > 30
    # The answers follow crawler-commons, which takes a guid for a link even where it says that it is none.
    expected["rss_guid_cdata.rss"] |= {"entries": 3, "distinct_urls": 3}
    for name, answer in expected.items():
        arguments = ["peek", str(shared / "signals" / name), "--base-url", answer["base_url"], "--json"]
        found = json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)
        entries = found["entries"]
        got = {
            "kind": found["kind"],
            "complete": found["complete"],
            "entries": len(entries),
            "distinct_urls": len({entry["url"] for entry in entries}),
            "with_lastmod": sum(entry["lastmod"] is not None for entry in entries),
            "first": entries[0] if entries else None,
            "last": entries[-1] if entries else None,
        }
        assert got == {key: answer[key] for key in got}, name
