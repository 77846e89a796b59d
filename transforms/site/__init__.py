"""Which URLs a site has: where its links lead, and which spellings are one page."""
