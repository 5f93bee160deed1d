"""Linear functionals, and operators from formulas or JAX functions."""
