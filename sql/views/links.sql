-- One row: a URL that a link led to before anything else had named it, or that a menu links to.
CREATE OR REPLACE TEMP VIEW links AS
SELECT links.url, arg_min_null(pages.url, seen_at) AS found_on, min(seen_at) AS seen_at, bool_or(in_menu) AS in_menu
FROM recrawl_committed('record/links') AS links
LEFT JOIN recrawl_committed('record/addresses') AS pages ON pages.key = links.found_on
GROUP BY links.url;
