"""The gradient of an ordinary loss, as one would write it on the board."""
