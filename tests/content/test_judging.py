"""What is learned to be no change, and what must count all the same."""

import json
import random

import pytest
from bodies import article, changes, crawled, links, log, prose, wall

PAGES, NIGHTS = 12, 9


def rng(*seed):
    return random.Random(str(seed))


def word(*seed):
    return "".join(rng(*seed).choices("bdgklmnprst", k=9))


def tiles(n, night):
    cards = (
        f"<div class=card><h3><a href=/p/{k}>Thing {k}</a></h3><div>{k + 7},99 €</div><p>★ 4.{k % 9}</p></div>"
        for k in rng(n, night).sample(range(40), 4)
    )
    return f"<section><h2>Mehr</h2>{''.join(cards)}</section>"


def age(hours):
    return f"{hours} hours ago" if hours < 24 else "1 day ago" if hours < 48 else f"{hours // 24} days ago"


NOISE = {
    "views": lambda n, night: {"lead": f'<div class="m">조회 {100 * n + 17 * night}</div>'},
    "a clock among the paragraphs": lambda n, night: {
        "inside": f"<p>Diese Seite wurde um 0{night}:1{n}:05 erzeugt</p>"
    },
    "a token": lambda n, night: {"after": f"<p>Request {rng(n, night).getrandbits(80):x}0</p>"},
    "a token of letters": lambda n, night: {"after": f'<p class="t">{word(n, night)}</p>'},
    "an age": lambda n, night: {"lead": f'<div class="when">{age(3 + n + 24 * night)}</div>'},
    "popular pages": lambda n, night: {"after": links(rng(n, night).sample(range(30), 4))},
    "latest news": lambda n, night: {"after": links(range(100 + night // 3, 105 + night // 3))},
    "an advert": lambda n, night: {"inside": f'<div class="x"><p>Buy {word(n, night)} today</p></div>' + prose((n, 1))},
    "a carousel with prices": lambda n, night: {"lead": "<p>19,99 €</p>", "after": tiles(n, night)},
    "a banner that comes and goes": lambda n, night: {"before": '<div class="b">Sale!</div>' * (3 <= night < 6)},
    "a banner with an amount": lambda n, night: {"before": f'<div class="b">Free delivery from {30 + night} €</div>'},
    "a year": lambda n, night: {"after": f"<p>© {2026 + (night > 4)} Firm</p>"},
    "a session in links": lambda n, night: {"inside": f'<p>See <a href="/x?sid={word(n, night)}">more</a> of it.</p>'},
    "shuffled sponsors": lambda n, night: {"inside": links(rng(n, night).sample(range(8), 8)) + prose((n, 1))},
}


@pytest.mark.parametrize("name", NOISE)
def test_noise_and_template_are_no_change_and_hide_no_edit(tmp_path, name):
    def page(n, night):
        edit = "two" if (n, night >= 7) == (3, True) else "one"
        return article(n, **NOISE[name](n, night)).replace(".</p>", f" {edit}.</p>", 1)

    assert changes(crawled(tmp_path, log(page, PAGES, NIGHTS))) == {(3, 7)}


@pytest.mark.parametrize("returns", [True, False])
@pytest.mark.parametrize("name", ["views", "a clock among the paragraphs", "an advert", "popular pages"])
def test_noise_does_not_hide_that_a_page_flaps(tmp_path, name, returns):
    def page(n, night):
        edit = word(n < 4 and (rng(n, night, "lot").random() < 0.5 if returns else night))
        return article(n, **NOISE[name](n, night)).replace(".</p>", f" {edit}.</p>", 1)

    late = "FROM changes WHERE kind = 'changed' AND seen_at > (SELECT max(seen_at) - INTERVAL 10 DAY FROM changes)"
    share = crawled(tmp_path, log(page, PAGES, 36)).query(f"SELECT avg(flapping::INT) {late}").item()
    assert share > 0.7 if returns else share == 0


EVERY_NIGHT = {(n, night) for n in range(PAGES) for night in range(1, NIGHTS)}
NEWS = {
    "prices that move every night": (lambda n, night: article(n, lead=f"<p>${20 + night}.99</p>"), EVERY_NIGHT),
    "a price beside a counter": (
        lambda n, night: article(n, lead=f"<p>{9 + (n == 2 and night > 5)} zł, {50 + night} views</p>"),
        {(2, 6)},
    ),
    "a stock level that moves every night": (
        lambda n, night: article(n, after=f'<p><b class="stockLevel">{90 - night}</b></p>'),
        EVERY_NIGHT,
    ),
    "a steady number beside a counter": (
        lambda n, night: article(n, lead=f"<p>Noch {5 - (n == 2 and night > 5)} Stück, {50 + night} Aufrufe</p>"),
        {(2, 6)},
    ),
    "a word beside a clock": (
        lambda n, night: article(
            n, lead=f"<p>Applications {'closed' if n == 2 and night > 7 else 'open'} as of 0{night}:00</p>"
        ),
        {(2, 8)},
    ),
    "all sell out at once": (
        lambda n, night: article(n, after=f"<p>¥{n}00</p><button>{'売り切れ' if night > 4 else '在庫あり'}</button>"),
        {(n, 5) for n in range(PAGES)},
    ),
    "a status that pages come to one by one": (
        lambda n, night: article(n, after=f"<p>{'Closed' if n + 1 <= night < 99 and n < 8 else 'Open'}</p>"),
        {(n, n + 1) for n in range(8)},
    ),
    "one edit in every page's own text": (
        lambda n, night: article(n, f'<p class="note">Returns within {14 if night > 4 else 30} days.</p>'),
        {(n, 5) for n in range(PAGES)},
    ),
    "replies every night": (
        lambda n, night: article(
            n,
            after="".join(
                f'<div class="r"><div><a href="/u/{k % 3}">u{k % 3}</a></div><p>{word(n, k)}</p></div>'
                for k in range(night + 1)
            ),
        ),
        EVERY_NIGHT,
    ),
    "front pages": (
        lambda n, night: f"<h1>Section {n}</h1>" + links(range(100 * night + n, 100 * night + n + 20)),
        EVERY_NIGHT,
    ),
    "front pages with teasers": (
        lambda n, night: f"<h1>Section {n}</h1>{prose(n, 1)}<div class=t>{prose((n, night), 6)}</div>",
        EVERY_NIGHT,
    ),
    "listings that share their items": (
        lambda n, night: f"<h1>Tag {n}</h1>{prose(n, 1)}" + links(range(n, n + 20 + (n == 2 and night > 5))),
        {(2, 6)},
    ),
    "an attachment": (
        lambda n, night: article(
            n, after=f'<ul class="box"><li><a href="/f/{n}-{night // 5}.pdf">Form</a></li></ul>' + links([1, 2])
        ),
        {(n, 5) for n in range(PAGES)},
    ),
    "two busy pages among quiet ones": (
        lambda n, night: article(n, lead=f"<p>Score {night * (n < 2)}</p>") if n < 2 or night < 2 else None,
        {(n, night) for n in range(2) for night in range(1, NIGHTS)},
    ),
    "a short paragraph beside a clock": (
        lambda n, night: article(
            n, lead=f"<div class=m><p>{night}:00</p><p>{'Off' if n == 2 and night > 5 else 'On'}</p></div>"
        ),
        {(2, 6)},
    ),
    "steps in another order": (
        lambda n, night: article(
            n, "<ol><li>Unplug<li>Open</ol>" if n != 2 or night < 6 else "<ol><li>Open<li>Unplug</ol>"
        ),
        {(2, 6)},
    ),
    "a price in JSON, beside a time": (
        lambda n, night: json.dumps({"name": word(n) * 4, "at": 17000 + night, "price": 5 + (n == 2 and night > 5)}),
        {(2, 6)},
    ),
    "pages that sell out, and keep their heading": (
        lambda n, night: f"<h1>Page {n}</h1><p>This product is no longer sold</p>" if night > 4 else article(n),
        {(n, 5) for n in range(PAGES)},
    ),
    "pages that are all written anew": (
        lambda n, night: prose((n, night > 4), 5 - 3 * (night > 4)),
        {(n, 5) for n in range(PAGES)},
    ),
}


@pytest.mark.parametrize("name", NEWS)
def test_content_counts_however_often_and_widely_it_changes(tmp_path, name):
    page, expected = NEWS[name]
    assert changes(crawled(tmp_path, log(page, PAGES, NIGHTS))) == expected


def test_a_banner_is_template_though_the_crawl_comes_upon_it_over_many_nights(tmp_path):
    def page(n, night):
        return article(n, before="<p>We have moved</p>" * (night >= 6)) if n % 6 == night % 6 else None

    assert not changes(crawled(tmp_path, log(page, 18, 14)))


def test_a_lone_page_needs_longer_to_show_its_noise(tmp_path):
    rows = log(lambda n, night: article(n, lead=f"<p>{night} views</p>"), 1, 7)
    home = crawled(tmp_path, rows.head(5))
    assert len(changes(home)) == 4
    home.ingest(rows)
    assert not changes(home)


def test_noise_that_settles_down_counts_again_and_its_past_stays_noise(tmp_path):
    def page(n, night):
        return article(n, lead=f"<p>Build {min(night, 5) + (n == 1 and night == 11)}</p>")

    assert changes(crawled(tmp_path, log(page, 6, 12))) == {(1, 11)}


def test_one_host_teaches_nothing_of_another(tmp_path):
    home = crawled(tmp_path, log(lambda n, night: article(n, lead=f"<p>Count {night}</p>"), PAGES, 6))
    home.ingest(log(lambda n, night: article(n, lead=f"<p>Count {night // 5}</p>"), 1, 6, host="b.example"))
    assert changes(home) == {(0, 5)}


NOINDEX = '<meta name="robots" content="noindex">'
WALLS = {
    "on three pages": (3, lambda n, night: 3 <= night < 6, ""),
    "on a lone page, which it keeps out of indexes": (1, lambda n, night: 3 <= night < 6, NOINDEX),
    "on a lone page, which says none to robots": (
        1,
        lambda n, night: 3 <= night < 6,
        NOINDEX.replace("noindex", "none"),
    ),
    "on some pages for a night": (12, lambda n, night: night == 3 and n > 8, ""),
    "on other pages each night": (12, lambda n, night: 2 <= night < 6 and (n + night) % 6 < 2, ""),
}


@pytest.mark.parametrize("name", WALLS)
@pytest.mark.parametrize("settings", ["", "storage.keep_text = false"])
def test_a_wall_is_no_change_and_hides_none(tmp_path, name, settings):
    pages, walled, head = WALLS[name]
    rows = log(
        lambda n, night: (
            wall((n, night), head) if walled(n, night) else article(n, "<p>New</p>" * (n == 0 and night >= 6))
        ),
        pages,
        7,
    )
    home = crawled(tmp_path, rows, nightly=not settings, settings=settings)
    assert home.query("SELECT kind FROM changes WHERE kind <> 'new'")["kind"].to_list() == ["changed"]
    assert changes(home) == {(0, 6)}
    blocked = sum(walled(n, night) for n in range(pages) for night in range(7))
    assert home.query("FROM fetches WHERE outcome = 'blocked'").height == blocked


def test_a_wall_never_takes_the_place_of_a_document_and_in_the_end_is_the_page(tmp_path):
    def page(n, night):
        return wall((n, night)) if night else article(n)

    home = crawled(tmp_path, log(page, 3, [0, 1, 20]))
    assert home.query("FROM documents WHERE text LIKE '# Page%' OR text LIKE '%# Page%'").height == 3
    home.ingest(log(page, 3, [40]))
    assert changes(home) == {(n, 40) for n in range(3)}


def test_a_wall_in_front_of_an_api_is_one_and_a_shared_answer_of_it_is_not(tmp_path):
    def page(n, night):
        return wall(n) if night == 1 else json.dumps({"sold": True} if night == 3 and n < 2 else {"name": word(n)})

    assert changes(crawled(tmp_path, log(page, 6, 4))) == {(0, 3), (1, 3)}


def test_what_a_few_pages_go_on_showing_is_their_content(tmp_path):
    rows = log(lambda n, night: f"<p>Offer {n} has ended</p>" if n < 2 and night >= 2 else article(n), PAGES, 4)
    assert changes(crawled(tmp_path, rows)) == {(0, 3), (1, 3)}


def test_one_plain_text_on_a_few_pages_is_news_at_once_and_stays_so_when_one_comes_back(tmp_path):
    rows = log(lambda n, night: "<p>Sold out</p>" if n < 3 and 1 <= night < 2 + n else article(n), PAGES, 3)
    assert changes(crawled(tmp_path, rows)) == {(0, 1), (1, 1), (2, 1), (0, 2)}


def test_one_plain_text_on_all_pages_is_a_wall(tmp_path):
    assert not changes(crawled(tmp_path, log(lambda n, night: wall(0) if night else article(n), 3, 3)))
