import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recrawl import RecrawlError, hash_record
from recrawl.content.copies import is_logged_copy
from recrawl.content.reading import Where, read
from recrawl.settings.fetching import Extract
from recrawl.tables import COPY_COLUMN
from recrawl.transforms.site.scope import Scope


def page(inside="", outside="", head=""):
    return f"<html><head>{head}</head><body>{outside}<h1>Kettle</h1><p>Boils water.</p>{inside}</body></html>"


def json_ld(data):
    return f'<script type="application/ld+json">{json.dumps(data)}</script>'


def product(price="19.99", **more):
    return {"@type": "Product", "name": "Kettle", "offers": {"@type": "Offer", "price": price, **more}}


NOISE = [
    '<input type="hidden" name="csrf" value="t{n}"><script nonce="{n}">var at = {n}</script><!-- {n} -->',
    '<link href="/a.css?v={n}"><div class="css-{n}" data-id="{n}"></div>',
    "<footer>Served by node {n}</footer>",
    "<nav>Basket ({n})</nav>",
    "<aside>Popular: article {n}</aside>",
    '<div role="dialog">We use {n} cookies</div>',
    '<a href="/a?utm_source={n}&b=1">Story</a><a href="#top{n}">Top</a>',
    '<time datetime="2025-03-01T10:00">{n} hours ago</time>',
    "<h{n}>Terms</h{n}><ol start={n}><li>Pay</ol>",
    "<pre><span class=c{n}>a</span>.b</pre>",
    '<div itemscope itemtype="/Product"><h1>Pot</h1></div><p itemscope itemtype="/Product"><b itemprop=price>{n}</b>',
]
NEWS = [
    '<span class="price">£{n}.99</span>',
    "<form><button>Only {n} left</button></form>",
    '<ul><li><a href="/a">Story</a></li><li><a href="/b">Story {n}</a></li></ul>',
    "<p>Open until 1{n}:30 on 2025-03-01</p>",
    "<p>Deadline: 2025-03-0{n}</p>",
    '<aside><span class="price">£{n}</span></aside>',
    '<div class="ad-description shadow">A sofa, {n} seats</div>',
    "<article><header>Part {n}</header></article>",
    '<meta itemprop="price" content="{n}">',
    '<section id="cookies" class="related ad"><p>Version {n}</p></section>',
    "<p>By 2025-03-01 12:00:0{n}, with the checksum 9f86d081884c7d6{n}</p>",
    '<a href="/fees-{n}.pdf">Fees</a>',
    '<a href="/get?id={n}"><img alt="Fees"></a>',
    "<pre>a:\n{n:>{n}}</pre>",
]


@pytest.mark.parametrize("part", NOISE + NEWS)
def test_only_the_record_changes_the_hash(part):
    before, after = (hash_record(page(part.format(n=n))) for n in (1, 2))
    assert before.content_hash and before.extractor == after.extractor
    assert (before != after) == (part in NEWS)


def test_a_class_cannot_hide_the_content_itself():
    html = '<body class="cookies-not-set"><div class="has-ads"><main><p>Version {}</p></main></div>Visitors: {}</body>'
    assert hash_record(html.format(1, 1)) == hash_record(html.format(1, 2)) != hash_record(html.format(2, 1))


PROSE = "<p>Each request is counted against its key.</p>" * 20


def test_a_streamed_page_hashes_as_it_would_have_if_sent_whole():
    def streamed(price):
        return hash_record(
            f'<main>{PROSE}<!--$?--><template id="B:0"></template><!--$-->Wait<!--/$--><i>a bit</i><!--/$-->End</main>'
            '<div hidden id="S:0">Price: <template id="P:1"></template></div><script>$RC("B:0","S:0")</script>'
            f'<div hidden id="S:1"><b>{price}</b></div><script>$RS("S:1","P:1")</script>'
        )

    assert streamed(1) == hash_record(f"<main>{PROSE}Price: <b>1</b>End</main>") != streamed(2)


def test_the_page_itself_is_no_segment():
    html = '<html hidden id="S:0"><p>Text</p><template id="B:0"></template><script>$RC("B:0","S:0")</script>'
    assert hash_record(html) == hash_record("<p>Text</p>")


@pytest.mark.parametrize("holder", ["div", "article", "noscript"])
@pytest.mark.parametrize("main", ["Loading...", "<h1>Docs</h1>", ""])
def test_content_is_found_beside_a_main_part_that_holds_a_sliver(main, holder):
    html = f"<nav>Basket {{}}</nav><main>{main}</main><{holder}>{PROSE} Version {{}}</{holder}>"
    assert hash_record(html.format(1, 1)) == hash_record(html.format(2, 1)) != hash_record(html.format(1, 2))


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("<h1>Shop</h1> Loading your page…", False),
        ("Wird geladen...", False),
        ("<noscript>You need to enable JavaScript to run this app.</noscript>", False),
        ("Loading ramp, £40", True),
        ("Sold out", True),
    ],
)
def test_a_placeholder_is_no_record(text, found):
    assert bool(hash_record(f"<main>{text}</main>").content_hash) == found


