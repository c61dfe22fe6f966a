"""A lesson, an adapter and the loop, put together as a `Trainer`."""
