-- One row: a recent plan, with what its audit visits were expected to find and what they found.
CREATE OR REPLACE TEMP VIEW audits AS
WITH answered AS (
    SELECT as_of AS planned_at, count(*) AS visits
    FROM plans
    WHERE fate = 'reported' AND lane IS DISTINCT FROM 'source'
    GROUP BY as_of
)

SELECT planned_at AS as_of, planned, coalesce(answered.visits, 0) AS reported, audits, predicted, observed
FROM recrawl_committed('derived/followup')
LEFT JOIN answered USING (planned_at)
ORDER BY as_of;
