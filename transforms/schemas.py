"""Each frame that passes between rooms: its columns, and what one row is. Users' tables are in recrawl.tables."""

import polars as pl

from recrawl.tables import CHANGES, FETCHES, PAGES, PLAN, POINTERS, READS, SCHEMAS, TIME, Table, schema_of

KEY, TEXT, FLAG, REAL, COUNT, SPAN = pl.UInt64, pl.String, pl.Boolean, pl.Float64, pl.Int64, pl.Duration("us")
GROUP = ["host", "page_type"]


def _row(**columns: pl.DataType | type[pl.DataType]) -> pl.Schema:
    return schema_of(columns)


# ── the record ──
# One row: a row of a user's table. Its id is the number of its ingest, followed by ROW_BITS that count the rows.
ROW_BITS = 36
_IDS = {"key": pl.UInt64, "row_id": pl.Int64}
# A fetch's text is its `copy` (content/schemas.py). `former_hash` is its hash by one of the FORMER_EXTRACTORS.
# `new_links` counts those outside its menus that the home did not know.
_OF_THE_BODY = _row(copy=KEY, body_token=KEY, **POINTERS, new_links=pl.Int32)
FORMER_EXTRACTORS = ["content/2", "bytes/1"]
STORED: dict[Table, pl.Schema] = {
    # `written_time` is a token of the time as the log spelt it. `origin` is the first ingest of a log that has grown.
    # `variants` are the items of a fetch from an item export: see history/items.py.
    "fetches": schema_of({**FETCHES, **_IDS, "written_time": KEY, "origin": COUNT, **_OF_THE_BODY, "lender": KEY})
    | _row(variants=TEXT),
    "pages": schema_of({**SCHEMAS["pages"], **_IDS, "given": pl.String}),
    "signals": schema_of({**SCHEMAS["signals"], **_IDS}),
    "reads": schema_of({**READS, "row_id": pl.Int64}),
    "links": schema_of({**SCHEMAS["links"], **_IDS}),
}
KEYED: tuple[Table, ...] = ("fetches", "pages", "signals")
# What the state is folded from. A row of `lent` is a fetch of an alias, its `lender`, under the URL that is kept.
FOLDS: tuple[Table, ...] = (*KEYED, "links", "lent")
# One row: a URL that has been fetched. Its fetches need not repeat it.
ADDRESSES = _row(key=KEY, url=TEXT)
# One row: a stored fetch that another row also tells of.
REPEATS = _row(key=KEY, row_id=COUNT, fetched_at=TIME)
# One row: a fetch that retention has dropped, and that is its URL's last such, or may have answered a kept plan.
DROPPED = _row(key=KEY, fetched_at=TIME, written_time=KEY, plan_id=TEXT)
# One row: a visit of a published plan. Its time is up at `due_at`. It is `unheard` if its host was silent at the time.
PLANNED = _row(key=KEY, planned_at=TIME, audited=FLAG, due_at=TIME, unheard=FLAG, **PLAN)

# ── history ──
OUTCOME = pl.Enum(
    [
        "changed",
        "unchanged",  # downloaded again, and the same
        "not_modified",  # a 304
        "unjudged",  # a visit with nothing to compare it with
        "moved",  # a permanent redirect
        "redirected",  # a temporary one
        "missing",  # a 404 or 410 for a page that was once there
        "not_found",  # the same for one that never was
        "throttled",
        "blocked",
        "unhashed",  # a 200 that lacks the hash that its page usually has, as a captcha does
        "failed",
        "unusable",  # an answer that shows no page and is no fault of the host's, such as a 400
        "skipped",  # never sent, because robots.txt forbids it
    ]
)
VISITS = ["changed", "unchanged", "not_modified", "unjudged"]
TROUBLE = ["throttled", "blocked", "unhashed", "failed"]
AWAY = ["missing", "moved", "redirected"]
ABSENT = ["missing", "not_found"]
ANSWERS = [*VISITS, *AWAY, "not_found"]  # they say what became of the page
# How a fetch failed to show its page, as far as that bears on the page's return. history/failures.py sorts them.
FAILURE = pl.Enum(["error", "throttled", "refused", "redirected", "missing", "removed", "forbidden"])
TOLD = [*ANSWERS, "skipped"]  # the feed tells of these
# What suggests a change where no hash can tell. How much that proves depends on the host: see RULINGS.
HINTS = ["etag", "date", "status"]
HINT = pl.Enum(HINTS)

