"""Take code as people write it, and present it as two functions of one flat vector."""
