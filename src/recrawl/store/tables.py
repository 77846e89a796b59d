"""The tables of a home: those of the record, and those that are derived from it."""

import polars as pl

from recrawl.tables import CHECKS, HOST_STATS, PLAN, PLAN_STATS, REJECTS, SOURCE_STATS, URL_STATS, schema_of
from recrawl.transforms import schemas
from recrawl.transforms.content import schemas as content

STATE = {
    "urls": schemas.URLS,
    "versions": schemas.VERSIONS,
    "recent_signals": schemas.RECENT_SIGNALS,
    "facts": schemas.FACTS,
}
# What the fetches that retention dropped had added up to, as a fold of them gives it.
CHECKPOINT = {
    "checkpoint_urls": schemas.URLS,
    "checkpoint_versions": schemas.VERSIONS,
    "checkpoint_findings": schemas.FINDINGS,
    "checkpoint_activity": schemas.ACTIVITY,
}
RECORD: dict[str, pl.Schema] = {
    **{str(table): schema for table, schema in schemas.STORED.items()},
    "rejects": schema_of({**REJECTS, "row_id": pl.Int64}),
    "addresses": schemas.ADDRESSES,
    "planned": schemas.PLANNED,
    "changes": schemas.FEED,
    "plan_stats": PLAN_STATS,
    "terms": schemas.TERMS,
    **CHECKPOINT,
    **content.KEPT,
    "dropped": schemas.DROPPED,
    "takedowns": schemas.TAKEDOWNS,
    "written_off": schemas.WRITTEN_OFF,
    "checks": CHECKS,
}
FOLDED = {
    **STATE,
    "repeats": schemas.REPEATS,
    "activity": schema_of({**schemas.ACTIVITY, "key": pl.UInt64}),
    "verdicts": schemas.VERDICTS,
    "outcomes": schemas.OUTCOMES,
    "trail": schemas.TRAIL,
    "ledger": schemas.LEDGER,
    **content.LEARNED,
    "parameters": schemas.PARAMETERS,
    "aliases": schemas.ALIASES,
    "lent": schemas.STORED["fetches"],
    # These last only from one step of a commit to the next.
    "readings": content.READINGS,
    "findings": schemas.FINDINGS,
    "events": schemas.EVENTS,
}
# Of what is folded, only these outlive a new fold. They tell of times that the state no longer shows.
LASTING = ("verdicts", "parameters", "aliases")
# What the last plan or what-if worked out. `scores` and `sample` have further columns: the factors of each score.
_SCORES = schema_of({"key": pl.UInt64, **URL_STATS, **dict.fromkeys(("repeats", "bytes", "unsized"), pl.Int64)})
_SCORES |= schema_of({"on_record": pl.Boolean, "source": pl.String, "full_cost": pl.Float64})
RESULTS = {
    "scores": _SCORES,
    "sample": schema_of(
        {**_SCORES, **dict.fromkeys(("recall", "precision", "last_pace", "pace", "week_pace"), pl.Float64)}
    ),
    "chosen": PLAN,
    "host_stats": HOST_STATS,
    "source_stats": SOURCE_STATS,
    "followup": schemas.FOLLOWUP,
    "levels": schemas.LEVELS,
    "arms": schemas.ARMS,
}
SCHEMAS = RECORD | FOLDED | RESULTS | {"plan": PLAN}
TIMES = dict.fromkeys(("fetches", "repeats", "outcomes", "dropped", "written_off", "steps", "votes"), "fetched_at")
TIMES |= {"signals": "seen_at", "reads": "read_at", "planned": "planned_at", "changes": "seen_at"}
TIMES |= {"links": "seen_at", "lent": "fetched_at", "urls": "last_fetched_at"}