COUNTERS = {
    "fetches": pl.Int32,
    "visits": pl.Int32,
    "changes": pl.Int32,
    "repeats": pl.Int32,  # visits that found no change
    **{f"{hint}_hints": pl.Int32 for hint in HINTS},
    "hashed": pl.Int32,  # 200s with a hash
    "unhashed": pl.Int32,  # 200s with none, since the last of those
    "refusals": pl.Int32,  # conditional requests that brought the page again, with the same ETag
    "bytes": pl.Int64,
    "unsized": pl.Int32,  # downloads whose size was not logged
    "credits": pl.Float64,
    "failures": pl.Int32,  # fetches since the last one that said what became of the page
    "misses": pl.Int32,  # 404s, 410s or redirects since the last visit
    "recent_visits": pl.Int32,  # of the last ten that may have been conditional
    "recent_304s": pl.Int32,  # a bit for each of those
    "leads": pl.Int32,  # new links that it brought, after those of its first reading
}
FETCHED = schema_of(
    {
        **COUNTERS,
        "logged_type": pl.String,
        "first_seen_at": TIME,
        "last_fetched_at": TIME,
        "last_outcome": OUTCOME,
        "last_status": pl.Int16,
        "last_elapsed_ms": pl.Int32,
        "previous_elapsed_ms": pl.Int32,
        "retry_at": TIME,  # as last asked since the page answered
        "answered_by": pl.String,  # its host, if a redirect led to another
        "answer": pl.Int16,  # the status of the last fetch that said what became of the page
        "answered_at": TIME,
        "turned_at": TIME,  # the first fetch since the last visit
        "moved_to": pl.String,
        "visited_at": TIME,
        "previous_visit_at": TIME,
        "content": pl.UInt64,
        "absent_content": pl.UInt64,  # the hash of its last 404 or 410 that had one
        "led_to": pl.UInt64,  # a token of the `final_url` of its last download
        "extractor": pl.UInt64,
        "fielded": pl.Boolean,  # some visit had the tracked fields
        "fields": pl.String,  # those that came with `content`
        "etag": pl.String,
        "last_modified": pl.String,
        "etag_wrong": pl.Boolean,  # it stood still through the last change
        "last_modified_wrong": pl.Boolean,
        "max_age_s": pl.Int64,
        "plain_bytes": pl.Int64,
        "rendered_bytes": pl.Int64,
        "rendered": pl.Boolean,
        "last_credits": pl.Float64,  # of the last visit that was billed any
        "words": pl.UInt64,  # as `content`, but for the queries of its links, and at its own last visit: none is lent
        "words_at": TIME,
        "canonical": pl.String,
        "gist": pl.String,  # null unless its links were read
        "noindex": pl.Boolean,
        "indexable": pl.Boolean,  # it has been seen without `noindex`
        "forbidden": pl.Boolean,  # by robots.txt, since its last answer
    }
)
# One row: what the text of a fetch says of it, where its hash does not tell. See content/.
JUDGED_COPIES = _row(key=KEY, fetched_at=TIME, content=KEY, wall=FLAG, edited=FLAG, counted=pl.UInt32)
# One row: a known URL, with all that its fetches add up to.
URLS = _row(key=KEY, url=TEXT, host=TEXT, shape=TEXT, signalled_at=TIME, **FETCHED)
URLS |= _row(linked_at=TIME, found_on=KEY)
# One row: a run of visits that saw the same content. `downloaded_at` is the last of them that was not a 304, and
# `changed` is null if there was nothing to compare the first with. Each URL has its last MAX_VERSIONS, in order.
VERSIONS = _row(key=KEY, first_at=TIME, last_at=TIME, downloaded_at=TIME, changed=FLAG, hint=HINT, content=KEY)
# `visit` counts the URL's visits before it. For `flip`, see flapping.py, and for `counted`, the STEPS of content/.
VERSIONS |= _row(visit=pl.Int32, flip=FLAG, counted=pl.UInt32)
# One row: a fetch that did not simply find the same page. `since` is the time of the URL's answer before it.
# A row with no `outcome` marks a replay: what follows it takes the place of all the URL's earlier rows.
FINDINGS = _row(key=KEY, row_id=COUNT, seen_at=TIME, since=TIME, outcome=OUTCOME, hint=HINT, flapping=FLAG, content=KEY)
FINDINGS |= _row(old_content=KEY, fields=TEXT, final_url=TEXT, answer=pl.Int16, misses=pl.Int32, turned_at=TIME)
FINDINGS |= _row(moved_to=TEXT, noindex=FLAG)
# One row: a finding that the feed still needs. `overruled` is what it proved, where a stand-in made that differ.
TRAIL = _row(**FINDINGS, overruled=OUTCOME)
# One row: what such a fetch proved, with the verdicts on its host allowed for. Any other found the same page again.
OUTCOMES = _row(key=KEY, row_id=COUNT, fetched_at=TIME, outcome=OUTCOME, judgement=COUNT)
# One row: a new value that a source showed for a URL. Each pair has its last two dozen, in order.
RECENT_SIGNALS = _row(key=KEY, source=TEXT, seen_at=TIME, lastmod=TIME, summary_hash=TEXT, present=FLAG)
# One row: what the pages table last said of a URL, under one of its ids.
FACTS = schema_of({"key": pl.UInt64, **{name: dtype for name, dtype in PAGES.items() if name != "url"}})

