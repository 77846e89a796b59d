-- One row: a page whose tracked `price` has fallen by a tenth or more since Monday. It may be text, as in "1.299,00 €".
WITH ends AS (
    SELECT url, arg_min(old, seen_at) ->> 'price' AS was, arg_max(new, seen_at) ->> 'price' AS now
    FROM changes
    WHERE kind IN ('changed', 'back') AND json_exists(new, 'price') AND seen_at >= date_trunc('week', now())
        AND seq NOT IN (SELECT corrects FROM changes WHERE corrects > 0)
    GROUP BY url
),

amounts AS (
    SELECT url, coalesce(try_cast(COLUMNS('^(was|now)$') AS DOUBLE), try_cast(replace(regexp_replace(
        regexp_extract(COLUMNS('^(was|now)$'), '\d+([.,\pZ]\d{3})*([.,]\d\d?)?'), '\D(\d{3})', '\1', 'g'), ',', '.') AS DOUBLE)) AS '\0'
    FROM ends
)

FROM amounts WHERE now <= 0.9 * was ORDER BY now / was, url;
