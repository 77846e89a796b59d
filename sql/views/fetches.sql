-- One row: a request that the crawler made, once however many files told of it, and what it proved.
CREATE OR REPLACE TEMP VIEW fetches AS
WITH replays AS (
    -- A row with no outcome takes back all that was judged of its URL before.
    SELECT key, max(judgement) AS judgement
    FROM recrawl_committed('derived/outcomes')
    WHERE outcome IS NULL
    GROUP BY key
),

-- Joined on its one key alone, so that a query which does not ask for `outcome` skips all of this.
judged AS (
    SELECT row_id, any_value(outcome) AS outcome
    FROM recrawl_committed('derived/outcomes') AS listed
    ANTI JOIN replays ON listed.key = replays.key AND listed.judgement < replays.judgement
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
    logged.* EXCLUDE (
        key, row_id, written_time, origin, copy, body_token, former_hash, bare_hash, text_gist, canonical_link,
        refresh_url, robots_noindex, new_links, lender, variants
    ) REPLACE (fields::JSON AS fields, coalesce(refresh_url, location) AS location),
    coalesce(judged.outcome, if(status = 304, 'not_modified', 'unchanged')) AS outcome
FROM logged
LEFT JOIN judged USING (row_id);
