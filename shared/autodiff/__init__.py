"""Automatic differentiation, whole. Read in this order: operations/, program, reverse."""
