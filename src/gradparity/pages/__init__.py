"""Self-contained HTML pages and their plots, all in one look."""
