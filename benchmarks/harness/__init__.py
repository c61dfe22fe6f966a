"""Run contenders in processes of their own, validate them, and time them."""
