"""Put a step into words: what changed, or what was ignored."""

from difflib import SequenceMatcher

import polars as pl

from recrawl.transforms.content import compare
from recrawl.transforms.content.blocks import spread, visible
from recrawl.transforms.content.learning import texts_of
from recrawl.transforms.history.state import Scan, among

MAX_DIFF_CHARS = 20_000
_CONTEXT, _MOST_MATCHED = (
    1,
    2_000,
)  # lines: around a change; and between the first and the last, to be matched one by one


def with_diffs(events: pl.DataFrame, scan: Scan) -> pl.DataFrame:
    """Rows of the feed, each `changed` one with the `diff` of its step if it has one, and the text was kept."""
    col = pl.col
    changes = events.with_row_index().filter(kind="changed").select("index", "key", fetched_at="seen_at")
    steps = scan("steps").filter("edited", col("fetched_at") >= changes["fetched_at"].min()) if changes.height else None
    if (
        steps is None
        or (rows := steps.join(changes.lazy(), on=["key", "fetched_at"]).unique("index").collect()).is_empty()
    ):
        return events
    blocks = scan("blocks").filter(among(rows["key"])).select("key", "number", "text").collect()
    old, new = (
        spread(rows.select("index", "key", numbers=side), blocks).group_by("index").agg(col("text").alias(side))
        for side in ("before", "after")
    )
    sides = rows.select("index").join(old, on="index", how="left").join(new, on="index", how="left")
    diffs = pl.Series([_diff(before or [], after or []) for _, before, after in sides.iter_rows()], dtype=pl.String)
    return events.with_columns(events["diff"].scatter(sides["index"], diffs))


def _diff(before: list[str | None], after: list[str | None]) -> str | None:
    """A unified diff, with a line for each block, or for each line of code."""
    if None in before or None in after or before == after:
        return None
    old, new = ([line for block in side for line in str(block).split("\n")] for side in (before, after))
    lines = ["--- before", "+++ after"]
    for hunk in _Matcher(old, new).get_grouped_opcodes(_CONTEXT):
        lines.append(f"@@ -{_span(hunk[0][1], hunk[-1][2])} +{_span(hunk[0][3], hunk[-1][4])} @@")
        for kind, start, end, new_start, new_end in hunk:
            lines += [("-" if kind != "equal" else " ") + line for line in old[start:end]]
            lines += ["+" + line for line in new[new_start:new_end] if kind != "equal"]
    text = "\n".join(lines)
    return text if len(text) <= MAX_DIFF_CHARS else text[: MAX_DIFF_CHARS - 1] + "…"


def _span(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


class _Matcher(SequenceMatcher[str]):
    """Matching can take the square of the lines or more, so only the stretch that differs is, if it is short."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__()
        self._old, self._new = old, new

    def get_opcodes(self) -> list[tuple]:  # type: ignore[type-arg]
        old, new = self._old, self._new
        shortest = min(len(old), len(new))
        head = next((n for n in range(shortest) if old[n] != new[n]), shortest)
        tail = next((n for n in range(shortest - head) if old[~n] != new[~n]), shortest - head)
        end, new_end = len(old) - tail, len(new) - tail
        middle = [("replace", 0, end - head, 0, new_end - head)]
        if min(end, new_end) - head <= _MOST_MATCHED:
            middle = [*SequenceMatcher(None, old[head:end], new[head:new_end]).get_opcodes()]
        shifted = [(kind, *(place + head for place in places)) for kind, *places in middle]
        return [("equal", 0, head, 0, head), *shifted, ("equal", end, len(old), new_end, len(new))]


def ignored(steps: pl.DataFrame, scan: Scan) -> pl.DataFrame:
    """What some steps differed in that did not count: a row for each host, place and reason, and an example."""
    col = pl.col
    steps = steps.sort("fetched_at", "key").with_row_index("step")
    rows = compare.marked(steps, *texts_of(scan, steps), scan("lessons").collect())
    rows = rows.filter(col("why").is_not_null(), col("side").sum().over("step", "said") != 0)
    text = visible(col("text")).str.replace_all(r"^(?:[ >]+|- |#+ )*|\[", "").str.head(80)
    latest = col("step") == col("step").max()
    found = rows.join(steps.select("step", "host"), on="step", maintain_order="left").group_by("host", "why", "place")
    return found.agg(
        pages=col("key").n_unique(),
        fetches=col("step").n_unique(),
        old=text.filter(latest, col("side") < 0).first(),
        new=text.filter(latest, col("side") > 0).first(),
    ).sort(-col("fetches").cast(pl.Int64), "host", "place", "why")
