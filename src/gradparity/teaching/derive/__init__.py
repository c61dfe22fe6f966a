"""A loss's gradient as source."""
