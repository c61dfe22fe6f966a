"""The second lesson, `mlp`, in each framework. A layer and the loss are those of the first."""
