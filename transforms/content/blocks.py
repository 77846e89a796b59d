"""Keep each block of a URL once, with all that the judge needs of it, so that the text itself can be left out."""

import polars as pl
import polars_hash

from recrawl.transforms import tuning
from recrawl.transforms.content.schemas import BLOCKS, COPIES
from recrawl.transforms.history.state import among

# A block's role: of the page's own content, outside it, or data for machines. In a reading, a capital marks it as
# vital: a price, a stock level or a field that the user named.
OWN, OUTER, DATA = "o", "x", "d"
IN_PART = " (in part)"  # ends the place of a block from which the user's selectors took or left out some words
MARKUP = r"^(?:[ >]+|- |[0-9]+\. |#+ )*"  # that opens a block
COPY = ["key", "copy"]

_READING = pl.Struct(
    dict.fromkeys(("texts", "places"), pl.List(pl.String))
    | dict.fromkeys(("roles", "title", "words", "label"), pl.String())
    | dict.fromkeys(("noindex", "named"), pl.Boolean())
)
_IDENTITY = ["key", "place", "role", "vital", "mark", "said"]
_TARGET, _LINK = r"\]\([^()\s]*\)", r"\[[^\]]*\]\([^()\s]*\)"
_FILE = r"^\]\((?:\w*:?//[^/]*/|/?[^/:?#]+/|/)*[^/:?#]+\.\w{2,4}[?#)]"
_PAGE = r"(?i)\.(?:\w?html?|php|aspx?|jsp|cgi|do)[?#)]"
# A time or a date is one number, and so is a token that has a digit in it.
_NUMBER = r"[A-Za-z]*\d[\dA-Za-z]*(?:[-:./,+_][A-Za-z]*\d[\dA-Za-z]*)*"
# An amount stands beside a currency's sign, code or abbreviation, or stands alone and has cents.
_CODES = "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|BRL|MXN|SEK|NOK|DKK|PLN|CZK|TL|Ft|Kč|zł|kr|lei|Rs|Rp|руб|грн"  # noqa: RUF001
_MONEY = rf"(?:\p{{Sc}}|[円元원]|\b(?:{_CODES})\b)"
_AMOUNT = rf"{_MONEY}\.? ?\d[\d.,]*|\d(?:[\d.,]| \d{{3}})* ?{_MONEY}|^\d[\d, ]*[.,]\d\d$"


def token(text: pl.Expr) -> pl.Expr:
    """As `tokens`, in an expression."""
    return polars_hash.NonCryptographicHashingNameSpace(text).xxh3_64()


def visible(text: pl.Expr) -> pl.Expr:
    """Markdown without the targets of its links."""
    return text.str.replace_all(_TARGET, "")


