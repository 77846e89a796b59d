"""DuckDB in memory, set so that it downloads nothing."""

from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def connect() -> "DuckDBPyConnection":
    import duckdb  # here, since `explain` and small plans do without it

    return duckdb.connect(config={"autoinstall_known_extensions": False})


_shared = cache(connect)


def cursor() -> "DuckDBPyConnection":
    """For a short query. It is far quicker to open than a database of its own."""
    return _shared().cursor()
