"""Typed records of what a job found, and their files. Nothing here needs JAX."""
