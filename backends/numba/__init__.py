"""The hand-derived gradient as machine code.

simd has the vectors, products and losses one block of rows, handover the threads' signals, and training the loop.
"""
