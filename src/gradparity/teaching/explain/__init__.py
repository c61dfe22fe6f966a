"""A loss's forward and backward pass, step by step."""
