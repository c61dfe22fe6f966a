"""A gradient as one would write it on the board. It holds for arrays whose shapes fit together as the traced ones do."""
