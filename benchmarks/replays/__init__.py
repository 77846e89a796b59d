"""The replay behind docs/results.md. Start at `cases.py`."""
