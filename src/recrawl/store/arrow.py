"""Parts in Arrow's own format, for tables that no view reads and that each ingest writes anew.

It is a third of Parquet's work to write, and next to none to read, since the file is mapped into memory.
"""

from pathlib import Path

import polars as pl
import pyarrow as pa

from recrawl.storage.places import Place


def write(rows: pl.DataFrame, to: Path) -> None:
    table = rows.rechunk().to_arrow(compat_level=pl.CompatLevel.newest())
    # Polars would write the text that hides under a null, which may have been taken down. Arrow's cast leaves it out.
    schema = pa.schema(
        field.with_type(pa.large_string()) if field.type == pa.string_view() else field for field in table.schema
    )
    with pa.ipc.new_file(str(to), schema) as file:
        file.write_table(table.cast(schema))


def read(path: Place) -> pl.DataFrame:
    source = pa.memory_map(str(path)) if isinstance(path, Path) else path.read_bytes()
    return pl.DataFrame(pl.from_arrow(pa.ipc.open_file(source).read_all(), rechunk=False))
