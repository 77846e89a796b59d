"""In a bucket, a column of the state that mostly repeats another is stored as the bits in which the two differ.

Those are mostly zeros, which take no room. It saves a quarter of the state, and no view reads these columns.
"""

import polars as pl

# Each column with the one that it repeats, in the order in which they are unpacked.
REPEATS = {
    "urls": {
        "answered_at": "last_fetched_at",
        "visited_at": "answered_at",
        "words_at": "visited_at",
        "words": "content",
    },
    "versions": {"last_at": "first_at", "downloaded_at": "last_at"},
}


def packed(table: str, rows: pl.DataFrame) -> pl.DataFrame:
    pairs = REPEATS[table].items()
    return rows.with_columns(_toggled(*pair, rows.schema) for pair in pairs if set(pair) <= set(rows.columns))


def unpacked(table: str, rows: pl.LazyFrame) -> pl.LazyFrame:
    schema = rows.collect_schema()
    for pair in REPEATS[table].items():
        rows = rows.with_columns(_toggled(*pair, schema))
    return rows


def _toggled(name: str, other: str, schema: pl.Schema) -> pl.Expr:
    """XOR one column with another, which undoes itself. A null stays null, and a null `other` changes nothing."""
    return (pl.col(name).to_physical() ^ pl.col(other).to_physical().fill_null(0)).cast(schema[name])
