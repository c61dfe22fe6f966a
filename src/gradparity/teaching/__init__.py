"""Show how a gradient comes about: step by step, as source, and where the frameworks differ."""