def test_product_data_counts_wherever_it_is_nested():
    def hashed(data):
        return hash_record(page(head=json_ld(data) + '<script type="application/ld+json">{broken</script>'))

    assert hashed({"@graph": [product()]}) != hashed({"@graph": [product("18.99")]})
    assert hashed(product()) != hashed(product(availability="OutOfStock"))
    assert hashed(product(priceValidUntil="2025-01-01")) == hashed(product(priceValidUntil="2025-01-02"))
    first, second = ({"@type": "ItemList", "itemListElement": [product(price)]} for price in "12")
    assert hashed([product(), first]) == hashed([product(), second])
    assert hashed(first) != hashed(second)
    assert hashed([product("1"), product("2")]) == hashed([product("2"), product("1")])
    assert hashed(product() | {"isRelatedTo": product("1")}) == hashed(product() | {"isRelatedTo": product("2")})


def test_the_charset_is_no_change():
    html = page("<p>Цена</p>")
    assert hash_record(html) == hash_record(html.encode("cp1251"), "text/html; charset=windows-1251")
    assert hash_record(html) == hash_record(f"<meta charset=koi8-r>{html}".encode("koi8-r"))
    assert hash_record(html) == hash_record(html.encode("utf-16"), "text/html; charset=iso-8859-1")
    assert hash_record(html) == hash_record(html.encode(), "TEXT/HTML; charset=nonsense")


def test_other_media_are_hashed_as_bytes():
    assert hash_record(b"GIF89a 1", "image/gif") != hash_record(b"GIF89a 2", "image/gif")
    assert hash_record(b"", None).extractor == "bytes/2"


@pytest.mark.parametrize(
    ("body", "fields"),
    [
        ("<p class=price> {price} <script>{noise}</script></p>", {"css": ".price"}),
        ("<p class=price> {price} </p><p>{noise}</p>", {"css": [".price::text", ".absent"]}),
        ("<p data-price={price}>{noise}</p>", {"css": "p::attr(data-price)"}),
        ("<meta itemprop=price content={price}>{noise}", {"css": "[itemprop=price]"}),
        ('{{"offer": {{"price": {price}}}, "at": {noise}}}', {"jmespath": "offer.price"}),
        ('<script type="application/json">{{"price": {price}, "at": {noise}}}</script>', {"jmespath": "price"}),
    ],
)
def test_named_fields_are_the_whole_record(body, fields):
    def hashed(price, noise):
        return hash_record(body.format(price=price, noise=noise).encode(), **fields)

    assert hashed(0, 1) == hashed(0, 2) != hashed(5, 1)
    assert hashed(0, 1).content_hash


def test_only_fields_are_salted_with_the_url():
    urls = ("https://shop.example/a", "https://shop.example/b")
    assert len({hash_record(page(), url=url, css="h1") for url in urls}) == 2
    assert len({hash_record(page(), url=url) for url in urls}) == 1


def test_other_fields_are_another_extractor():
    label = hash_record(page(), css=["h1", "p"]).extractor
    assert label == hash_record(page(), css=["p", "h1"]).extractor != hash_record(page(), css="h1").extractor


@pytest.mark.parametrize(
    ("body", "fields"),
    [
        ("<h1>Are you a robot?</h1>", {"css": ".price"}),
        ('{"error": "slow down"}', {"jmespath": ["price", "{a: a, b: b}"]}),
        ('{"price": 1}', {"jmespath": "length(price)"}),
        ("[" * 100_000, {"jmespath": "price"}),
        ("<title>App</title><div id=root></div><noscript>Turn on JavaScript</noscript>", {}),
        ("<div>" * 1_000_000 + "x", {}),
        ("", {}),
    ],
    ids=range(7),
)
def test_no_record_is_no_hash(body, fields):
    hashed = hash_record(body, **fields)
    assert hashed.content_hash is None
    assert hashed.error.startswith("extraction failed")


@pytest.mark.parametrize(
    "fields", [{"css": "p["}, {"css": ""}, {"ignore": "p::attr(x)"}, {"jmespath": "a.["}, {"jmespath": ""}]
)
def test_a_bad_field_is_refused(fields):
    with pytest.raises(RecrawlError, match="is not a"):
        hash_record("", **fields)


STREAMED = ['<!--$?--><template id="B:0"></template>', '<div hidden id="S:0">', '<script>$RC("B:0","S:0")</script>']
PIECES = [
    *STREAMED,
    "<!--/$-->",
    "<noscript>",
    *NOISE,
    *NEWS,
    "<main>",
    "</main>",
    "<frameset>",
    "<svg>",
    *("<tr>", "<td>", "<li>", "<ol>", "<pre>", "<a href=x>", "</a>", "<select>", "<blockquote>", "<h1>", "<nav>"),
    "<table>",
    "<aside class=ad>",
    "\0",
    "\ud800",
    "<",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=9)).map("".join), st.text(max_size=9))
def test_any_page_gives_a_hash_or_a_reason(html, charset):
    for body in (html, html.encode("utf-8", "surrogatepass")):
        hashed = hash_record(body, f"text/html; charset={charset}")
        assert (hashed.content_hash is None) != (hashed.error is None)
        for rules in (None, Extract(ignore="aside, body > a, html"), Extract(css="td, a, head"), Extract(watch="li")):
            logged = read(body, "text/html", None, rules).columns(
                body, "text/html", True, Where("https://a.example/", "https://a.example/", Scope())
            )[COPY_COLUMN]
            assert logged is None or is_logged_copy(logged)
