-- One row: the home's manifest.
CREATE OR REPLACE TEMP MACRO recrawl_manifest() AS TABLE
FROM read_json(
    getvariable('recrawl_home') || '/record/manifest.json',
    columns = {
        committed_at: 'TIMESTAMPTZ',
        parts: 'STRUCT(name VARCHAR, "table" VARCHAR)[]',
        previous: 'VARCHAR[]',
        ingests: 'STRUCT(number BIGINT, name VARCHAR, "table" VARCHAR, ingested_at TIMESTAMPTZ, rows BIGINT, rejected BIGINT)[]'
    },
    maximum_object_size = 1000000000,
    hive_partitioning = false
);
