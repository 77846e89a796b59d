"""A plan in the input format of another fetcher.

The rows have canonical URLs, which hold no space or control character. Every other text may be hostile.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from recrawl.fetcher.visits import SHARED_BY
from recrawl.tables import TIME

CURL_MAX_SECONDS = 60
_VALIDATORS = {"if_none_match": "If-None-Match", "if_modified_since": "If-Modified-Since"}
_TARGET = pl.coalesce("fetch_url", "url")
_BODY_PATH = pl.format("pages/{}", "rank")
_FORMULA = r"^\s*[=+\-@\uff1d\uff0b\uff0d\uff20]"


@dataclass(frozen=True)
class Format:
    suffix: str
    write: Callable[[pl.DataFrame], str]
    has_every_column: bool = False


def export(plan: pl.DataFrame, format: str) -> str:
    """The plan as the text of a file. A validator that is no legal header is left out, and its visit unconditional."""
    legal = (pl.when(~_is_illegal(name)).then(name) for name in _VALIDATORS)
    times = pl.col(TIME).dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")
    return FORMATS[format].write(plan.with_columns(*legal, times))


def _is_illegal(validator: str) -> pl.Expr:
    return pl.col(validator).str.contains(r"[\x00-\x1f\x7f\u2028\u2029]|^\s*$")


def caveats(plan: pl.DataFrame, format: str, now: datetime) -> list[str]:
    """Warnings about what the plan asks for and this format cannot carry."""
    counts = {
        "have a validator that is no legal header, and go without it": pl.any_horizontal(map(_is_illegal, _VALIDATORS))
    }
    if not FORMATS[format].has_every_column:
        if SHARED_BY in plan.columns:
            shared = f"are to a divided host, whose pace each worker must divide, which the {format} format cannot say"
            counts[shared] = pl.col(SHARED_BY) > 1
        counts[f"need a browser, which the {format} format cannot say"] = pl.col("render")
        if (last := plan.select(pl.col("not_before").max()).item()) is not None:
            waiting = f"are not due yet, the last until {last:%F %T} UTC, which the {format} format cannot say"
            counts[waiting] = pl.col("not_before") > now
    found = plan.select(rows.sum().alias(what) for what, rows in counts.items()).row(0, named=True)
    return [f"{count:,} of {plan.height:,} visits {what}" for what, count in found.items() if count]


def _each_row(plan: pl.DataFrame, *lines: pl.Expr, between: str = "") -> str:
    """These lines for each visit, except those that are null."""
    blocks = plan.select(pl.concat_str(lines, separator="\n", ignore_nulls=True) + "\n").to_series()
    return between.join(blocks)


def _urls(plan: pl.DataFrame) -> str:
    return _each_row(plan, _TARGET)


def _jsonl(plan: pl.DataFrame) -> str:
    return plan.write_ndjson()


def _csv(plan: pl.DataFrame) -> str:
    # A validator must be exact or absent.
    exact = (pl.when(~pl.col(name).str.contains(_FORMULA)).then(name) for name in _VALIDATORS)
    return spreadsheet_safe(plan.with_columns(exact)).write_csv()


def spreadsheet_safe(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows with an apostrophe before text that a spreadsheet would run, and nothing that steers a terminal."""
    texts = pl.selectors.string(include_categorical=True) | pl.selectors.enum()
    cell = texts.cast(pl.String).str.replace_all(r"[\p{Cc}--\n]", " ")
    runs = cell.str.contains(_FORMULA) & ~cell.str.contains(r"^-[0-9]+$")
    return rows.with_columns(pl.when(~runs).then(cell).otherwise("'" + cell))


def _curl(plan: pl.DataFrame) -> str:
    def option(name: str, value: pl.Expr) -> pl.Expr:
        return f'{name} = "' + value.str.replace_many(["\\", '"'], ["\\\\", '\\"']) + '"'

    # A JSON report of each transfer, from which a fetch log can be made. curl fills in what follows a per cent sign.
    about = pl.struct("rank", "url", "plan_id").struct.json_encode().str.strip_suffix("}")
    report = about.str.replace_all("%", "%%", literal=True) + r',"transfer":%{json},"headers":%{header_json}}\n'
    return _each_row(
        plan,
        option("url", _TARGET),
        pl.lit(f"globoff\ncompressed\ncreate-dirs\nmax-time = {CURL_MAX_SECONDS}"),
        *(option("header", f"{header}: " + pl.col(name)) for name, header in _VALIDATORS.items()),
        option("output", _BODY_PATH),
        option("write-out", report),
        between="next\n",
    )


def _aria2(plan: pl.DataFrame) -> str:
    return _each_row(
        plan,
        _TARGET,
        *(f"  header={header}: " + pl.col(name) for name, header in _VALIDATORS.items()),
        "  out=" + _BODY_PATH,
        # Or a site could answer with a list of other things to download.
        pl.lit("  follow-metalink=false\n  follow-torrent=false"),
    )


def _crawlee(plan: pl.DataFrame) -> str:
    def quoted(text: pl.Expr) -> pl.Expr:
        return pl.when(text.is_not_null()).then(pl.struct(_=text).struct.json_encode().str.slice(5).str.head(-1))

    # Crawlee would send a null, so a header that is not wanted has no key.
    headers = [f'"{header}":' + quoted(pl.col(name)) for name, header in _VALIDATORS.items()]
    about = ["url", "plan_id", "rank", "id", "lane", "page_type", "render", "not_before", f"^{SHARED_BY}$"]
    request = pl.concat_str(
        '{"url":' + quoted(_TARGET),
        # A queue that outlives the crawl would skip a key that it knows.
        ',"uniqueKey":' + quoted(pl.concat_str("plan_id", "url", separator=" ", ignore_nulls=True)),
        ',"headers":{' + pl.concat_str(headers, separator=",", ignore_nulls=True).fill_null("") + "}",
        ',"userData":' + pl.struct(about).struct.json_encode() + "}",
    )
    return "[\n" + ",\n".join(plan.select(request).to_series()) + "\n]\n"


FORMATS = {
    "urls": Format("txt", _urls),
    "jsonl": Format("jsonl", _jsonl, has_every_column=True),
    "csv": Format("csv", _csv, has_every_column=True),
    "curl": Format("curl", _curl),
    "aria2": Format("aria2", _aria2),
    "crawlee": Format("json", _crawlee, has_every_column=True),
}
