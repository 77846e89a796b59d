-- One row: a text that is JSON, and the same without its spaces.
SELECT text, try(json(text))::VARCHAR AS fields
FROM staged
