import hashlib

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recrawl.readers.identifier import Identifier
from recrawl.transforms.history.urls import canonical, identify, path_shape, shard_range


@pytest.mark.parametrize(
    ("spelling", "url"),
    [
        ("HTTP://Shop.Example:80", "http://shop.example/"),
        (" https://a.example/x/../%7euser/%c3%a9#top ", "https://a.example/~user/%C3%A9"),
        ("https://user:secret@a.example:8443/A/?b=2&a=1", "https://a.example:8443/A/?b=2&a=1"),
        ("https://bücher.example/é", "https://xn--bcher-kva.example/%C3%A9"),
        ("http://[0:0::1]:8080/;a&b", "http://[::1]:8080/;a&b"),
        ("http://0x7f.1/", "http://127.0.0.1/"),
        ("https://_my_shop.example./", "https://_my_shop.example./"),
        *(
            (f"https://{name}.example/", None)
            for name in ("a;b&c", "a%3Bb", "a\uff1bb", "$(a)", "a'b", "*", "a.", "`a`")
        ),
        ("mailto:someone@a.example", None),
        ("/relative", None),
        ("https://a.example/" + "x" * 9000, None),
    ],
)
def test_identity(spelling, url):
    assert identify(pl.Series([spelling]))["url"][0] == url


@settings(max_examples=500)
@given(st.from_regex(r"https?://[a-c0.x-]{1,6}/([a/.%?'#~ 2eE4_é\\]|%2e){0,9}", fullmatch=True))
def test_the_quick_path_agrees_with_the_parser_and_one_pass_is_enough(spelling):
    url = identify(pl.Series([spelling]))["url"][0]
    assert url == canonical(spelling)
    assert url is None or canonical(url) == url


def test_keys_do_not_depend_on_any_library():
    url = "https://a.example/"
    for many in (1, 5000):
        keys = identify(pl.Series([url, None] * many))["key"]
        assert set(keys) == {None, int.from_bytes(hashlib.md5(url.encode()).digest()[8:], "little")}


def test_shards_cover_all_keys_once():
    ranges = [shard_range(shard, 8) for shard in range(8)]
    assert [low for low, _ in ranges] == [0] + [high + 1 for _, high in ranges[:-1]]
    assert ranges[-1][1] == 2**64 - 1


def test_page_types_from_the_shape_of_the_path():
    shapes = {"/": "/", "/about/": "/*", "/product/1?a=/b": "/product/*", "/docs/a/b": "/docs/*/*", "/2024/x": "/*/*"}
    paths = pl.DataFrame({"url": [f"https://a.example{path}" for path in shapes]})
    assert paths.select(path_shape(pl.col("url"))).to_series().to_list() == list(shapes.values())


def test_remembered_keys_are_the_right_ones_however_few_it_can_hold(monkeypatch):
    monkeypatch.setattr(Identifier, "SLOTS", 64)
    monkeypatch.setattr(Identifier, "WORTHWHILE", 1)
    spellings = pl.Series([None, "", "no URL", "HTTP://A.example/0", *(f"http://a.example/{n}" for n in range(200))])
    remembering = Identifier()
    for seed in range(20):
        urls = spellings.sample(10 * seed + 1, with_replacement=True, seed=seed)
        assert remembering(urls).equals(identify(urls))
