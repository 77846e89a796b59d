-- One row: a URL of the pages table under one of its ids, with the latest word on each column.
CREATE OR REPLACE TEMP VIEW pages AS
SELECT url, facts.* EXCLUDE (key)
FROM recrawl_committed('derived/facts') AS facts
JOIN recrawl_committed('derived/urls') USING (key);
