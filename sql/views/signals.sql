-- One row: something that a source showed about a URL. Rows that only repeat the one before may be left out.
CREATE OR REPLACE TEMP VIEW signals AS
SELECT DISTINCT url, seen_at, source, lastmod, summary_hash, coalesce(present, true) AS present, fields::JSON AS fields
FROM recrawl_committed('record/signals');
