"""Hold each backend against the NumPy reference."""
