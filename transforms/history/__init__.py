"""What happened to each URL: its identity, what each fetch proved, and the state that sums up its record."""