# One row: the fetches of one host and day that went the same way.
ACTIVITY_KEYS = schema_of(
    {
        "host": pl.String,
        "day": pl.Date,
        "outcome": OUTCOME,
        "hint": HINT,
        "turned": pl.Boolean,  # the page's first bad answer
        "failure": FAILURE,  # of the page's fetch before, and the band of the time that it had then failed for
        "failed_band": pl.Int16,
        "hashed": pl.Boolean,
        "conditional": pl.Boolean,
        "validated": pl.Boolean,  # the page had a validator to send
        "etag_moved": pl.Boolean,  # null unless this download and the last both had one
        "last_modified_moved": pl.Boolean,
        "rendered": pl.Boolean,
    }
)
# What fetches were billed. `bytes` and `credits` are as logged.
CHARGES = _row(requests=COUNT, bytes=COUNT, unsized=COUNT, credits=REAL, estimated_credits=REAL)
ACTIVITY = _row(**ACTIVITY_KEYS, fetches=COUNT, sized=COUNT, priced=COUNT, exposure_millionths=COUNT, **CHARGES)
# One row: a pattern of URLs that are kept out of a home, with the `piece` of its text that they are searched for.
TAKEDOWNS = _row(pattern=TEXT, taken_down_at=TIME, piece=TEXT)
# One row: a fetch that was forgotten or taken down or, with no key, what many fetches or reads came to. It is `owed`
# while the record has no other account of it. It is `barred` from the log that is its `origin`, or with none from all.
WRITTEN_OFF = _row(**DROPPED, row_id=COUNT, status=pl.Int16, content=KEY, extractor=KEY, origin=COUNT, barred=FLAG)
WRITTEN_OFF |= _row(owed=FLAG, spent_on=TEXT, **CHARGES)
# One row: a day, a host and what was bought there, with its bill, the parts of that which were estimated, and its
# fetches' outcomes. `page_bytes` is what a download of unknown size counts for.
LEDGER = _row(day=pl.Date, host=TEXT, spent_on=TEXT, requests=COUNT, bytes=COUNT, credits=REAL, estimated_bytes=COUNT)
LEDGER |= _row(estimated_credits=REAL, page_bytes=REAL, fetches=COUNT, changes=COUNT, not_modified=COUNT)
LEDGER |= _row(downloaded_again=COUNT, unjudged=COUNT, conditional_visits=COUNT)
# One row: a URL, with what the user says of it. `named` is false if only a source knows of it.
DESCRIBED = _row(**URLS, **{name: FACTS[name] for name in FACTS.names()[1:]})
DESCRIBED |= _row(arm=TEXT, named=FLAG, objective=TEXT, max_age=SPAN, excluded=FLAG, stated_credits=REAL)
# See site/outline.py. `check` is the same for an alias and its page, if they are due to be compared.
DESCRIBED |= _row(alias_of=TEXT, check=REAL, followed=FLAG, link_only=FLAG)
# One row: the target of a redirect, with what it takes over from the URL that leads to it.
INHERITED = ("id", "page_type", "tier", "value", "render")
REDIRECTS = _row(source_key=KEY, key=KEY, url=TEXT, **{name: FACTS[name] for name in INHERITED})
# One row: a visit of an earlier plan, as a shard needs it. `known_fetch_at` is the URL's last fetch that the plan knew.
AWAITED = _row(key=KEY, planned_at=TIME, audited=FLAG, p_changed=REAL, due_at=TIME, leased=FLAG, unheard=FLAG)
AWAITED |= _row(known_fetch_at=TIME)
# One row: an earlier plan. A visit is `reported` here if its URL has been fetched since, and `due` once its time is up.
# `predicted` is the number of changes that its audits were expected to find.
FOLLOWUP = _row(planned_at=TIME, planned=COUNT, reported=COUNT, audits=COUNT, predicted=REAL, variance=REAL)
FOLLOWUP |= _row(observed=COUNT, due=COUNT)
# One row: a host's part of one. `heard` are the URLs of which the log has news since, if only of an older fetch.
FOLLOWED = _row(**FOLLOWUP, host=TEXT, overdue=COUNT, heard=COUNT, revisits=COUNT, expected_millionths=COUNT)
# One row: a host, with its last plan that is due, and the plans since there was any word of it.
REPORTING = _row(host=TEXT, planned_at=TIME, due=COUNT, overdue=COUNT, silent_plans=COUNT, silent_visits=COUNT)
REPORTING |= _row(expected_share=REAL, silent=FLAG)

