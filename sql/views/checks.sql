-- One row: a finding of a run. One made since the last plan has no `as_of` yet.
CREATE OR REPLACE TEMP VIEW checks AS
FROM recrawl_committed('record/checks');
