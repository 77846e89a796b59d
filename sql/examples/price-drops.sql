-- One row: a page whose tracked `price` has fallen by a tenth or more since Monday.
SELECT url, try_cast(arg_min(old, seen_at) ->> 'price' AS DOUBLE) AS was, try_cast(arg_max(new, seen_at) ->> 'price' AS DOUBLE) AS now
FROM changes
WHERE kind IN ('changed', 'back') AND seen_at >= date_trunc('week', now()) AND seq NOT IN (SELECT corrects FROM changes WHERE corrects > 0)
GROUP BY url HAVING now <= 0.9 * was
ORDER BY now / was, url;
