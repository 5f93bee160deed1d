"""The shapes that a region is made of, with a file for each kind."""
