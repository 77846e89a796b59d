"""Fetch the latest plan through a vendor that bills credits, and give the results to the home. Run it there."""

import json
from datetime import UTC, datetime
from pathlib import Path
from shutil import rmtree
from urllib.parse import quote

import httpx
from selectolax.lexbor import LexborHTMLParser

import recrawl

VENDOR = "http://127.0.0.1:8800/vendor"
LOG, LISTINGS = Path("unsent/fetches.jsonl"), Path("unsent/listings")
TO_DO = "FROM plans WHERE fate = 'in_flight' AND as_of = (SELECT max(as_of) FROM plans) ORDER BY rank"


def fetch(visit, vendor):
    """A row of the fetch log. A listing is saved as well, for recrawl to read."""
    row = {"url": visit["url"], "plan_id": visit["plan_id"], "fetched_at": datetime.now(UTC).isoformat(), "price": None}
    try:
        response = vendor.get(VENDOR, params={"url": visit["fetch_url"]})
    except httpx.RequestError as error:
        return row | {"status": None, "error": type(error).__name__}
    if response.status_code == 200 and visit["lane"] == "source":
        (LISTINGS / f"{quote(visit['url'], safe='')}.html").write_bytes(response.content)
    elif response.status_code == 200 and (price := LexborHTMLParser(response.text).css_first(".price")):
        row["price"] = price.text(strip=True)
    header = response.headers.get
    return row | {"status": response.status_code, "credits": header("x-credits"), "location": header("location")}


def hand_in(home):
    if LOG.exists() and LOG.stat().st_size:
        home.ingest(LOG)
    if saved := sorted(LISTINGS.glob("*.html")):
        home.ingest(saved, table="signals")
    rmtree(LOG.parent, ignore_errors=True)


home = recrawl.Home()
hand_in(home)  # what a killed run paid for is counted, and not bought again
visits = home.query(TO_DO)
LISTINGS.mkdir(parents=True)
with httpx.Client(timeout=60) as vendor, LOG.open("w") as log:
    for visit in visits.iter_rows(named=True):
        print(json.dumps(fetch(visit, vendor)), file=log, flush=True)
hand_in(home)
print(f"Made {visits.height} requests, {visits.filter(lane='source').height} of them for listings.")
