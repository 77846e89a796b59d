"""Rules that are looked up give what trying each in turn would."""

import re

import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from recrawl.settings.planning import Rule
from recrawl.transforms.history.rules import pattern_regex, ruled

URLS = [
    f"http{s}://{host}.example/{path}" for s in ("", "s") for host in ("a", "aa") for path in ("", "p/1", "p/p/2?p=1")
]
patterns = st.lists(st.sampled_from(["*", "/", "p", "p/", "a.example", "https://", "1", "?"]), min_size=1, max_size=4)
rules = st.builds(
    Rule,
    match=st.lists(patterns.map("".join), min_size=1, max_size=2),
    value=st.none() | st.integers(0, 9),
    fetch_url=st.none() | st.sampled_from(["{url}.json", "https://api.example/"]),
)


@given(st.lists(rules, max_size=8))
def test_the_first_matching_rule_that_gives_a_fact_sets_it(rules):
    found = ruled(pl.Series(URLS), rules)
    for number, url in enumerate(URLS):
        matching = [rule for rule in rules if any(re.match(pattern_regex(each), url) for each in rule.match)]
        value = next((rule.value for rule in matching if rule.value is not None), None)
        fetch_url = next((rule.fetch_url.format(url=url) for rule in matching if rule.fetch_url), None)
        assert [found[name][number] if name in found else None for name in ("value", "fetch_url")] == [value, fetch_url]
