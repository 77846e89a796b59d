-- One row: a visit of a published plan, with what became of it.
CREATE OR REPLACE TEMP VIEW plans AS
WITH published AS (
    SELECT plan_id, as_of FROM recrawl_committed('record/plan_stats')
),

-- A visit is given up by the first plan that asks for its URL again, or is made after its time is up.
visits AS (
    SELECT
        planned.*,
        least(lead(planned_at) OVER (PARTITION BY key ORDER BY planned_at), later.as_of) AS given_up_at
    FROM recrawl_committed('record/planned') AS planned
    ASOF LEFT JOIN published AS later ON greatest(due_at, planned_at + INTERVAL 1 MICROSECOND) <= later.as_of
    -- The fetches that answered older plans may have been let go.
    WHERE planned_at > (SELECT coalesce(max(last_fetched_at), '-infinity') FROM recrawl_committed('record/past_urls'))
),

-- A fetch that names its plan answers that one, however late it is.
fetched AS (
    SELECT key, coalesce(published.as_of, fetched_at) AS answered_at
    FROM recrawl_committed('record/fetches')
    LEFT JOIN published USING (plan_id)
    WHERE fetched_at >= (SELECT min(planned_at) FROM recrawl_committed('record/planned'))
),

answers AS (
    FROM fetched
    UNION ALL
    SELECT key, read_at
    FROM recrawl_committed('record/reads')
    JOIN (SELECT DISTINCT key, url AS source FROM recrawl_committed('record/planned') WHERE lane = 'source') USING (source)
),

fates AS (
    SELECT
        visits.*,
        CASE
            WHEN answered_at < coalesce(given_up_at, 'infinity') THEN 'reported'
            WHEN given_up_at IS NULL THEN 'in_flight'
            ELSE 'lost'
        END AS fate
    FROM visits
    ASOF LEFT JOIN answers ON visits.key = answers.key AND planned_at <= answered_at
)

-- Format 1 kept only the key of each visit.
SELECT
    fates.* EXCLUDE (key, planned_at, audited, due_at, unheard, given_up_at, fate)
    REPLACE (coalesce(fates.url, urls.url) AS url, coalesce(fates.host, urls.host) AS host),
    planned_at AS as_of,
    fate
FROM fates
LEFT JOIN recrawl_committed('derived/urls') AS urls USING (key);
