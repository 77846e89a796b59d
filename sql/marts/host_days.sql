-- One row: a host on a day, in UTC: what its fetches and the reads of its sources cost, and what the fetches found.
CREATE OR REPLACE TEMP VIEW host_days AS
WITH ruled AS (
    -- Where no hash can tell, what a fetch proves depends on how its host treats validators.
    SELECT
        activity.* REPLACE (
            CASE
                WHEN rulings.host IS NULL THEN outcome
                WHEN rulings.changed THEN 'changed'
                WHEN NOT rulings.changed THEN 'unchanged'
                ELSE 'unjudged'
            END AS outcome
        )
    FROM recrawl_committed('derived/activity') AS activity
    LEFT JOIN recrawl_committed('derived/rulings') AS rulings USING (host, hint)
),

findings AS (
    SELECT
        day,
        host,
        sum(fetches)::BIGINT AS fetches,
        sum(if(outcome = 'changed', fetches, 0))::BIGINT AS changes,
        sum(if(outcome = 'not_modified', fetches, 0))::BIGINT AS not_modified,
        sum(if(outcome = 'unchanged', fetches, 0))::BIGINT AS downloaded_again,
        sum(if(outcome = 'unjudged', fetches, 0))::BIGINT AS unjudged,
        -- Most logs do not say which requests were conditional.
        sum(if(
            outcome = 'not_modified' OR outcome IN ('changed', 'unchanged', 'unjudged') AND conditional IS NOT false,
            fetches,
            0
        ))::BIGINT AS conditional_visits
    FROM ruled
    GROUP BY day, host
    HAVING sum(ruled.fetches) > 0  -- a late row takes back what was counted, with a negative count
),

totals AS (
    SELECT
        day,
        host,
        coalesce(sum(COLUMNS(* EXCLUDE (day, host, spent_on, credits))), 0)::BIGINT,
        coalesce(sum(credits), 0) AS credits
    FROM (FROM findings UNION ALL BY NAME FROM spend)
    GROUP BY day, host
)

SELECT
    *,
    not_modified + downloaded_again AS unchanged,
    fetches - changes - unchanged - unjudged AS failed,
    not_modified / nullif(conditional_visits, 0) AS ratio_304
FROM totals;
