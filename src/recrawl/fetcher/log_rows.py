"""The rows of the fetch log that one visit gives."""

from dataclasses import replace
from typing import Any

from recrawl.content.reading import Where, read
from recrawl.content.unmatched import MATCHED
from recrawl.fetcher.needs import Needs
from recrawl.fetcher.visits import Visit
from recrawl.secrets import mark, secrets_in
from recrawl.settings.fetching import Extract
from recrawl.web.client import host_of, origin_of
from recrawl.web.pacing import throttles
from recrawl.web.reply import REDIRECTS, Reply

Row = dict[str, Any]

_PERMANENT = (301, 308)
_KEY_CHARS = 8  # anything shorter may be in a page by chance
_ABOUT_THE_CONTENT = ("etag", "last-modified", "cache-control")


def log_rows(
    visit: Visit, reply: Reply, conditional: bool, fields: Extract | None, needs: Needs | None = None
) -> list[Row]:
    """A row for each permanent move, under the URL that moved, and a last one for what was found.

    `conditional` is about the first request: validators follow no redirect.
    """
    if visit.fetch_url and reply.ok:  # an API may repeat the address that it was called by
        for secret in secrets_in(visit.fetch_url):
            reply = (
                replace(reply, body=reply.body.replace(secret.encode(), mark(secret).encode()))
                if len(secret) >= _KEY_CHARS
                else reply
            )
    hops, rows, url = [*reply.redirects, reply], [], visit.url
    # A lighter endpoint that moves is no move of its page, and a loop leads nowhere.
    can_move = visit.fetch_url is None and reply.failure != "redirect"
    while can_move and hops and hops[0].status in _PERMANENT and (target := hops[0].target):
        rows.append(_row(url, [hops.pop(0)]) | {"location": target})
        url = target
    if hops and (hops[0].sent or not rows or reply.failure == "forbidden"):
        page = url if visit.fetch_url else reply.url
        found = _findings(url, page, hops, conditional and not reply.redirects, fields, needs or Needs())
        rows.append(_row(url, hops) | found)
    for index, row in enumerate(rows):
        if visit.fetch_url:  # it may hold a key, and so may any address that it leads to. A pause needs the host.
            row |= {"location": None, "final_url": f"{origin_of(reply.url)}/" if throttles(reply) else None}
        row |= {"conditional": conditional and index == 0, "rendered": visit.render, "plan_id": visit.plan_id}
    return rows


def _row(url: str, hops: list[Reply]) -> Row:
    last = hops[-1]
    charges = [hop.own_credits for hop in hops if hop.own_credits is not None]
    return {
        "url": url,
        # A pause binds the host that asked for it, which a redirect or a `fetch_url` makes another.
        "final_url": last.url if throttles(last) and host_of(last.url) != host_of(url) else None,
        "credits": sum(charges) if charges else None,
        "fetched_at": hops[0].started_at.isoformat(timespec="microseconds"),
        "status": last.status,
        "retry_after": last.headers.get("retry-after"),
        "bytes": sum(hop.own_bytes for hop in hops),
        "elapsed_ms": sum(hop.elapsed_ms for hop in hops),
        "error": last.error,
    }


def _findings(url: str, page: str, hops: list[Reply], conditional: bool, fields: Extract | None, needs: Needs) -> Row:
    """`page` is the address that the body's links are read against."""
    last = hops[-1]
    if len(hops) == 1:
        found: Row = {name.replace("-", "_"): last.headers.get(name) for name in _ABOUT_THE_CONTENT}
    else:
        # The validators and cache hints of a temporary target say nothing of the URL that led there.
        found = {"final_url": last.url} if last.sent and last.status not in _PERMANENT else {}

    if last.ok:
        reading = read(last.body, last.content_type, url, fields, links=url in needs.watched)
        where = Where(url, page, needs.watched, last.headers.get("x-robots-tag"))
        found[MATCHED] = reading.matched
        return found | reading.columns(last.body, last.content_type, url in needs.outdated, where)
    if last.status == 304 and not conditional:
        return {"status": None, "error": "a 304 to a request that had no validator"}
    if last.status is not None and last.status < 300:
        return found | {"error": last.problem}
    if last.status in REDIRECTS and last.status not in _PERMANENT:
        return found | {"location": last.target}
    if len(hops) > 1 and not last.sent and last.failure != "forbidden":
        return {"status": hops[-2].status if hops[-2].status not in _PERMANENT else None}
    return found
