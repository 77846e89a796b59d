-- One row: a URL that a link led to before anything else had named it.
CREATE OR REPLACE TEMP VIEW links AS
SELECT links.url, arg_min_null(pages.url, seen_at) AS found_on, min(seen_at) AS seen_at
FROM recrawl_committed('record/links') AS links
LEFT JOIN recrawl_committed('record/addresses') AS pages ON pages.key = links.found_on
GROUP BY links.url;
