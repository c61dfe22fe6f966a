"""One adapter for each framework, and the places where the frameworks differ."""
