"""A loss, its unknowns and its optimiser, as they are written in PyTorch."""