def taken_in(readings: pl.DataFrame, held: pl.DataFrame, keep_text: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The COPIES of distinct READINGS, and those of their BLOCKS that are not `held`, or lack their text there."""
    col = pl.col
    copies = readings.with_columns(col("reading").str.json_decode(_READING)).unnest("reading")
    rows = copies.select(*COPY, "host", text="texts", place="places", role=col("roles").str.split(""))
    rows = _described(rows.explode("text", "place", "role", empty_as_null=False))

    lists, new = _numbered(rows, held)
    new = _with_slots(new.filter(col("has_text").is_null() | (~col("has_text") & keep_text)))
    copies = copies.join(lists, on=COPY).with_columns(words=token(col("words")), has_text=keep_text)
    if not keep_text:
        new, copies = new.with_columns(text=None), copies.with_columns(title=None)
    return copies.select(COPIES.names()).cast(COPIES), new.select(BLOCKS.names()).cast(BLOCKS)


def borrowed(lent: pl.DataFrame, copies: pl.LazyFrame, blocks: pl.LazyFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The COPIES and BLOCKS that pages lack of some fetches which their aliases have lent."""
    wanted = lent.lazy().select(*COPY, "lender").drop_nulls().unique(COPY).join(copies, on=COPY, how="anti")
    theirs = wanted.rename({"key": "page", "lender": "key"}).join(copies, on=COPY).sort("page", "copy").collect()
    own, held = (blocks.filter(among(theirs[name])).collect() for name in ("key", "page"))
    rows = spread(theirs.select(*COPY, "page", "numbers"), own).with_columns(key="page").drop("number")
    lists, new = _numbered(rows, held.with_columns(has_text=True))
    theirs = theirs.with_columns(key="page").drop("chars", "numbers", "highest").join(lists, on=COPY)
    return theirs.select(COPIES.names()).cast(COPIES), new.filter(pl.col("has_text").is_null()).select(BLOCKS.names())


def _numbered(rows: pl.DataFrame, held: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each copy's `numbers`, and the distinct blocks. `has_text` is null for those that are not held."""
    col = pl.col
    distinct = rows.unique(_IDENTITY, keep="first", maintain_order=True)
    distinct = distinct.join(held.select(*_IDENTITY, "number", "has_text"), _IDENTITY, "left", maintain_order="left")
    highest = held.group_by("key").agg(highest=col("number").max())
    fresh = col("highest").fill_null(-1) + col("number").is_null().cum_sum().over("key")
    distinct = distinct.join(highest, on="key", how="left", maintain_order="left")
    distinct = distinct.with_columns(col("number").fill_null(fresh).cast(pl.Int32))
    rows = rows.join(distinct.select(*_IDENTITY, "number"), on=_IDENTITY, maintain_order="left")
    lists = rows.group_by(COPY).agg(col("chars").sum(), numbers="number", highest=col("number").max())
    return lists, distinct


def _described(rows: pl.DataFrame) -> pl.DataFrame:
    """An amount of money is vital, and what is written beside a page's own price is the page's own."""
    col = pl.col
    rows = rows.with_columns(mark=col("text").str.extract(MARKUP, 0))
    rows = rows.with_columns(line=col("text").str.strip_prefix(col("mark")))
    rows = rows.with_columns(said=token(col("line")), shown=visible(col("line")))
    linked = col("line") != col("shown")
    unlinked = pl.when(linked).then("line").str.replace_all(_LINK, "").str.count_matches(r"\p{L}")
    rows = rows.with_columns(chars=col("shown").str.len_chars()).with_columns(
        is_link=(4 * unlinked <= col("chars")).fill_null(False)
    )
    short = col("chars") <= tuning.SHORT_CHARS
    priced, role = pl.when(short).then("shown").str.contains(_AMOUNT).fill_null(False), col("role").str.to_lowercase()
    rows = rows.with_columns(role, priced=priced, vital=priced | (col("role") != role))
    lone = col("vital") & ~col("is_link") & (col("role") != DATA) & (pl.len().over(*COPY, "place") <= 2)
    lone &= (col("role") == OWN).cum_max().over(COPY)  # not in a banner above it all
    beside = near(lone, *COPY) & short & ~col("is_link") & (col("role") == OUTER)
    return rows.with_columns(role=pl.when(beside).then(pl.lit(OWN)).otherwise("role"))


def _with_slots(blocks: pl.DataFrame) -> pl.DataFrame:
    col, line = pl.col, pl.col("line")
    bare = line.str.replace_all(r"(\]\([^()\s?#;]*)[?#;][^()\s]*\)", "$1)")
    numbers = pl.when(col("chars") <= tuning.SHORT_CHARS, col("role") != DATA).then("shown")
    others = numbers.str.replace_all(_AMOUNT, "¤").str.extract_all(_NUMBER)
    blocks = blocks.with_columns(bare=pl.when(bare != line).then(bare), numbers=others)
    has_shape = col("numbers").list.len().is_between(1, tuning.MOST_NUMBERS)
    has_shape &= ~col("vital") | col("priced")
    shown, written = pl.when(has_shape).then("shown"), pl.when(has_shape).then(pl.coalesce("bare", line))
    rest = shown.str.replace_all(_NUMBER, "")
    fixed = pl.concat_str(
        each.list.join(" ") for each in (shown.str.extract_all(_AMOUNT), written.str.extract_all(_TARGET))
    )
    values = pl.when(has_shape).then("numbers").list.eval((token(pl.element()) % 2**24).cast(pl.String))
    target = pl.when("is_link").then(line).str.extract(_TARGET, 0)
    is_file = target.str.contains(_FILE) & ~target.str.contains(_PAGE)
    return blocks.with_columns(
        bare=token(col("bare")),
        link=token(pl.when(~is_file).then(target)),
        shape=token(rest),
        fixed=token(pl.when(fixed != "").then(fixed)),
        values=values.list.join(" "),
        is_label=(rest.str.len_chars() <= tuning.LABEL_CHARS).fill_null(False),
    )


def near(flag: pl.Expr, *run: str) -> pl.Expr:
    """Whether a row that has the flag is close by, in the same run of rows."""
    number, row = pl.struct(run).rle_id(), pl.int_range(pl.len())
    here = row + number.cast(pl.Int64) * (tuning.NEARBY_BLOCKS + 1)
    at = pl.when(flag).then(here)
    distance = pl.min_horizontal(here - at.forward_fill(), at.backward_fill() - here)
    return (distance <= tuning.NEARBY_BLOCKS).fill_null(False)


def spread(copies: pl.DataFrame, blocks: pl.DataFrame) -> pl.DataFrame:
    """A row for each block of each row that has `numbers`, in order."""
    rows = copies.explode("numbers", empty_as_null=False, keep_nulls=False).rename({"numbers": "number"})
    return rows.join(blocks, on=["key", "number"], maintain_order="left")
