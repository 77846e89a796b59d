-- One row: an event in the life of a URL, or a correction of one. Rows are only ever added, with a higher `seq`.
CREATE OR REPLACE TEMP VIEW changes AS
SELECT * EXCLUDE (key, imposed) REPLACE (old::JSON AS old, new::JSON AS new)
FROM recrawl_committed('record/changes');
