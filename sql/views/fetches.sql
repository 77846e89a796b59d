-- One row: a request that the crawler made, once however many files told of it, and what it proved.
CREATE OR REPLACE TEMP VIEW fetches AS
WITH ruled AS (
    SELECT host, hint, CASE any_value(changed) WHEN true THEN 'changed' WHEN false THEN 'unchanged' ELSE 'unjudged' END AS outcome
    FROM recrawl_committed('derived/rulings')
    GROUP BY host, hint
),

-- Joined on its one key alone, so that a query which does not ask for `outcome` skips all of this.
judged AS (
    SELECT row_id, arg_max(coalesce(ruled.outcome, listed.outcome), among) AS outcome
    FROM recrawl_committed('derived/outcomes') AS listed
    LEFT JOIN ruled USING (host, hint)
    GROUP BY row_id
),

-- Most rows leave their URL to `addresses`. As a union, a query for one URL reads only the rows of its key.
spelt AS (
    FROM recrawl_committed('record/fetches') WHERE url IS NOT NULL
    UNION ALL
    SELECT stored.* REPLACE (addresses.url AS url)
    FROM recrawl_committed('record/fetches') AS stored
    JOIN recrawl_committed('record/addresses') AS addresses USING (key)
    WHERE stored.url IS NULL
),

logged AS (
    SELECT *, split_part(url, '/', 3) AS host
    FROM spelt
    ANTI JOIN recrawl_committed('derived/repeats') USING (row_id)
)

SELECT
    logged.* EXCLUDE (key, row_id) REPLACE (fields::JSON AS fields),
    CASE
        -- Every URL's first fetch is listed, so with none the home is of a release that kept no outcomes.
        WHEN NOT EXISTS (FROM recrawl_committed('derived/outcomes'))
            AND NOT EXISTS (FROM recrawl_committed('record/past_urls')) THEN NULL
        ELSE coalesce(judged.outcome, if(status = 304, 'not_modified', 'unchanged'))
    END AS outcome
FROM logged
LEFT JOIN judged USING (row_id);
