-- One row: a URL that is taken for another spelling of the page at `page`, and the reason.
CREATE OR REPLACE TEMP VIEW aliases AS
SELECT url, moved_to AS page, "by" AS reason
FROM recrawl_committed('derived/aliases')
WHERE NOT apart;
