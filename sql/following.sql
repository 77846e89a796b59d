-- One row: a row of one of the home's tables, from the files that were committed when the query began.
-- This stands in for committed.sql in a user's own connection, which outlives any one manifest. DuckDB lets no subquery
-- or join name the files to read, so the folder is listed, and the manifest says which files count.
CREATE OR REPLACE TEMP MACRO recrawl_committed(folder) AS TABLE
WITH on_disk AS (
    SELECT file, parse_filename(file) AS name
    FROM glob(getvariable('recrawl_home') || '/' || folder || '/*.parquet')
),

listed AS (
    SELECT
        -- A commit made since the query began may hold files that the listing has missed.
        if(committed_at BETWEEN now() AND now() + INTERVAL 10 MINUTE, previous, [part.name FOR part IN parts]) AS names,
        [part.name FOR part IN parts IF part."table" = parse_filename(folder)] AS of_this_table
    FROM recrawl_manifest()
),

committed AS (
    SELECT file FROM on_disk WHERE name = 'empty.parquet'
    UNION ALL
    SELECT file FROM on_disk SEMI JOIN (SELECT unnest(names) AS name FROM listed) USING (name)
    UNION ALL
    SELECT error(folder || '/' || name || ' is missing from the home: run `recrawl rebuild`')
    FROM (SELECT unnest(list_intersect(names, of_this_table)) AS name FROM listed)
    ANTI JOIN on_disk USING (name)
)

SELECT * EXCLUDE (filename)
FROM read_parquet(
    getvariable('recrawl_home') || '/' || folder || '/*.parquet',
    schema = getvariable('recrawl_columns')[folder],  -- a part may lack newer columns
    filename = true,
    hive_partitioning = false,
    explicit_cardinality = 1000000000
)
WHERE filename IN (FROM committed);

-- The rows are the same without this and `explicit_cardinality`. The two let DuckDB leave the other files unopened, which
-- saves time, and saves a query from failing because a run has just deleted one of them.
SET dynamic_or_filter_threshold = 5000;
