"""Optimisers, the plan of a run, and the one loop that follows it in any framework."""
