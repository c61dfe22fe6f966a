"""Record a plain NumPy function as a program, and differentiate that.

Read in this order: operations, program, reverse. The other files only get the recording made.
"""
