-- One row: a row of one of the home's tables, from the files that one manifest lists. No other is listed or opened.
CREATE OR REPLACE TEMP MACRO recrawl_committed(folder) AS TABLE
FROM read_parquet(
    CASE
        WHEN getvariable('recrawl_lost')[folder] IS NULL THEN getvariable('recrawl_files')[folder]
        ELSE error(getvariable('recrawl_lost')[folder])
    END,
    schema = getvariable('recrawl_columns')[folder],  -- a part may lack newer columns
    hive_partitioning = false
);
