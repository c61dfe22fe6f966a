"""Record a user's NumPy code as a program. Start at trace.py."""
