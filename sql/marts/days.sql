-- One row: a day, in UTC: what its fetches and reads cost, and what the fetches found.
CREATE OR REPLACE TEMP VIEW days AS
WITH totals AS (
    SELECT
        day,
        sum(COLUMNS(* EXCLUDE (day, host, ratio_304, credits)))::BIGINT,
        sum(credits) AS credits
    FROM host_days
    GROUP BY day
)

SELECT *, not_modified / nullif(conditional_visits, 0) AS ratio_304
FROM totals;
