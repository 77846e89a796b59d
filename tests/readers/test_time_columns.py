from datetime import UTC, datetime

import polars as pl
import pytest

from recrawl.readers.conform import conform
from recrawl.settings.logs import Ingest

AT = datetime(2026, 3, 1, 10, 30, tzinfo=UTC)


@pytest.mark.parametrize("date", ["fetch_date", "Crawl Date", "date"])
@pytest.mark.parametrize(
    ("name", "value"),
    [("timestamp", AT), ("ts", AT.timestamp()), ("time", "10:30"), ("fetch_time", "10:30:00"), ("crawl_time", AT)],
)
def test_a_date_column_does_not_lose_the_time_of_day(date, name, value):
    log = pl.DataFrame({"url": ["https://a.example/"], date: "2026-03-01", name: value, "status": 200})
    assert conform(log, "fetches", Ingest()).rows["fetched_at"].to_list() == [AT]


def test_a_date_that_has_its_time_of_day_outranks_a_duration():
    log = pl.DataFrame({"url": ["https://a.example/"], "fetch_date": "2026-03-01 10:30", "time": 0.35, "status": 200})
    assert conform(log, "fetches", Ingest()).rows["fetched_at"].to_list() == [AT]
