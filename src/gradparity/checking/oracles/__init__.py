"""Sources of the true gradient: the trace, finite differences, and the frameworks as witnesses."""
