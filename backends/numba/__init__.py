"""The hand-derived gradient as machine code.

simd has the vectors; blocks, products and losses the work on one block of rows; handover the threads' signals; and
training the loop.
"""
