-- One row: a tracked field of a host that changes at nearly every fetch of some pages, while their others do not.
WITH recent AS NOT MATERIALIZED (
    FROM changes
    WHERE kind = 'changed' AND old IS NOT NULL AND new IS NOT NULL
        AND seen_at > (SELECT max(seen_at) FROM changes) - INTERVAL 30 DAY
),

-- A change whose `since` is the time of the one before had no quiet visit in between.
restless AS (
    SELECT url
    FROM recent
    GROUP BY url
    HAVING count(*) >= 5 AND len(list_intersect(list(since), list(seen_at))) >= 0.8 * (count(*) - 1)
    ORDER BY hash(url)
    LIMIT 5000
),

fields AS (
    SELECT split_part(url, '/', 3) AS host, url, field.key AS field,
        (field.value IS DISTINCT FROM old -> ('/' || replace(replace(field.key, '~', '~0'), '/', '~1'))) AS moved
    FROM (FROM recent SEMI JOIN restless USING (url)), json_each(new) AS field
),

shares AS (
    SELECT host, field, count(DISTINCT url) AS pages, min(url) AS example, avg(moved::INT) AS share_of_changes
    FROM fields
    GROUP BY host, field
)

FROM shares
QUALIFY share_of_changes >= 0.9 AND 2 * count(*) FILTER (share_of_changes <= 0.3) OVER (PARTITION BY host) >= count(*) OVER (PARTITION BY host)
ORDER BY pages DESC, host, field;
