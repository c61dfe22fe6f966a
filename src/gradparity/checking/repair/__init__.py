"""Find the faulty line of a wrong derivative, and an edit that mends it. Start at mending.py."""
