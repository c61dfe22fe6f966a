"""Check a hand-derived gradient. intake/ makes sense of the code, the oracles judge, diagnosis/ explains."""
