-- One row: some URLs of one host and page type. Here it is a single URL, and the report puts in each shard's sums.
CREATE OR REPLACE TEMP MACRO recrawl_counts() AS TABLE
WITH scored AS NOT MATERIALIZED (
    SELECT host, page_type, fetches, visits, changes, repeats, bytes, unsized, credits, ratio_304
    FROM recrawl_committed('derived/scores')
),

-- Before the first plan, the counts are as of the last ingest, and the page types are those of the log.
unscored AS (
    SELECT
        host,
        coalesce(logged_type, shape) AS page_type,
        fetches, visits, changes, repeats, bytes, unsized, credits,
        bit_count(recent_304s) / nullif(recent_visits, 0) AS ratio_304
    FROM recrawl_committed('derived/urls')
    WHERE NOT EXISTS (FROM scored)
)

SELECT * EXCLUDE (ratio_304), 1 AS urls, ratio_304 AS summed_ratios, (ratio_304 IS NOT NULL)::INT AS urls_with_ratio
FROM (FROM scored UNION ALL FROM unscored);

-- One row: a page type of a host, a host, or a page type, with all its fetches up to the last plan or what-if.
CREATE OR REPLACE TEMP MACRO recrawl_waste(by_host, by_page_type) AS TABLE
WITH page_types AS (
    SELECT
        host,
        page_type,
        sum(urls) AS urls,
        sum(fetches) AS fetches,
        sum(changes) AS changes,
        sum(repeats) AS unchanged,
        sum(fetches - visits) AS failed,
        sum(bytes) + coalesce(sum(unsized) * (SELECT max(page_bytes) FROM recrawl_committed('derived/ledger')), 0) AS bytes,
        sum(credits) AS credits,
        sum(summed_ratios) AS summed_ratios,
        sum(urls_with_ratio) AS urls_with_ratio
    FROM recrawl_counts()
    GROUP BY host, page_type
),

totals AS (
    SELECT
        if(by_host, host, NULL) AS host,
        if(by_page_type, page_type, NULL) AS page_type,
        sum(COLUMNS(['urls', 'fetches', 'changes', 'unchanged', 'failed', 'bytes']))::BIGINT,
        sum(summed_ratios) / nullif(sum(urls_with_ratio), 0) AS ratio_304,
        sum(credits) AS credits
    FROM page_types
    -- A page type that was never fetched has its own row, and is in no wider one.
    WHERE page_types.fetches > 0 OR (by_host AND by_page_type)
    GROUP BY 1, 2
)

SELECT
    * EXCLUDE (ratio_304, credits),
    unchanged / nullif(fetches, 0) AS unchanged_share,
    fetches / nullif(changes, 0) AS fetches_per_change,
    ratio_304,
    credits
FROM totals;

CREATE OR REPLACE TEMP VIEW waste AS
FROM recrawl_waste(true, true);

CREATE OR REPLACE TEMP VIEW waste_by_host AS
SELECT * EXCLUDE (page_type) FROM recrawl_waste(true, false);

CREATE OR REPLACE TEMP VIEW waste_by_page_type AS
SELECT * EXCLUDE (host) FROM recrawl_waste(false, true);