# ── hosts ──
# One row: a page type of a host, with the sums of its sizes and prices, and the share of it that is sampled.
GROUPS = _row(host=TEXT, page_type=TEXT, plain_bytes=COUNT, rendered_bytes=COUNT, plain_bytes_known=pl.UInt32)
GROUPS |= _row(rendered_bytes_known=pl.UInt32, urls=pl.UInt32)
GROUPS |= _row(
    plain_credits=REAL, rendered_credits=REAL, plain_credits_known=REAL, rendered_credits_known=REAL, sampled=REAL
)
# One row: a host. `cap` is the most visits that it may have in this plan, or null where no limit can bind.
WITH_HOST = _row(host=TEXT, crawled=FLAG, host_chance=REAL, health=REAL, held_until=TIME, cap=COUNT)
WITH_HOST |= _row(trusts_etag=FLAG, trusts_last_modified=FLAG, refuses_etag=FLAG, honour_rate=REAL, max_cache_age=SPAN)
WITH_HOST |= _row(not_modified_bytes=REAL, failure_bytes=REAL, failure_credits=REAL, shown_at=TIME, complete_at=TIME)
HOSTS = _row(**WITH_HOST, urls=COUNT, latency_ms=REAL, validators=TEXT, delay=SPAN, incident=FLAG, long_down=FLAG)
HOSTS |= _row(p_success=REAL, date_trust=REAL)
# One row: a stretch of time in which a host's pages turned together to one bad answer.
INCIDENTS = _row(host=TEXT, since=TIME, until=TIME, ongoing=FLAG)
# One row: a host or one of its page types that is down, with the chance that it is `back` and the key of its `probe`.
# Its `pages` are taken to be `deleted` once they have been absent for too long.
OUTAGES = _row(host=TEXT, page_type=TEXT, since=TIME, looked_at=TIME, pages=COUNT, back=REAL, deleted=FLAG, probe=KEY)
# One row: a host whose runs look complete, and how many pages they have stopped showing.
DROPOUTS = _row(host=TEXT, pages=COUNT)
# One row: a group, with the chance that its next new URL is a page, and one with content of its own.
YIELDS = _row(host=TEXT, page_type=TEXT, p_page=REAL, p_novel=REAL)
# One row: a hint that proves something else on a host than the fold took it to: a change, none, or (null) nothing.
RULINGS = _row(host=TEXT, hint=HINT, changed=FLAG)
# One row: a body that a host serves in place of many pages. A `passing` one is an incident; any other, a soft 404.
STAND_INS = _row(host=TEXT, content=KEY, passing=FLAG)
# One row: a host whose pages flip together, in `sales`; or many of which are `alike`, with no sign of a soft 404.
TRAITS = _row(host=TEXT, trait=TEXT)
# One row: one of those four.
VERDICTS = _row(**{**INCIDENTS, **RULINGS, **STAND_INS, **TRAITS})
_UNLISTED = ["excluded", "forbidden", "noindex"]
KIND = pl.Enum(["new", "changed", "gone", "back", "moved", "correction", *_UNLISTED])
LIFE = pl.Enum(["live", "gone", "moved", *_UNLISTED])
# One row: a row of the feed, as the record keeps it; and before it is numbered, when only a correction has its `url`.
# One that is `imposed` tells of what no fetch of its URL showed: see feed/imposed.py.
FEED = _row(**{**CHANGES, "kind": KIND, "state": LIFE}, key=KEY, imposed=FLAG)
EVENTS = _row(**{name: dtype for name, dtype in FEED.items() if name not in ("seq", "id")})

