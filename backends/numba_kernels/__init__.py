"""The hand-derived gradient as machine code: simd (vectors), products and losses (one block), training (the loop).

Numba's cache watches training.py alone, so touch that file after changing one of the others.
"""
