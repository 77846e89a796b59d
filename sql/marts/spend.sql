-- One row: a day, a host and what was bought there, with the bill in each unit of a budget.
-- This is the one definition of spend. Another thing to pay for is another branch of `bills`.
CREATE OR REPLACE TEMP VIEW spend AS
WITH prices AS (
    SELECT unnest(getvariable('recrawl_costs'))
),

-- What was spent on URLs that have been taken down has no host.
activity AS (
    FROM recrawl_committed('derived/activity')
    UNION ALL BY NAME
    FROM recrawl_committed('record/written_off')
),

fetch_bills AS (
    SELECT
        day,
        host,
        if(outcome = 'skipped', 0, fetches) AS requests,
        bytes,
        -- A price that the log, a rule or a host gives comes before the general one.
        coalesce(activity.credits, 0)
        + if(billed, (fetches - coalesce(priced, 0)) * if(rendered, prices.render_credits, prices.credits), 0) AS credits
    FROM activity, prices
),

read_bills AS (
    SELECT
        timezone('UTC', read_at)::DATE AS day,
        nullif(regexp_extract(lower(source), '^https?://(?:[^/?#]*@)?([^/?#]+)', 1), '') AS host,
        max(requests) AS requests,
        max(bytes) AS bytes,
        max(requests) * coalesce(
            getvariable('recrawl_poll_prices')[host], getvariable('recrawl_poll_prices')['*']
        ) AS credits
    FROM reads
    GROUP BY source, read_at  -- two files may tell of one read
),

bills AS (
    SELECT 'fetches' AS spent_on, * FROM fetch_bills
    UNION ALL BY NAME
    SELECT 'reads' AS spent_on, * FROM read_bills
)

SELECT
    day,
    host,
    spent_on,
    coalesce(sum(requests), 0)::BIGINT AS requests,
    coalesce(sum(bytes), 0)::BIGINT AS bytes,
    coalesce(sum(credits), 0)::DOUBLE AS credits
FROM bills
GROUP BY day, host, spent_on
HAVING sum(requests) > 0 OR sum(bytes) > 0 OR sum(credits) > 0;