# ── site ──
# One row: a `value` of a parameter, or with null any, that is or is not `idle` on a host's paths of one shape.
PARAMETERS = _row(host=TEXT, shape=TEXT, name=TEXT, value=TEXT, idle=FLAG)
# One row: a URL that is taken for the page at `moved_to`, whose key is `target`, unless it has proved to be `apart`.
# That is `by` a "rule", a learned "parameter" or a "twin". It was last seen at `words_at`.
ALIASES = _row(key=KEY, url=TEXT, host=TEXT, moved_to=TEXT, target=KEY, by=TEXT, apart=FLAG)
ALIASES |= _row(first_seen_at=TIME, words_at=TIME)
# One row: a form of URL whose links have run dry, with the key of the one that may be tried, if it is time.
DRY = _row(form=TEXT, trial=KEY)

# ── model and plan ──
FACTORS = {
    "peer_rate": "changes a day on pages of the same host and type",
    "site_pace": "how fast pages of this host and type have changed since the last visit (1 is usual)",
    "site_pace_ahead": "their pace in the coming days, by the host's weekly rhythm",
    "silent_hazard": "changes expected from the time since the last visit",
    "young_hazard": "further changes expected because the page is young",
    "signal_hazard": "further changes expected from signals",
}
# One row: a URL and each factor of its priority. After DESCRIBED, a line for each step of `pipeline.score`.
SCORES = _row(**DESCRIBED, stand_in=TEXT, stand_in_at=TIME, date_trust=REAL)
SCORES |= dict.fromkeys(("change_rate", "rate_low", "rate_high", "p_changed", "hazard", *FACTORS), REAL())
SCORES |= _row(freshness_gain=REAL, changes_gain=REAL, last_pace=REAL, on_peers=FLAG, signal=TEXT, signal_source=TEXT)
SCORES |= _row(source=TEXT, recall=REAL, precision=REAL, unread_days=REAL, arrival_rate=REAL)  # of its best source
SCORES |= _row(age_days=REAL, last_gap_days=REAL, ratio_304=REAL, watched_days=REAL) | WITH_HOST
SCORES |= _row(failure=FAILURE, failing_since=TIME)  # with_failures
SCORES |= _row(**{f"outage_{name}": dtype for name, dtype in OUTAGES.items() if name not in GROUP})  # with_outage
SCORES |= _row(state=TEXT, excused=FLAG, listed_anew=FLAG, dropped_at=TIME)  # with_state
SCORES |= _row(last_changed_at=TIME, gone_at=TIME)  # with_dates
SCORES |= _row(unreported_since=TIME, unreported_at=TIME, in_flight=FLAG)  # with_unreported
SCORES |= _row(chance=REAL, payoff=REAL, hopeless=FLAG, in_doubt=FLAG, unconfirmed=FLAG, probe=FLAG)  # with_chance
SCORES |= _row(held=TEXT, not_before=TIME)  # with_holds
SCORES |= _row(if_none_match=TEXT, if_modified_since=TEXT, p_304=REAL)  # with_validators
SCORES |= _row(expected_cost=REAL, full_cost=REAL, set_aside=REAL, page_bytes=REAL)  # with_costs
SCORES |= _row(gain=REAL, priority=REAL, deadline=REAL)  # with_priority
SCORES |= _row(on_record=FLAG, p_found=REAL)  # with_record
# One row: a URL that the plan could take, with the columns that selection and the plan table read.
_CHOOSING: tuple[str, ...] = (
    "key",
    "state",
    "objective",
    "gain",
    "health",
    "full_cost",
    "visits",
    "age_days",
    "deadline",
    "signal",
)
_CHOOSING += ("arm", "probe", "unconfirmed", "chance", "cap", "set_aside", "on_record", "p_found", "watched_days")
_CHOOSING += ("alias_of", "check")
CANDIDATES = _row(**{name: SCORES[name] for name in (*PLAN, *_CHOOSING) if name in SCORES}, draw=REAL)
# One row: the pages of one objective that reach a maximum age in so many cycles. Sums are in millionths.
DEMAND = _row(objective=TEXT, due_in=REAL, urls=COUNT, value=pl.Int128, cost=pl.Int128, upkeep=pl.Int128)
DEMAND |= _row(
    new=pl.Int128, stale=pl.Int128
)  # the cost of the new URLs that are pages, and of the copies that are stale
DEMAND |= _row(full_cost=pl.Int128)  # the only sum that takes in the pages on record
# One row: a source, or one page of a listing, with what a read takes and why it `waits`, if it does.
# `chance` is that of a read's showing anything, after those from `failing_since` to `tried_at` did not.
SOURCES = _row(source=TEXT, url=TEXT, listing=TEXT, in_plan=FLAG, record=FLAG, matched=FLAG, every=SPAN, read_at=TIME)
SOURCES |= _row(fetch_url=TEXT)
SOURCES |= _row(requests=COUNT, bytes=COUNT, waits=TEXT, failing_since=TIME, tried_at=TIME, chance=REAL)
# One row: a read that a plan asked the user's own fetcher for, and whose time is up.
ASKED = _row(url=TEXT, planned_at=TIME)
# One row: the pages of one source whose visit after a move would have about one `priority`. `gain` is what reading it
# now is worth for them, `growth` the same a cycle after a read, and `visits` the cost of those that it would prompt.
READ_GAINS = _row(source=TEXT, priority=REAL, gain=REAL, growth=REAL, visits=REAL)

# ── service ──
# HINDSIGHT has a row for each sampled page: its `tiers`, `arm`, `value` and `weight`, and whether it is `overdue`. For
# each day, it has the time that it `held` a copy, the time that this was `stale` by a change that was later seen or by
# an `unseen` one, and the `doubt` in the first. `delay_days` and `seen_on` list its changes.
_FRESH = _row(urls=COUNT, freshness=REAL, freshness_low=REAL, freshness_high=REAL)
# One row: the "crawl" or a "tier", over a `period` from a `day` on: a "day", the last "week" or the "week before".
LEVELS = _row(scope=TEXT, tier=TEXT, period=TEXT, day=pl.Date, **_FRESH, overdue=COUNT, audits=COUNT)
LEVELS |= _row(median_delay_hours=REAL, p90_delay_hours=REAL)
# One row: an arm of the pilot. The errors are standard deviations, by the luck of which pages it got.
ARMS = _row(arm=TEXT, spend=REAL, **_FRESH, days=COUNT, own_error=REAL, spend_error=REAL)
# One row: a part of the settings by which plans were made from a time on, as JSON.
TERMS = _row(as_of=TIME, setting=TEXT)
