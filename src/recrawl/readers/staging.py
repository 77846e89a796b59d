"""What a format's reader hands on: a frame under the file's own column names, with a few reserved ones beside them."""

import polars as pl

LINE = "\0line"  # the row's line in the file; without it, rows are counted from 1
TEXT = "\0text"  # the row as the file has it, secrets and all: it is never stored
FAULT = "\0fault"  # why the row cannot be used, where its reader already knows
RESERVED = (LINE, TEXT, FAULT)

NOT_A_FETCH = "not a fetch"
WRONG_FIELDS = "wrong number of fields"
NOT_AN_OBJECT = "not a JSON object"


def fault(condition: pl.Expr, reason: str) -> pl.Expr:
    """The FAULT column with this reason where the condition holds, unless the row already has one."""
    return pl.col(FAULT).fill_null(pl.when(condition).then(pl.lit(reason)))


def is_other_scheme(url: pl.Expr) -> pl.Expr:
    """Archives also list `dns:`, `metadata:` and the like."""
    return url.str.contains(r"^[A-Za-z][A-Za-z0-9+-]*:") & ~url.str.contains(r"(?i)^https?:")
