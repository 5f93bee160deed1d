"""Sets of points, a file for each kind."""
