import polars as pl
import pytest
from crawls import Crawl, daily, day

from recrawl.backtest.compare import backtest
from recrawl.report.backtest_page import write_backtest
from recrawl.report.page import write_report

# The size of each chart that shows, and how much of its width its lines or bars cover.
CHARTS = """() => [...document.querySelectorAll('.chart svg')].filter(svg => svg.checkVisibility()).map(svg => {
    const whole = svg.getBoundingClientRect()
    const marks = [...svg.querySelectorAll('.role-mark')].map(each => each.getBoundingClientRect().width)
    return [whole.width, whole.height, Math.max(...marks) / whole.width]
})"""
SPILLS = """() => [document.documentElement, ...document.querySelectorAll('.scroll')]
    .filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.innerText.slice(0, 80))"""
HOSTILE = "<img src=x onerror=alert(1)></table><script>alert(1)</script>{{7*7}}`code`"


def drawn(page):
    charts = page.evaluate(CHARTS)
    assert all(width > 180 and height > 70 and covered > 0.3 for width, height, covered in charts), charts
    return len(charts)


@pytest.mark.parametrize("width", [1280, 800, 360])
def test_the_demo_report_is_drawn_and_fits(demo, opened, width):
    page = opened(write_report(demo), width)
    assert drawn(page) == 8
    assert page.evaluate(SPILLS) == []
    assert page.locator(".figures h2").all_inner_texts() == [
        "Cost per detected change",
        "Fetches that found nothing",
        "Estimated freshness",
    ]
    assert page.locator("#checks").inner_text().startswith("Failed check: blog.example has an incident")
    assert page.locator("#advice code").first.inner_text() == "recrawl probe URL"


def test_the_backtest_page_is_drawn_and_fits(demo, opened, tmp_path):
    result = backtest(demo, [40, 120], ["nutch", "stormcrawler"])
    page = opened(write_backtest(result, tmp_path / "backtest.html", "demo"), 360)
    assert drawn(page) == 2
    assert page.evaluate(SPILLS) == []
    assert page.locator("tbody tr").count() == 6


def test_urls_page_types_and_errors_stay_text(tmp_path, opened):
    crawl = Crawl(tmp_path / "<b>home", f'[costs]\nper_1000_requests = 1\ncurrency = "{HOSTILE}"')
    url = "https://a.example/'onclick='alert(1)?a=1&lt;b=" + "x" * 3000
    crawl.ingest(daily([url], 9, every=1, page_type=HOSTILE))
    crawl.ingest(pl.DataFrame({"url": [url], "tier": [HOSTILE]}), "pages")
    crawl.ingest(pl.DataFrame({"url": [url], "seen_at": [day(1)], "source": [HOSTILE]}), "signals")
    crawl.plan(9, 1)  # the tier is not set, so a check quotes it
    page = opened(write_report(crawl.home), 360)
    assert page.locator("script, img, a, b, [onclick]").count() == 0
    for section in ("#waste", "#plan", "#verdicts", "#advice"):
        assert HOSTILE in page.locator(section).inner_text()
    assert "<script>alert(1)</script>" in page.locator("#checks").inner_text()
    assert page.locator("#advice .url").first.inner_text() == url[:199] + "…"
    assert page.evaluate("document.documentElement.scrollWidth") == 360
