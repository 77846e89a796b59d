-- One row: a URL that was visited, with its changes a day and its share of 304s, both drawn towards its host's.
-- It needs no home. On a raw log with url, fetched_at, status and content_hash, first run:
--     CREATE VIEW fetches AS FROM 'logs/*.parquet';
WITH visits AS (
    SELECT DISTINCT url, fetched_at, status, if(status = 304, NULL, content_hash) AS content_hash
    FROM fetches
    WHERE status BETWEEN 200 AND 299 OR status = 304
),

-- Each visit beside the last that showed what the page held. A download with no hash shows nothing.
intervals AS (
    SELECT
        url,
        (epoch(fetched_at) - epoch(lag(fetched_at) OVER earlier)) / 86400 AS days,
        status != 304 AND content_hash != lag(content_hash IGNORE NULLS) OVER earlier AS changed
    FROM visits
    WHERE status = 304 OR content_hash IS NOT NULL
    WINDOW earlier AS (PARTITION BY url ORDER BY fetched_at, status, content_hash)
),

compared AS (
    SELECT url, count(*) AS intervals, count(*) FILTER (changed) AS changes, sum(days) AS days
    FROM intervals
    WHERE days > 0 AND changed IS NOT NULL
    GROUP BY url
),

pages AS (
    SELECT
        url,
        split_part(url, '/', 3) AS host,
        count(*) AS visits,
        count(*) FILTER (status = 304) AS not_modified,
        coalesce(any_value(intervals), 0) AS intervals,
        coalesce(any_value(changes), 0) AS changes,
        any_value(days) AS days
    FROM visits
    LEFT JOIN compared USING (url)
    GROUP BY url
),

-- The halves keep a host's share of changes off 0 and 1, where the rate would be nothing or infinite.
hosts AS (
    SELECT
        host,
        (sum(changes) + 0.5) / (sum(intervals) + 1) AS changed_share,
        sum(days) / sum(intervals) AS mean_days,
        sum(not_modified) / sum(visits) AS share_304
    FROM pages
    GROUP BY host
),

-- Each page gets one more visit, which goes as its host's do on average.
smoothed AS (
    SELECT
        url, host, visits, changes,
        (changes + changed_share) / (intervals + 1) AS changed_share,
        (coalesce(days, 0) + mean_days) / (intervals + 1) AS mean_days,
        (not_modified + share_304) / (visits + 1) AS ratio_304
    FROM pages
    JOIN hosts USING (host)
)

-- A visit sees several changes as one. At a rate r, an interval of d days holds a change with chance 1 - exp(-r d),
-- which is solved for r (Cho and Garcia-Molina, 2003). It reads low where a page's intervals differ widely.
SELECT url, host, visits, changes, -ln(1 - changed_share) / mean_days AS change_rate, ratio_304
FROM smoothed
ORDER BY change_rate DESC, url;
