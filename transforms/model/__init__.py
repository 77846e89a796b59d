"""What is likely: rates, priors, clocks, trust in sources, and the chance that a copy is stale."""
