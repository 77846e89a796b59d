"""Files, on disk or in a bucket. Nothing outside this package need know which."""
