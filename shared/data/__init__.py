"""Data sets: built in, read from a file, and split into parts."""
