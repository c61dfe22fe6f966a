"""Read a user's table. What is not certain is refused, with the row, the column and the option that mends it."""
