"""Numerical guards, and the other differences that are no mistake."""
