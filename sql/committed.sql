-- One row: a row of one of the home's tables, from the files that were committed when the query began.
CREATE OR REPLACE TEMP MACRO recrawl_manifest() AS TABLE
FROM read_json(
    getvariable('recrawl_home') || '/record/manifest.json',
    columns = {
        committed_at: 'TIMESTAMPTZ',
        parts: 'STRUCT(name VARCHAR)[]',
        previous: 'VARCHAR[]',
        ingests: 'STRUCT(number BIGINT, name VARCHAR, "table" VARCHAR, ingested_at TIMESTAMPTZ, rows BIGINT, rejected BIGINT)[]'
    },
    maximum_object_size = 1000000000,
    hive_partitioning = false
);

-- Other files may be deleted at any moment, so they must not be opened. DuckDB skips them only if it expects the table
-- to be the larger side of the join, and if the files to keep are fewer than this threshold.
SET dynamic_or_filter_threshold = 5000;

CREATE OR REPLACE TEMP MACRO recrawl_committed(folder) AS TABLE
SELECT * EXCLUDE (filename)
FROM read_parquet(
    getvariable('recrawl_home') || '/' || folder || '/*.parquet',
    -- A part may lack newer columns. `union_by_name` would open every file.
    schema = getvariable('recrawl_columns')[folder],
    filename = true,
    hive_partitioning = false,
    explicit_cardinality = 1000000000
)
WHERE filename IN (
    SELECT file
    FROM glob(getvariable('recrawl_home') || '/' || folder || '/*.parquet')
    WHERE parse_filename(file) = 'empty.parquet' OR parse_filename(file) IN (
        -- A commit made since the query began may hold files that its glob has missed.
        SELECT unnest(if(
            committed_at BETWEEN now() AND now() + INTERVAL 10 MINUTE, previous, [part.name FOR part IN parts]
        ))
        FROM recrawl_manifest()
    )
);
