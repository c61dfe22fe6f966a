"""What every backend and tool builds on. Nothing here imports a framework."""
