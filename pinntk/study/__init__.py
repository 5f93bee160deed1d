"""A study, read and set up."""
