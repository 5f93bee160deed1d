"""A network's error, with no exact solution."""
