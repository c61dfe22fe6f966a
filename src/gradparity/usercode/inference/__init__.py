"""The only place that guesses: from a call to the claims that it could be making.

What the user states comes first, then structure, then the conventions in docs/check.md. Nothing here knows
whether a derivative is right, so no reading is chosen because it passes.
"""
