-- One row: a pattern of URLs that were removed from the home, and are kept out.
CREATE OR REPLACE TEMP VIEW takedowns AS
SELECT pattern, taken_down_at
FROM recrawl_committed('record/takedowns');
